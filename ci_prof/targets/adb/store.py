"""The files on a phone, kept by digest so that none is sent twice, and within a limit."""

import re
import shlex
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from ci_prof import files, progress
from ci_prof.errors import DeviceLostError, DiskFullError
from ci_prof.targets.adb.phone import Phone
from ci_prof.units import format_quantity

ROOT = "/data/local/tmp/ci_prof"
FOLDER = f"{ROOT}/store"
# For outputs, traces and logs.
SPARE_BYTES = 4 << 20
# Hashing more before each case would warm the phone, so a larger file is hashed when it is sent, and then only sized.
REHASHED_BYTES = 64 << 20
SLOW_COMMAND_S = 600


@dataclass
class Store:
    """For the holder of the phone's lease. What this one has staged is in use, and is never evicted."""

    phone: Phone
    limit_bytes: float
    staged: set[str] = field(default_factory=set)

    def stage(self, folder: Path, digests: Mapping[str, str]) -> str:
        """The name of the entry that holds those files."""
        entry = files.digest_value(dict(digests))[:16]
        if entry not in self.staged:
            sizes = {name: (folder / name).stat().st_size for name in digests}
            small = {name: digest for name, digest in digests.items() if sizes[name] <= REHASHED_BYTES}
            if not self._is_whole(entry, sizes, small):
                self._make_room(entry, sum(sizes.values()))
                self._send(folder, entry, sizes, digests)
            self.staged.add(entry)
        return entry

    def check_space(self, needed_bytes: int = SPARE_BYTES // 4) -> None:
        free = _free_bytes(self.phone.sh(f"df -k {ROOT}/.. ").stdout)
        if free is not None and free < needed_bytes:
            sizes = (
                f"{format_quantity(free, 'bytes')} is free, and the case needs {format_quantity(needed_bytes, 'bytes')}"
            )
            raise DiskFullError(f"The storage of {self.phone.name} is full: {sizes}. Free some space on it.")

    def _is_whole(self, entry: str, sizes: Mapping[str, int], digests: Mapping[str, str]) -> bool:
        checks = f"stat -c '%s %n' {shlex.join(sizes)} && sha256sum /dev/null {shlex.join(digests)}"
        found = self.phone.sh(f"cd {FOLDER}/{entry} && touch . && {checks}", SLOW_COMMAND_S).stdout
        wanted = {(str(value), name) for values in (sizes, digests) for name, value in values.items()}
        return wanted <= {tuple(line.split(None, 1)) for line in found.splitlines()}

    def _make_room(self, entry: str, size_bytes: int) -> None:
        """Evicts the entries that were used longest ago. One case may exceed the limit by itself."""
        listing = f"rm -rf {entry} partial; for name in $(ls -tr); do du -sk $name; done; df -k ."
        found = self.phone.sh(f"mkdir -p {FOLDER} && cd {FOLDER} && {{ {listing}; }}", SLOW_COMMAND_S).stdout
        held = {name: int(kib) << 10 for kib, name in re.findall(r"^(\d+)\s+([0-9a-f]{16})$", found, re.MULTILINE)}
        free = _free_bytes(found)
        short = size_bytes + SPARE_BYTES - free if free is not None else 0
        excess, evicted = max(short, sum(held.values()) + size_bytes - self.limit_bytes), []
        for name in (name for name in held if name not in self.staged):
            if excess > 0:
                excess -= held[name]
                evicted.append(f"{FOLDER}/{name}")
        if evicted:
            self.phone.sh(f"rm -rf {' '.join(evicted)}", SLOW_COMMAND_S)
        if short > 0:
            self.check_space(size_bytes + SPARE_BYTES)

    def _send(self, folder: Path, entry: str, sizes: Mapping[str, int], digests: Mapping[str, str]) -> None:
        progress.step(f"Sending {format_quantity(sum(sizes.values()), 'bytes')} to {self.phone.name}")
        try:
            for name in digests:
                self.phone.push(folder / name, f"{FOLDER}/partial/{name}")
        except DeviceLostError:
            # adbd gives a full disk no other answer than it gives any failure.
            self.check_space(max(sizes.values()) + SPARE_BYTES)
            raise
        if not self._is_whole("partial", sizes, digests):
            raise DeviceLostError(f"Files arrived damaged on {self.phone.name}. Check its cable and its storage.")
        self.phone.sh(f"mv {FOLDER}/partial {FOLDER}/{entry}")


def _free_bytes(df: str) -> int | None:
    found = re.search(r"\s(\d+)\s+\d+%\s+/", df)
    return int(found[1]) << 10 if found else None
