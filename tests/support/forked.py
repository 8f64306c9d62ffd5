"""Runs the command line in a process of its own, forked from one that has imported ci_prof already."""

import multiprocessing
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from ci_prof import cli

_SERVER = multiprocessing.get_context("forkserver")
_SERVER.set_forkserver_preload(["tests.support.warm"])


def run(arguments, cwd, timeout):
    with tempfile.TemporaryDirectory() as folder:
        logs = Path(folder, "stdout"), Path(folder, "stderr")
        child = _SERVER.Process(target=_main, args=(arguments, cwd or Path.cwd(), dict(os.environ), logs))
        child.start()
        try:
            child.join(timeout)
            assert child.exitcode is not None, f"ci_prof {arguments} did not end"
        finally:
            child.kill()
        return subprocess.CompletedProcess(arguments, child.exitcode, *(log.read_text() for log in logs))


def _main(arguments, cwd, variables, logs):
    for descriptor, log in enumerate(logs, 1):
        with log.open("wb") as stream:
            os.dup2(stream.fileno(), descriptor)
    os.environ.clear()
    os.environ.update(variables)
    os.chdir(cwd)
    sys.argv = ["ci_prof", *arguments]
    cli.main()
