"""One server of export workers for a whole test session, where each command would start its own and import torch."""

import contextlib
import json
import os
import subprocess
import sys
from pathlib import Path

import filelock

from ci_prof.exports import forking
from ci_prof.exports.environment import WORKER

VARIABLE = "TESTS_SHARED_SERVER"


class _Shared:
    """Stands for `process.Server`. The server itself is the real one."""

    def __init__(self, requests):
        self.requests = requests

    def send(self, line):
        """Every command is one of many to this server, so it is always worth warming up."""
        job = Path(json.loads(line), "job.json")
        job.write_text(json.dumps(json.loads(job.read_text()) | {"warm_up": True}))
        self.requests.write_text(f"{line}\n")

    def is_running(self):
        return True


@contextlib.contextmanager
def serving(folder):
    """The first process that asks starts it. It ends when none of them holds its requests open any longer."""
    requests = folder / "server.requests"
    with filelock.FileLock(folder / "server.lock"):
        is_first = not requests.exists()
        if is_first:
            os.mkfifo(requests)
        held = os.open(requests, os.O_RDWR)
        if is_first:
            with requests.open("rb") as stdin, (folder / "server.log").open("wb") as log:
                variables = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
                streams = {"stdin": stdin, "stdout": log, "stderr": log}
                # It loads nothing until there is work, which in `make quick` is never.
                first = 'read -r line && { echo "$line"; exec cat; } | "$@"'
                argv = ["sh", "-c", first, "sh", sys.executable, WORKER / "launch.py"]
                subprocess.Popen(argv, cwd="/", env=variables | {"PYTHONHASHSEED": "0"}, **streams)
    try:
        yield requests
    finally:
        os.close(held)


def use_if_named():
    """For the exports of this process that run in the tests' own Python."""
    own = forking.Servers._server

    def server(self, environment):
        requests = os.environ.get(VARIABLE)
        return (
            _Shared(Path(requests))
            if requests and environment.python.parent == Path(sys.executable).parent
            else own(self, environment)
        )

    forking.Servers._server = server
