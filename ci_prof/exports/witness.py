"""Turns what the guard and strace saw of one export into its dependencies."""

import os
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from ci_prof import cache, files
from ci_prof.exports.dependencies import ABSENT, FOLDER, SIDE_VARIABLE, Dependencies, Surroundings, stamp
from ci_prof.exports.environment import WORKER
from ci_prof.exports.isolation import MOST_SCRIPT_BYTES, Guard
from ci_prof.exports.syscalls import Activity, Usage

_SYSTEM = ["/proc", "/sys", "/dev", "/etc", "/run", "/var", "/bin", "/sbin", "/lib", "/lib64"]
_SYSTEM += [f"/usr/{name}" for name in ("bin", "sbin", "lib", "lib64", "libexec", "share", "include")]
_SYSTEM_SCRATCH = ("/var/tmp/", "/var/folders/", "/dev/shm/", "/run/media/")
# Python's own, which sources and versions stand for.
_DERIVED = re.compile(r"/__pycache__(/|$)|\.(dist|egg)-info(/|$)")
_DOWNLOAD_VARIABLES = ("HF_HOME", "HF_HUB_CACHE", "HF_XET_CACHE", "TORCH_HOME")
_SHELL_VARIABLE = re.compile(r"\$\{?([A-Za-z_]\w*)")
# Makefiles, .env files and code spell a variable's name in many ways, so any word in capitals may be one.
_CAPITALS = re.compile(r"\b[A-Z][A-Z0-9_]{1,80}\b")
# These are common words too, and differ from one shell or job to the next.
_ORDINARY_WORDS = {"PATH", "HOME", "USER", "PWD", "TERM", "SHELL", "LANG", "CI", "LINES", "COLUMNS"}


