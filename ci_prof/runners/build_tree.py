"""One CMake build folder: configuring it, making its targets, and what its compiler is told."""

import json
import re
import shlex
import shutil
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from ci_prof import process, progress
from ci_prof.tools import cmake, compiler

TIMEOUT_S = 4 * 3600


@dataclass(frozen=True)
class BuildTree:
    """`subject` names the build in errors."""

    folder: Path
    project: Path
    subject: str
    tools: cmake.Tools

    def configure(self, definitions: Mapping[str, str]) -> None:
        own = {"CMAKE_MAKE_PROGRAM": str(self.tools.ninja), "CMAKE_EXPORT_COMPILE_COMMANDS": "ON"}
        caching = {f"CMAKE_{language}_COMPILER_LAUNCHER": shutil.which("ccache") or "" for language in ("C", "CXX")}
        flags = [f"-D{name}={value}" for name, value in {**caching, **definitions, **own}.items()]
        self._run("configuring", ["-S", self.project, "-B", self.folder, "-G", "Ninja", *flags])

    def make(self, *targets: str) -> None:
        self._run("compiling", ["--build", self.folder, "--target", *targets])

    def macros(self, is_wanted: Callable[[str], bool]) -> dict[str, str] | None:
        """Those of the wanted source files, once it is configured. None if the build has no such file."""
        listing = self.folder / "compile_commands.json"
        commands = [entry["command"] for entry in json.loads(listing.read_bytes()) if is_wanted(entry["file"])]
        # Of two definitions, the later one holds.
        found = (re.fullmatch(r"-D(\w+)(?:=(.*))?", word) for command in commands for word in shlex.split(command))
        return {each[1]: each[2] or "1" for each in found if each} if commands else None

    def _run(self, step: str, arguments: Sequence[str | Path]) -> None:
        progress.tick(step)
        # With a base folder, ccache would hand the compiler relative paths, which the prefix maps do not match.
        variables = process.inherited() | {"CCACHE_BASEDIR": "", "CCACHE_NOHASHDIR": "1"}
        variables["PATH"] = self.tools.search_path
        argv = [self.tools.cmake, *arguments]
        finished = process.run(argv, timeout_s=TIMEOUT_S, env=variables)
        if not finished.ok:
            message = f"CMake failed while {step} {self.subject}. {_remedy(finished.stdout + finished.stderr)}"
            raise compiler.failure(message, argv, finished)


def _remedy(output: str) -> str:
    """CMake wraps its messages, so the words are joined first."""
    words = " ".join(output.split())
    if "does not contain a CMakeLists.txt" in words:
        return "A submodule seems to be missing: run `git submodule update --init` in the checkout."
    if "No module named" in words:
        return "The build's Python lacks a package: install it, or name another Python with --python."
    return "Fix what it reports."
