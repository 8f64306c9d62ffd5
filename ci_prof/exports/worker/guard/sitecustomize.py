"""Python imports this at start-up in every process of an export, because its folder leads PYTHONPATH.

It logs the files that the export opens, the modules that it looks for and the variables that its own code
reads. For the base it also redirects imports that lead into head's tree, as those of
an editable install do, and refuses to open head's files. It guards against accidents, and is no sandbox.
"""

import importlib.util
import json
import os
import sys
from collections.abc import Sequence
from importlib.machinery import FileFinder, ModuleSpec, PathFinder, SourceFileLoader
from types import ModuleType
from typing import Any

_SYSTEM = ("/proc/", "/sys/", "/dev/", "/etc/", "/usr/lib/", "/usr/share/")
_INSTALLED = ("/site-packages/", "/dist-packages/", ".egg-info/", ".dist-info/", "/.git/")
_FINDERS = ("importlib._bootstrap_external", "_frozen_importlib_external", "importlib.metadata", "importlib_metadata")


class _Auditor:
    def __init__(self, settings: dict[str, Any]) -> None:
        self.root: str = settings["root"]
        self.head: str | None = settings["head"]
        self.installed = tuple(settings["installed"])
        self.shared = set(settings["shared"])
        self.copied_from_head: dict[str, str] = settings["copied_from_head"]
        # The environment itself often lies inside head's tree, as .venv.
        environments = {os.path.dirname(os.__file__), os.path.dirname(sys.executable)}
        environments |= {os.path.dirname(os.path.realpath(sys.executable)), os.path.join(sys.prefix, "pyvenv.cfg")}
        self.unwatched = tuple(os.path.realpath(path) + "/" for path in (*settings["unwatched"], *environments))
        self.log = os.open(settings["log"], os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o644)

    def note(self, kind: str, subject: str) -> None:
        os.write(self.log, (json.dumps([kind, subject]) + "\n").encode())

    def watched(self, path: str) -> str | None:
        """The real path, unless it belongs to the system or to an installed package."""
        if any(part in path + "/" for part in _INSTALLED):
            return None
        real = os.path.realpath(path)
        inside = real + "/"
        if inside.startswith(self.unwatched) or any(part in inside for part in _INSTALLED):
            return None
        return None if real.startswith(_SYSTEM) and not inside.startswith((f"{self.root}/", f"{self.head}/")) else real

    def in_base(self, path: str) -> str | None:
        """The base's counterpart of a path in head's tree; None for any other path."""
        real = self.watched(path)
        if not real or not self.head or real in self.shared or (real + "/").startswith(self.root + "/"):
            return None
        return self.root + real[len(self.head) :] if (real + "/").startswith(self.head + "/") else None

    def on_audit(self, event: str, arguments: tuple[Any, ...]) -> None:
        # These callers list a folder only to find one module or a package's version in it.
        if event == "os.listdir" and sys._getframe(1).f_globals.get("__name__") in _FINDERS:
            folder = os.path.realpath(arguments[0] or ".")
            if os.path.isdir(folder) and not f"{folder}/".startswith(self.installed):
                self.note("search", folder)
        if event != "open" or isinstance(arguments[0], int):
            return
        path = os.fsdecode(arguments[0])
        if "/__pycache__/" in path:
            folder, _, name = path.rpartition("/__pycache__/")
            path = f"{folder}/{name.partition('.')[0]}.py"
        if not (real := self.watched(path)):
            return
        writing = arguments[2] & (os.O_WRONLY | os.O_RDWR)
        if self.head and (self.in_base(real) or (writing and real in self.shared)) and os.path.isfile(real):
            self.note("trespass", "file " + os.path.relpath(real, self.head))
            raise PermissionError(f"the base may not {'write' if writing else 'open'} {real}, which belongs to head")
        self.note("write" if writing else "read", real)
        if not writing and (opened := os.path.abspath(path)) != real:
            self.note("link", opened)

    def note_start_up(self) -> None:
        """Python has listed these folders once already, in its search for the modules that it starts with."""
        for folder, finder in list(sys.path_importer_cache.items()):
            if isinstance(finder, FileFinder) and not f"{folder}/".startswith(self.installed):
                self.note("search", os.path.realpath(folder))
                for name in list(sys.modules):
                    self.note("import", os.path.join(os.path.abspath(folder), name.partition(".")[0]))

    def watch_imports(self) -> None:
        original = FileFinder.find_spec

        def find_spec(finder: FileFinder, name: str, target: ModuleType | None = None) -> ModuleSpec | None:
            if not f"{finder.path}/".startswith(self.installed):
                self.note("import", os.path.join(os.path.abspath(finder.path), name.rpartition(".")[2]))
            return original(finder, name, target)

        FileFinder.find_spec = find_spec  # type: ignore[method-assign, assignment]

    def watch_variables(self) -> None:
        original = type(os.environ).__getitem__

        def get(variables: Any, name: Any) -> Any:
            frame: Any = sys._getframe(1)
            while frame and frame.f_globals.get("__name__") in ("os", "collections.abc"):
                # A copy of them all says nothing of which one matters.
                frame = None if frame.f_code.co_name in ("copy", "__iter__") else frame.f_back
            if frame and self.is_own_code(frame.f_code.co_filename):
                self.note("variable", os.fsdecode(name))
            return original(variables, name)

        type(os.environ).__getitem__ = get  # type: ignore[method-assign]

    def is_own_code(self, path: str) -> bool:
        return not path.startswith((*self.installed, "<frozen")) and "-packages/" not in path

    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        others = (finder for finder in sys.meta_path if finder is not self and hasattr(finder, "find_spec"))
        spec = next(filter(None, (finder.find_spec(name, path, target) for finder in others)), None)
        if spec is None:
            return None
        if name in self.copied_from_head and not (spec.origin or "").startswith(self.root + "/"):
            return self.instead_of_copy(name)
        if spec.has_location and spec.origin and (own := self.in_base(spec.origin)):
            if not os.path.exists(own):
                raise ModuleNotFoundError(f"No module named {name!r} in the base; only head has it", name=name)
            return importlib.util.spec_from_file_location(name, own)
        folders = list(spec.submodule_search_locations or ())
        if any(map(self.in_base, folders)):
            spec.submodule_search_locations = [self.in_base(folder) or folder for folder in folders]
        return spec

    def instead_of_copy(self, name: str) -> ModuleSpec:
        """The installed package is a copy of head's code, so look where the base keeps its own."""
        project = self.in_base(self.copied_from_head[name]) or self.root
        spec = PathFinder.find_spec(name, [os.path.join(project, "src"), project])
        if spec is None:
            self.note("trespass", f"installed package {name}")
            raise ImportError(f"{name} was installed from head's tree")
        return spec


