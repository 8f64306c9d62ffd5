"""Keeps the cache within its limit, and empties it."""

import contextlib
import os
import re
import time
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path

import filelock

from ci_prof import cache, files, temporary, units
from ci_prof.errors import InputError

DEFAULT_LIMIT = "20GB"
# What was asked for this recently may still be in use, by a job that no longer holds its lock.
IN_USE_S = 6 * 3600
BETWEEN_TRIMS_S = 3600
# Nothing else is touched, since the variable may name a folder that holds more.
_OURS = re.compile(rf"[0-9a-f]{{32}}|\d{{8}}-\d{{6}}-[0-9a-f]{{4}}|{re.escape(files.PARTIAL)}[0-9a-f]{{12}}")


@dataclass(frozen=True)
class Entry:
    path: Path
    size_bytes: int
    idle_s: float


def limit_bytes() -> float:
    try:
        return units.parse_size_bytes(os.environ.get("CI_PROF_CACHE_SIZE") or DEFAULT_LIMIT)
    except ValueError as error:
        raise InputError(f"CI_PROF_CACHE_SIZE: {error}") from None


def entries() -> list[Entry]:
    """The longest idle first."""
    found = []
    for path in cache.root().glob("*/*"):
        with contextlib.suppress(OSError):
            if _OURS.fullmatch(path.name) and path.is_dir() and not path.is_symlink():
                size = sum(Path(folder, name).lstat().st_size for folder, _, names in os.walk(path) for name in names)
                found.append(Entry(path, size, time.time() - path.stat().st_mtime))
    return sorted(found, key=lambda each: -each.idle_s)


def trim() -> None:
    """It also removes what killed jobs left half-written."""
    stamp, limit = cache.root() / "trimmed", limit_bytes()
    with contextlib.suppress(OSError):
        for section in cache.root().iterdir():
            temporary.clear_abandoned(section, files.PARTIAL)
        if stamp.exists() and time.time() - stamp.stat().st_mtime < BETWEEN_TRIMS_S:
            return
        stamp.touch()
        held = entries()
        excess = sum(each.size_bytes for each in held) - limit
        for each in held:
            if each.idle_s > IN_USE_S and (excess > 0 or each.path.name.startswith(files.PARTIAL)) and _remove(each):
                excess -= each.size_bytes


def keep_recent(sections: Collection[str], used_within_s: float, spare_bytes: int) -> None:
    """Of those sections it keeps what has just been used, and as much of the rest as fits in `spare_bytes`."""
    idle = [each for each in entries() if each.path.parent.name in sections and each.idle_s > used_within_s]
    for each in reversed(idle):
        if each.size_bytes <= spare_bytes:
            spare_bytes -= each.size_bytes
        else:
            _remove(each)


def clear() -> int:
    """Returns the bytes that it freed."""
    return sum(each.size_bytes for each in entries() if _remove(each))


def _remove(each: Entry) -> bool:
    try:
        with filelock.FileLock(f"{each.path}.lock", timeout=0):
            files.remove_folder(each.path)
            Path(f"{each.path}.lock").unlink(missing_ok=True)
    except filelock.Timeout:
        return False
    return True
