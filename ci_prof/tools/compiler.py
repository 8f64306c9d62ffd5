"""The C++ compiler for a platform: the machine's own, or a cross compiler for Arm Linux."""

import os
import re
import shlex
import shutil
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from ci_prof import cache, files, process
from ci_prof.errors import BuildError
from ci_prof.tools import conda
from ci_prof.tools.host import host_platform

COMPILE_TIMEOUT_S = 600
CROSS_PLATFORM = "linux-aarch64"
_FETCHED_NAME = "aarch64-conda-linux-gnu-g++"
CROSS_NAMES = ("aarch64-linux-gnu-g++", "aarch64-unknown-linux-gnu-g++", _FETCHED_NAME)
# conda-forge's cross compilers for a Mac start at GCC 15.
CROSS_PACKAGES = (f"gxx_impl_linux-aarch64 {15 if host_platform() == 'darwin-arm64' else 14}.*", conda.SYSROOT)
_FETCHED_ON = ("linux-x86_64", "darwin-arm64")
# GNU ld gives its reason without the word "error", on a line before the one that has it.
_REASON = re.compile(
    r"error:|undefined reference|CMake Error|Traceback"
    r"|\bld(\.\w+)?:(?! warning)|not recognized|needed by \S+, not found"
)
_REASON_LINES = 15
_REMEDY = "Install g++ or clang++ (`apt-get install g++`, or `xcode-select --install`), or name a compiler in CXX."


@dataclass(frozen=True)
class Compiler:
    argv: tuple[str, ...]
    version: str
    cross: bool = False

    def compile(self, arguments: Sequence[str | Path]) -> None:
        argv = [*self.argv, "-std=c++17", "-O2", *arguments]
        finished = process.run(argv, timeout_s=COMPILE_TIMEOUT_S)
        if not finished.ok:
            message = (
                f"The C++ compiler ({self.version}) {finished.ending} while building the runner. Fix what it reports, "
                f"or name another compiler for C++17 in {'CI_PROF_CROSS_CXX' if self.cross else 'CXX'}."
            )
            raise failure(message, argv, finished)

    def ask(self, flag: str) -> str:
        return process.run([*self.argv, flag], timeout_s=60).stdout.strip()


def failure(message: str, argv: Sequence[str | Path], finished: process.Finished) -> BuildError:
    """The error for a build tool that failed. It shows the tool's first complaint, and keeps all that it printed."""
    output = f"{finished.stdout}\n{finished.stderr}".strip()
    whole = f"{shlex.join(map(str, argv))}\n{output}\n"
    log = cache.entry("logs", files.digest_value(whole)) / "build.log"
    files.write_text(log, whole)
    lines = output.splitlines()
    # Later errors follow from the first.
    start = next((index for index, line in enumerate(lines) if _REASON.search(line)), None)
    reason = output if start is None else "\n".join(lines[start : start + _REASON_LINES])
    return BuildError(f"{message} The whole log is {log}.", process.tail(reason, _REASON_LINES), str(log))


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
        return _examine_cross([str(prefix.resolve() / "bin" / _FETCHED_NAME)])
    if found := next(filter(None, map(shutil.which, CROSS_NAMES)), None):
        return _examine_cross([found])
    then = "ci_prof fetches one when it is first needed; or" if host_platform() in _FETCHED_ON else "To get one,"
    raise BuildError(f"There is no cross compiler for {CROSS_PLATFORM} on PATH. {then} {_cross_remedy()}")


def can_build(platform: str) -> bool:
    return platform in (host_platform(), CROSS_PLATFORM)


def obtain(platform: str) -> Compiler:
    if platform == host_platform():
        return find()
    if not can_build(platform):
        raise BuildError(
            f"A runner for {platform} cannot be built on {host_platform()}. Build it on {platform}; in a workflow, "
            "give `export_runs_on` the labels of such a machine, and run `ci_prof init --force`."
        )
    try:
        return find_cross()
    except BuildError:
        if os.environ.get("CI_PROF_CROSS_CXX") or host_platform() not in _FETCHED_ON:
            raise
    conda.fetch("a cross compiler", CROSS_PACKAGES, _cross_remedy())
    return find_cross()


def _cross_remedy() -> str:
    if host_platform().startswith("darwin"):
        return (
            "name a GCC for aarch64-linux-gnu in CI_PROF_CROSS_CXX. A phone needs none if its target has "
            "`platform: android-arm64`, which builds with the NDK."
        )
    return "install g++-aarch64-linux-gnu, or name a cross compiler in CI_PROF_CROSS_CXX."


def _examine(argv: Sequence[str], remedy: str, *, cross: bool = False) -> Compiler:
    finished = process.run([*argv, "--version"], timeout_s=60)
    if not finished.ok or not finished.stdout.strip():
        raise BuildError(f"The C++ compiler `{shlex.join(argv)}` does not run. {remedy}", finished.evidence)
    return Compiler(tuple(argv), finished.stdout.strip().splitlines()[0], cross)


def _examine_cross(argv: Sequence[str]) -> Compiler:
    compiler = _examine(argv, f"Fix it, {_cross_remedy()}", cross=True)
    if not (machine := compiler.ask("-dumpmachine")).startswith("aarch64"):
        raise BuildError(f"`{shlex.join(argv)}` compiles for {machine}, not aarch64. Instead, {_cross_remedy()}")
    return compiler
