"""What one export depended on, and whether all of that is still the same on a side."""

import contextlib
import functools
import hashlib
import os
import stat
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

from ci_prof import files
from ci_prof.checkouts.checkout import Checkout
from ci_prof.exports.environment import SideEnvironment

ABSENT, FOLDER = "absent", "folder"
SIDE_VARIABLE = "CI_PROF_SIDE"
# Starts the name of a file in the environment that `setup` filled, which is in a new place each time.
_IN_VENV = "$VIRTUAL_ENV/"
_MOST_TEXT_BYTES = 1 << 20


@dataclass(frozen=True)
class Dependencies:
    """Paths inside the checkout are named from its root, so that one side's serve another."""

    # Each path that the export opened or looked for, with the states that it may be in.
    paths: dict[str, list[str]] = field(default_factory=dict)
    # A file that still has this stamp is not read again.
    stamps: dict[str, str] = field(default_factory=dict)
    # Each folder that it listed, with its entries.
    listings: dict[str, list[str]] = field(default_factory=dict)
    # Each folder in which Python looked for modules: their names, and the entries that go by one of them.
    modules: dict[str, tuple[list[str], list[str]]] = field(default_factory=dict)
    # The variables that it may have read, where a final underscore stands for any ending, and those that were set.
    variable_names: list[str] = field(default_factory=list)
    variables: dict[str, str] = field(default_factory=dict)
    # Where its reads could not all be seen, a digest of all that it might have read.
    tree: str | None = None
    # The files in the checkout that it is known to have read, for the report.
    sources: list[str] = field(default_factory=list)

    @property
    def digest(self) -> str:
        return files.digest_value(
            [self.paths, self.listings, self.modules, self.variable_names, self.variables, self.tree]
        )


@dataclass(frozen=True)
class Surroundings:
    """The files and variables that an export on one side would find."""

    checkout: Checkout
    environment: SideEnvironment

    def differences(self, needed: Dependencies) -> Iterator[str]:
        """The names of the variables, folders and files that are no longer as they were, apart from its `tree`."""
        variables = self.variables(needed.variable_names)
        yield from (f"${name}" for name, _ in variables.items() ^ needed.variables.items())
        for name, states in needed.paths.items():
            has_its_stamp = name in needed.stamps and needed.stamps[name] == stamp(self.path(name))
            if not (has_its_stamp or self.state(name) in states):
                yield name
        for name, (wanted, found) in needed.modules.items():
            yield from _odd_entries(name, found, self.modules_in(name, wanted))
        for name, entries in needed.listings.items():
            yield from _odd_entries(name, entries, self.listing(name))

    def name(self, path: str) -> str:
        if (venv := self.environment.venv) and path.startswith(f"{venv}/"):
            return _IN_VENV + path.removeprefix(f"{venv}/")
        return "." if path == str(self.checkout.root) else path.removeprefix(f"{self.checkout.root}/")

    def path(self, name: str) -> Path:
        if self.environment.venv and name.startswith(_IN_VENV):
            return self.environment.venv / name.removeprefix(_IN_VENV)
        return self.checkout.root / name

    def state(self, name: str) -> str:
        path = self.path(name)
        link = f" at {self.name(os.path.realpath(path))}" if os.path.islink(path) else ""  # noqa: PTH114
        try:
            status = path.stat()
            if not stat.S_ISREG(status.st_mode):
                return (FOLDER if stat.S_ISDIR(status.st_mode) else "special") + link
            is_placed = name.startswith(_IN_VENV) and status.st_size <= _MOST_TEXT_BYTES
            content = self._digest_anywhere(path) if is_placed else content_of(path)
        except (FileNotFoundError, NotADirectoryError):
            return ABSENT + link
        except OSError:
            return "unreadable" + link
        return f"{'program' if status.st_mode & stat.S_IXUSR else 'file'} {content}{link}"

    def listing(self, name: str) -> list[str]:
        folder = self.path(name)
        return [entry + "/" * os.path.isdir(folder / entry) for entry in _entries(folder)]  # noqa: PTH112

    def modules_in(self, name: str, wanted: Iterable[str]) -> list[str]:
        stems = set(wanted)
        return [entry for entry in _entries(self.path(name)) if entry.partition(".")[0] in stems]

    def variables(self, names: Iterable[str]) -> dict[str, str]:
        """As they were inherited, since the base's own values hold the path of a worktree that is new in each run."""
        wanted, inherited = set(names), {**os.environ, SIDE_VARIABLE: self.environment.variables[SIDE_VARIABLE]}
        prefixes = tuple(name for name in wanted if name.endswith("_"))
        chosen = (name for name in inherited if name in wanted or name.startswith(prefixes))
        return {name: files.digest_value(inherited[name]) for name in sorted(chosen)}

    def _digest_anywhere(self, path: Path) -> str:
        """Installers write the places of the environment and of the checkout into their files."""
        content = path.read_bytes()
        for place in (self.environment.venv, self.checkout.root):
            content = content.replace(os.fsencode(str(place)), b"")
        return hashlib.sha256(content).hexdigest()


def stamp(path: Path) -> str | None:
    """The time of the last change is in it, since a copy or an archive can give a new file the old one's time."""
    with contextlib.suppress(OSError):
        status = path.stat()
        return f"{status.st_dev} {status.st_ino} {status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}"
    return None


def content_of(path: Path) -> str:
    """A digest, for which weights that several models or both sides use are read once."""
    return _digest(files.real_path(path), stamp(path))


@functools.cache
def _digest(path: Path, _stamp: str | None) -> str:
    return files.digest_file(path)


def _odd_entries(folder: str, before: Iterable[str], now: Iterable[str]) -> list[str]:
    return [f"{folder}/{entry}".removeprefix("./") for entry in sorted(set(before) ^ set(now))]


def _entries(folder: Path) -> list[str]:
    try:
        return sorted(set(os.listdir(folder)) - {"__pycache__"})  # noqa: PTH208
    except OSError:
        return []
