"""How many exports run at once: one a core, for as long as the memory lasts."""

import contextlib
import os
import threading
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from ci_prof import cancellation
from ci_prof.errors import InputError
from ci_prof.targets.local import free_memory_bytes
from ci_prof.tools import host

# What torch and a small model need. A large one is noticed as it grows.
BYTES_EACH = 2 << 30
LEAST_FREE_BYTES = 1 << 30


class Crowded(Exception):
    """The export has to give way, and start again when it has the machine to itself."""


@dataclass(eq=False)
class Slot:
    is_exclusive: bool
    had_company: bool = False


def capacity() -> int:
    if chosen := os.environ.get("CI_PROF_JOBS"):
        if not (chosen.isdecimal() and int(chosen) > 0):
            raise InputError(f"CI_PROF_JOBS is '{chosen}'. Set it to the most exports that may run at once, such as 2.")
        return int(chosen)
    free = free_memory_bytes(Path("/"))
    return max(1, min(host.cores(), 2 if free is None else free // BYTES_EACH))


class Slots:
    """`capacity` threads share one."""

    def __init__(self) -> None:
        self._taken: list[Slot] = []
        self._changing = threading.Lock()
        # Held while waiting, so that an export that needs the whole machine is not overtaken for ever.
        self._turn = threading.Lock()

    @contextlib.contextmanager
    def taking(self, *, is_exclusive: bool) -> Iterator[Slot]:
        slot = Slot(is_exclusive)
        with self._turn:
            while not self._admit(slot):
                cancellation.sleep(0.05)
        try:
            yield slot
        finally:
            with self._changing:
                self._taken.remove(slot)

    def check_room(self, slot: Slot) -> None:
        """The last to start gives way, before the system kills a process of its own choice."""
        if self._taken[1:][-1:] == [slot] and _is_memory_short():
            raise Crowded

    def _admit(self, slot: Slot) -> bool:
        with self._changing:
            if self._taken and (slot.is_exclusive or self._taken[0].is_exclusive or _is_memory_short()):
                return False
            self._taken.append(slot)
            for each in self._taken:
                each.had_company |= len(self._taken) > 1
            return True


def _is_memory_short() -> bool:
    return (free := free_memory_bytes(Path("/"))) is not None and free < LEAST_FREE_BYTES
