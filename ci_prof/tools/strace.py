"""Finds or fetches an strace that may trace processes here."""

import functools
import os
import shutil
from pathlib import Path

from ci_prof import process, progress, temporary
from ci_prof.errors import CiProfError
from ci_prof.tools import conda
from ci_prof.tools.host import host_platform

PACKAGES = ("strace >=6",)
_CALLS = "%file,getdents64,?getdents,fchdir,connect,ptrace,?io_uring_setup,exit_group"
# Whole lines from all processes, with the path of each descriptor.
_OPTIONS = ("-f", "-qq", "-y", "-e", "signal=none", "-e", "status=!detached", "-e", "verbose=connect")


def attaching(strace: str, trace: Path) -> list[str]:
    """The command that logs every use of a file by name, once it has been given `-p` and a process id."""
    return [strace, *_OPTIONS, "-e", f"trace={_CALLS}", "-o", str(trace)]


def starting(strace: str, trace: Path) -> list[str]:
    """The same for the command that follows, which stays our own child and ends as it would have."""
    return [*attaching(strace, trace), "-D", "--"]


@functools.cache
def obtain() -> str | None:
    """None where there is none to be had, where the system forbids tracing, or with CI_PROF_STRACE=none."""
    chosen = os.environ.get("CI_PROF_STRACE")
    if chosen == "none" or not host_platform().startswith("linux"):
        return None
    try:
        found = shutil.which(chosen or "strace") or chosen or _fetched()
        problem = _problem_with(found) if found else "Install strace."
    except CiProfError as error:
        problem = error.message
    if problem:
        progress.warn(f"Exports cannot be traced, so an edit to any file will repeat them. {problem}")
    return None if problem else found


def _fetched() -> str | None:
    if host_platform() != "linux-x86_64":
        return None
    return str(conda.fetch("strace", PACKAGES, "install strace.") / "bin/strace")


def _problem_with(strace: str) -> str | None:
    with temporary.folder("strace") as scratch:
        finished = process.run([*starting(strace, scratch / "trace"), "true"], timeout_s=60)
        if finished.ok and (scratch / "trace").exists() and "exit_group" in (scratch / "trace").read_text():
            return None
    return f"Give each model its `paths`, or fix this: {process.tail(finished.evidence, 1) or 'strace saw nothing'}"
