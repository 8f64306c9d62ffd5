"""Starts workers from a server that has imported torch already. The server ends with the export stage."""

import contextlib
import json
import sys
import threading
import time
from collections.abc import Callable
from pathlib import Path
from typing import TypedDict

from ci_prof import cancellation, files, process
from ci_prof.checkouts.checkout import Checkout
from ci_prof.errors import DeadlineError
from ci_prof.exports import worker_tasks
from ci_prof.exports.environment import SideEnvironment

_POLL_S = 0.02
_MEANWHILE_S = 0.5


def can_fork(environment: SideEnvironment, checkout: Checkout) -> bool:
    """macOS's libraries do not survive a fork. Nor may a side bring libraries that are loaded before the fork."""
    root = str((checkout.head or checkout).root)
    at_start_up = (
        name for name in environment.variables if name.startswith(("LD_", "PYTHON")) and name != "PYTHONPATH"
    )
    places = (place for name in at_start_up for place in environment.variables[name].split(":"))
    return sys.platform == "linux" and not any(place.startswith((root, str(checkout.root), ".")) for place in places)


class ForkedJob(TypedDict):
    """`argv` would start the same worker afresh. `tracer` is the command that attaches to it and writes `trace`."""

    argv: list[str]
    cwd: str
    variables: dict[str, str]
    installed: list[str]
    tracer: list[str]
    trace: str
    warm_up: bool


class Servers(contextlib.ExitStack):
    """One for each interpreter, started when it is first needed."""

    def __init__(self) -> None:
        super().__init__()
        # After one lowering, more are likely, and a server that has warmed up saves each of them seconds.
        self.has_lowered = False
        self._started: dict[Path, process.Server] = {}
        self._lock = threading.Lock()

    def run(
        self,
        environment: SideEnvironment,
        folder: Path,
        job: ForkedJob,
        timeout_s: float,
        meanwhile: Callable[[], None],
    ) -> process.Finished:
        """As `process.run`, for the job of worker/server.py. `folder` is the job's own."""
        folder.mkdir()
        (folder / "job.json").write_text(json.dumps(job))
        server, deadline = self._server(environment), time.monotonic() + timeout_s
        server.send(json.dumps(str(folder)))
        try:
            woken = time.monotonic()
            while not (folder / "code").exists() and server.is_running():
                if time.monotonic() > deadline:
                    raise DeadlineError(
                        f"The export did not finish within {timeout_s:g} s.", _ended(folder, 0).evidence
                    )
                if time.monotonic() - woken > _MEANWHILE_S:
                    woken = time.monotonic()
                    meanwhile()
                cancellation.sleep(_POLL_S)
        finally:
            (folder / "job.json").unlink()
            if worker := files.read_or_empty(folder / "pid"):
                process.kill_group(int(worker))
        return _ended(folder, int(code)) if (code := files.read_or_empty(folder / "code")) else server.finish()

    def _server(self, environment: SideEnvironment) -> process.Server:
        with self._lock:
            server = self._started.get(environment.python)
            if not (server and server.is_running()):
                variables = {name: value for name, value in environment.variables.items() if name != "PYTHONPATH"}
                server = self.enter_context(process.Server(worker_tasks.argv(environment), Path("/"), variables))
                self._started[environment.python] = server
            return server


def _ended(folder: Path, code: int) -> process.Finished:
    return process.Finished(code, files.read_or_empty(folder / "stdout"), files.read_or_empty(folder / "stderr"))