def install() -> _Auditor:
    with open(os.environ["CI_PROF_GUARD"]) as stream:
        guard = _Auditor(json.load(stream))
    if guard.head:
        for index, entry in enumerate(sys.path):
            if (own := guard.in_base(entry)) and os.path.exists(own):
                sys.path[index] = own
        sys.meta_path.insert(0, guard)
    guard.watch_imports()
    guard.watch_variables()
    sys.addaudithook(guard.on_audit)
    return guard


def keep_installed_bytecode() -> None:
    """An export writes no bytecode into the user's tree, but without any, importing torch takes twice as long."""
    original = SourceFileLoader.set_data

    def set_data(loader: SourceFileLoader, path: str, *content: Any, **mode: Any) -> None:
        if "-packages/" in path:
            original(loader, path, *content, **mode)

    SourceFileLoader.set_data = set_data  # type: ignore[method-assign, assignment]
    sys.dont_write_bytecode = False


def run_shadowed_sitecustomize() -> None:
    here = os.path.dirname(__file__)
    spec = PathFinder.find_spec("sitecustomize", [entry for entry in sys.path if entry != here])
    if spec and spec.loader:
        spec.loader.exec_module(importlib.util.module_from_spec(spec))


if __name__ == "sitecustomize" and "CI_PROF_GUARD" in os.environ:
    install().note_start_up()
    keep_installed_bytecode()
    run_shadowed_sitecustomize()
