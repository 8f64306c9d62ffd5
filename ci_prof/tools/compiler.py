"""The C++ compiler for a platform: the machine's own, or a cross compiler for Arm Linux."""

import os
import shlex
import shutil
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from ci_prof import process
from ci_prof.errors import BuildError
from ci_prof.tools import conda
from ci_prof.tools.host import host_platform

COMPILE_TIMEOUT_S = 600
CROSS_PLATFORM = "linux-aarch64"
CROSS_NAMES = ("aarch64-linux-gnu-g++", "aarch64-conda-linux-gnu-g++")
CROSS_PACKAGES = ("gxx_impl_linux-aarch64 14.*", conda.SYSROOT)
ERROR_CLUES = ("error:", "undefined reference")
_REMEDY = "Install g++ or clang++ (`apt-get install g++`, or `xcode-select --install`), or name a compiler in CXX."
_CROSS_REMEDY = "install g++-aarch64-linux-gnu, or name a cross compiler in CI_PROF_CROSS_CXX."


@dataclass(frozen=True)
class Compiler:
    argv: tuple[str, ...]
    version: str
    cross: bool = False

    def compile(self, arguments: Sequence[str | Path]) -> None:
        finished = process.run([*self.argv, "-std=c++17", "-O2", *arguments], timeout_s=COMPILE_TIMEOUT_S)
        if not finished.ok:
            raise BuildError(
                f"The C++ compiler ({self.version}) {finished.ending} while building the runner. It must support "
                f"C++17; name another in {'CI_PROF_CROSS_CXX' if self.cross else 'CXX'}, or choose another ExecuTorch.",
                process.from_first(ERROR_CLUES, finished.stderr),
            )

    def ask(self, flag: str) -> str:
        return process.run([*self.argv, flag], timeout_s=60).stdout.strip()


def find() -> Compiler:
    """The compiler for this machine."""
    if chosen := shlex.split(os.environ.get("CXX", "")):
        return _examine(chosen, _REMEDY)
    if found := next(filter(None, map(shutil.which, ("c++", "g++", "clang++"))), None):
        return _examine([found], _REMEDY)
    raise BuildError(f"There is no C++ compiler on PATH to build the runner. {_REMEDY}")


def find_cross() -> Compiler:
    """A cross compiler that is here already. A fetched one comes before PATH, as it is the same on every machine."""
    if chosen := shlex.split(os.environ.get("CI_PROF_CROSS_CXX", "")):
        return _examine_cross(chosen)
    if prefix := conda.fetched(CROSS_PACKAGES):
        return _examine_cross([str(prefix / "bin" / CROSS_NAMES[1])])
    if found := next(filter(None, map(shutil.which, CROSS_NAMES)), None):
        return _examine_cross([found])
    then = "ci_prof fetches one when it is first needed; or" if conda.can_fetch() else "Build on Linux, or"
    raise BuildError(f"There is no cross compiler for {CROSS_PLATFORM} on PATH. {then} {_CROSS_REMEDY}")


def obtain(platform: str) -> Compiler:
    if platform == host_platform():
        return find()
    if platform != CROSS_PLATFORM:
        raise BuildError(f"A runner for {platform} cannot be built on {host_platform()}. Build it on {platform}.")
    try:
        return find_cross()
    except BuildError:
        if os.environ.get("CI_PROF_CROSS_CXX") or not conda.can_fetch():
            raise
    conda.fetch("a cross compiler", CROSS_PACKAGES, _CROSS_REMEDY)
    return find_cross()


def _examine(argv: Sequence[str], remedy: str, *, cross: bool = False) -> Compiler:
    finished = process.run([*argv, "--version"], timeout_s=60)
    if not finished.ok or not finished.stdout.strip():
        raise BuildError(f"The C++ compiler `{shlex.join(argv)}` does not run. {remedy}", finished.evidence)
    return Compiler(tuple(argv), finished.stdout.strip().splitlines()[0], cross)


def _examine_cross(argv: Sequence[str]) -> Compiler:
    compiler = _examine(argv, f"Mend it, {_CROSS_REMEDY}", cross=True)
    if not (machine := compiler.ask("-dumpmachine")).startswith("aarch64"):
        raise BuildError(f"`{shlex.join(argv)}` compiles for {machine}, not aarch64. Instead, {_CROSS_REMEDY}")
    return compiler
