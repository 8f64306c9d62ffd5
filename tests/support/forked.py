"""Runs the command line in a process of its own, forked from one that has imported ci_prof already."""

import atexit
import ctypes
import multiprocessing
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from ci_prof import cli

_SERVER = multiprocessing.get_context("forkserver")
_SERVER.set_forkserver_preload(["tests.support.warm"])


def run(arguments, cwd, variables, holder, timeout):
    """With a `holder`, the command runs in the user and network namespaces of that process."""
    with tempfile.TemporaryDirectory() as folder:
        logs = Path(folder, "stdout"), Path(folder, "stderr")
        child = _SERVER.Process(target=_main, args=(arguments, cwd or Path.cwd(), variables, holder, logs))
        child.start()
        try:
            child.join(timeout)
            assert child.exitcode is not None, f"ci_prof {arguments} did not end"
        finally:
            child.kill()
        return subprocess.CompletedProcess(arguments, child.exitcode, *(log.read_text() for log in logs))


def _main(arguments, cwd, variables, holder, logs):
    for descriptor, log in enumerate(logs, 1):
        with log.open("wb") as stream:
            os.dup2(stream.fileno(), descriptor)
    for kind in ("user", "net") if holder else ():
        with Path(f"/proc/{holder}/ns/{kind}").open() as namespace:
            if ctypes.CDLL(None).setns(namespace.fileno(), 0):
                raise OSError(f"cannot enter the lab's {kind} namespace")
    os.environ.clear()
    os.environ.update(variables)
    tempfile.tempdir = None
    os.chdir(cwd)
    sys.argv = ["ci_prof", *arguments]
    try:
        cli.main()
    finally:
        # A process of multiprocessing ends without them.
        atexit._run_exitfuncs()
