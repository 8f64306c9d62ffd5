"""The files on a device, kept by digest so that none is sent twice, and within a limit."""

import re
import shlex
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from ci_prof import files, progress
from ci_prof.errors import DeviceLostError, DiskFullError
from ci_prof.targets.remote.shell import SLOW_COMMAND_S, Shell
from ci_prof.units import format_quantity

# For outputs, traces and logs.
SPARE_BYTES = 4 << 20
# Hashing more before each case would warm the device, so a larger file is hashed when it is sent, and then only sized.
REHASHED_BYTES = 64 << 20


@dataclass
class Store:
    """For the holder of the device's lease. What this one has staged is in use, and is never evicted."""

    shell: Shell
    limit_bytes: float
    staged: set[str] = field(default_factory=set)

    @property
    def quoted(self) -> str:
        """Its folder, as a word of a command."""
        return f"{shlex.quote(self.shell.root)}/store"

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
        parent = self.shell.root.rpartition("/")[0]
        free = _free_bytes(
            self.shell.sh(f"cd {shlex.quote(self.shell.root)} || cd {shlex.quote(parent)}; df -Pk .").stdout
        )
        if free is not None and free < needed_bytes:
            sizes = (
                f"{format_quantity(free, 'bytes')} is free, and the case needs {format_quantity(needed_bytes, 'bytes')}"
            )
            raise DiskFullError(f"The storage of {self.shell.name} is full: {sizes}. Free some space on it.")

    def _is_whole(self, entry: str, sizes: Mapping[str, int], digests: Mapping[str, str]) -> bool:
        checks = f"{self.shell.size_command} {shlex.join(sizes)}"
        checks += f" && {self.shell.digest_command} /dev/null {shlex.join(digests)}"
        found = self.shell.sh(f"cd {self.quoted}/{entry} && touch . && {checks}", SLOW_COMMAND_S).stdout
        wanted = {(str(value), name) for values in (sizes, digests) for name, value in values.items()}
        return wanted <= {tuple(line.split(None, 1)) for line in found.splitlines()}

    def _make_room(self, entry: str, size_bytes: int) -> None:
        """Evicts the entries that were used longest ago. One case may exceed the limit by itself."""
        listing = f"rm -rf {entry} partial; for name in $(ls -tr); do du -sk $name; done; df -Pk ."
        found = self.shell.sh(f"mkdir -p {self.quoted} && cd {self.quoted} && {{ {listing}; }}", SLOW_COMMAND_S).stdout
        held = {name: int(kib) << 10 for kib, name in re.findall(r"^(\d+)\s+([0-9a-f]{16})$", found, re.MULTILINE)}
        free = _free_bytes(found)
        short = size_bytes + SPARE_BYTES - free if free is not None else 0
        excess, evicted = max(short, sum(held.values()) + size_bytes - self.limit_bytes), []
        for name in (name for name in held if name not in self.staged):
            if excess > 0:
                excess -= held[name]
                evicted.append(f"{self.quoted}/{name}")
        if evicted:
            self.shell.sh(f"rm -rf {' '.join(evicted)}", SLOW_COMMAND_S)
        if short > 0:
            self.check_space(size_bytes + SPARE_BYTES)

    def _send(self, folder: Path, entry: str, sizes: Mapping[str, int], digests: Mapping[str, str]) -> None:
        progress.step(f"Sending {format_quantity(sum(sizes.values()), 'bytes')} to {self.shell.name}")
        try:
            for name in digests:
                self.shell.push(folder / name, f"{self.shell.root}/store/partial/{name}")
        except DeviceLostError:
            # A push does not tell a full disk from any other failure.
            self.check_space(max(sizes.values()) + SPARE_BYTES)
            raise
        if not self._is_whole("partial", sizes, digests):
            raise DeviceLostError(f"Files arrived damaged on {self.shell.name}. Check its connection and its storage.")
        self.shell.sh(f"mv {self.quoted}/partial {self.quoted}/{entry}")


def _free_bytes(df: str) -> int | None:
    found = re.search(r"\s(\d+)\s+\d+%\s+/", df)
    return int(found[1]) << 10 if found else None