@dataclass(frozen=True)
class Witness:
    """`activity` is None if the export was not traced.

    `accounted_for` are the files that the cache's key holds, and those of the model's keys that it wrote.
    `named` are those that the config names, and so count whether or not they were seen to be read.
    """

    guard: Guard
    activity: Activity | None
    accounted_for: frozenset[Path]
    named: tuple[Path, ...]
    command: str = ""

    @property
    def saw_everything(self) -> bool:
        """What git tells an export depends on the whole tree."""
        asked_git = any(usage.read and ".git" in Path(path).parts for path, usage in self._usages.items())
        return self.activity is not None and self.activity.is_whole and not asked_git

    @property
    def may_have_met_another(self) -> bool:
        """Whether an export beside it could have changed its result, through a file that they both use."""
        private = tuple(f"{path}/" for path, usage in self._usages.items() if usage.is_private)
        reread = (path for path, usage in self._usages.items() if usage.read_back and not usage.is_private)
        shared = (path for path in reread if not path.startswith((*private, *self._downloads)))
        return any(not path.endswith(".lock") for path in shared) or bool(self._disturbed)

    def unsteady_path(self) -> str | None:
        """One that changed while the export ran, or one of the checkout that it rewrote after reading it."""
        rewritten = (path for path, usage in self._usages.items() if usage.changed and usage.read_old)
        own = (path for path in rewritten if self._is_in_checkout(path) and not path.endswith(".lock"))
        return next(map(self._surroundings.name, (*self._disturbed, *own)), None)

    def dependencies(self, tree: str | None) -> Dependencies:
        here, variable_names = self._surroundings, sorted(self._variable_names())
        paths = {
            here.name(path): states for path, usage in self._usages.items() if (states := self._states(path, usage))
        }
        wanted: dict[str, list[str]] = defaultdict(list)
        for folder, module in sorted(map(os.path.split, set(self.guard.logged("import")))):
            if self.activity and self._counts(folder) and not self._is_only_heads(folder):
                wanted[here.name(folder)].append(module)
        return Dependencies(
            paths=paths,
            stamps={name: now for name in paths if (now := self._stamp_of_plain_file(name))},
            listings={here.name(folder): here.listing(here.name(folder)) for folder in self._listed},
            modules={name: (modules, here.modules_in(name, modules)) for name, modules in wanted.items()},
            variable_names=variable_names,
            variables=here.variables(variable_names),
            tree=tree,
            sources=sorted(here.name(path) for path in self._read if self._is_in_checkout(path)),
        )

    def _states(self, path: str, usage: Usage) -> list[str]:
        if path.startswith(self._downloads):
            # A fresh machine would download the same again.
            return [self._state(path), ABSENT] if usage.read and not usage.changed else []
        if usage.changed:
            # What it makes when that is missing, it may use when that is there.
            return [self._state(path), ABSENT] if usage.looked_at and os.path.lexists(path) else []
        if self._state(path) == FOLDER and not f"{os.path.normpath(path)}/".startswith(self._own_folders):
            # Libraries look for their caches, which a fresh machine lacks. What was read inside counts by itself.
            return [FOLDER, ABSENT]
        return [self._state(path)] if usage.read or not self._is_only_heads(path) else []

    def _state(self, path: str) -> str:
        return self._surroundings.state(self._surroundings.name(path))

    def _stamp_of_plain_file(self, name: str) -> str | None:
        path = self._surroundings.path(name)
        return stamp(path) if os.path.isfile(path) and not path.is_symlink() else None  # noqa: PTH113

    def _variable_names(self) -> set[str]:
        scripts = {path: files.read_or_empty(Path(path)) for path in self._read if self._may_be_a_script(path)}
        text = "\n".join([self.command, *(each for each in scripts.values() if "\0" not in each)])
        names = {*self.guard.logged("variable"), *_SHELL_VARIABLE.findall(text)}
        names |= set(_CAPITALS.findall(text)) - _ORDINARY_WORDS
        is_unseen = bool(self.command) and not self.saw_everything
        # Head may have used its installed copy of the project, where the base uses its own sources.
        if is_unseen or self.guard.environment.has_a_copy_of(self.guard.checkout):
            names.add(SIDE_VARIABLE)
        return names

    def _may_be_a_script(self, path: str) -> bool:
        is_installed = "-packages/" in path or path.startswith(self._downloads)
        return not is_installed and Path(path).stat().st_size <= MOST_SCRIPT_BYTES

    @cached_property
    def _usages(self) -> Mapping[str, Usage]:
        usages = dict(self.activity.paths) if self.activity else self._seen_by_guard()
        for path, usage in usages.items():
            # A database is opened for writing even by a program that only reads it.
            if usage.changed and not usage.replaced and os.path.lexists(path) and not self.guard.has_changed(path):
                usages[path] = Usage(looked_at=True, read=True)
        for path in map(str, (*self.named, *self.guard.environment.start_up_files())):
            if path not in usages or not usages[path].changed:
                usages[path] = Usage(looked_at=True, read=True)
        return {path: usage for path, usage in usages.items() if self._counts(path)}

    def _seen_by_guard(self) -> dict[str, Usage]:
        read = {
            path: Usage(looked_at=True, read=True) for path in (*self.guard.logged("read"), *self.guard.logged("link"))
        }
        return read | {path: Usage(changed=True, replaced=True) for path in self.guard.logged("write")}

    @cached_property
    def _read(self) -> list[str]:
        """Python looks at a module's source, and reads its bytecode."""
        modules = set(self.guard.logged("read"))
        unchanged = ((path, usage) for path, usage in self._usages.items() if not usage.changed)
        return [path for path, usage in unchanged if (usage.read or path in modules) and os.path.isfile(path)]  # noqa: PTH113

    @cached_property
    def _listed(self) -> list[str]:
        """Apart from the folders that only Python's search for modules listed, and those that the export made."""
        listings = self.activity.listings - Counter(self.guard.logged("search")) if self.activity else ()
        own = {path for path, usage in self._usages.items() if usage.changed and not os.path.lexists(path)}
        return [
            each for each in listings if self._counts(each) and each not in own and not each.startswith(self._downloads)
        ]

    @cached_property
    def _disturbed(self) -> list[str]:
        """Its files and folders that something else changed while it ran."""
        changed = {os.path.realpath(path) for path, usage in self._usages.items() if usage.changed}
        own = changed | {os.path.dirname(path) for path in (*changed, *map(str, self.accounted_for))}  # noqa: PTH120
        folders = [each for each in self._listed if self.guard.has_changed(each)]
        paths = [path for path, usage in self._usages.items() if self._is_disturbed(path, usage)]
        return [path for path in (*paths, *folders) if os.path.realpath(path) not in own]

    def _is_disturbed(self, path: str, usage: Usage) -> bool:
        if usage.changed or path.startswith(self._downloads) or self._is_only_heads(path):
            return False
        if not os.path.lexists(path):
            # A folder that the export removed may have taken the file with it.
            return usage.was_found and self._is_in_checkout(path) and Path(path).parent.is_dir()
        return self.guard.has_changed(path) and (usage.was_absent or self._state(path) != FOLDER)

    def _counts(self, path: str) -> bool:
        """Not what belongs to the system, to installed packages, to ci_prof or to this run."""
        plain = os.path.normpath(path) + "/"
        if plain.startswith(self._uncounted) or _DERIVED.search(path):
            return False
        if plain.startswith(self._system) and not plain.startswith((*self._own_folders, *_SYSTEM_SCRATCH)):
            return False
        is_on_the_way = plain != f"{self._root}/" and any(each.startswith(plain) for each in self._ends_of_ways)
        was_listed = self.activity is not None and path in self.activity.listings
        return (was_listed or not is_on_the_way) and files.real_path(Path(path)) not in self.accounted_for

    def _is_in_checkout(self, path: str) -> bool:
        return os.path.normpath(path).startswith(f"{self._root}/") and ".git" not in Path(path).parts

    def _is_only_heads(self, path: str) -> bool:
        """The guard looks at head's files to find the base's counterparts, and lets no Python of the base open them."""
        head = self.guard.checkout.head
        return head is not None and f"{path}/".startswith(f"{head.root}/") and not self._is_in_checkout(path)

    @cached_property
    def _uncounted(self) -> tuple[str, ...]:
        installed = self.guard.environment.installed_folders(beside=self.guard.checkout)
        return _as_prefixes((*installed, WORKER, cache.root(), self.guard.scratch))

    @cached_property
    def _system(self) -> tuple[str, ...]:
        return _as_prefixes(_SYSTEM)

    @cached_property
    def _own_folders(self) -> tuple[str, ...]:
        return _as_prefixes(filter(None, (self._root, self.guard.environment.venv)))

    @cached_property
    def _ends_of_ways(self) -> tuple[str, ...]:
        """Resolving a path looks at each folder on the way to it, and those differ from side to side."""
        return (*self._uncounted, *self._own_folders, *self._downloads)

    @cached_property
    def _downloads(self) -> tuple[str, ...]:
        variables = self.guard.environment.variables
        caches = Path(variables.get("XDG_CACHE_HOME") or Path.home() / ".cache")
        chosen = filter(None, map(variables.get, _DOWNLOAD_VARIABLES))
        folders = _as_prefixes((caches / "huggingface", caches / "torch", *chosen))
        return tuple(folder for folder in folders if not f"{self._root}/".startswith(folder))

    @property
    def _root(self) -> Path:
        return self.guard.checkout.root

    @cached_property
    def _surroundings(self) -> Surroundings:
        return Surroundings(self.guard.checkout, self.guard.environment)


def _as_prefixes(folders: Iterable[Path | str]) -> tuple[str, ...]:
    return tuple({f"{spelling}/" for folder in folders for spelling in (folder, os.path.realpath(folder))})
