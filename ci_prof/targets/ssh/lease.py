"""A machine's lease and its list of settings to undo. Both are on the machine, since jobs come from many hosts.

They are the files that a `local` target uses there, so its jobs and those that come by ssh keep each other out.
"""

import contextlib
import json
import math
import shlex
import socket
import threading
import time

from ci_prof import cancellation
from ci_prof.errors import DeviceError, DeviceLostError, DeviceRefusedError
from ci_prof.targets import leases, ledger
from ci_prof.targets.local import NAME
from ci_prof.targets.ssh.connection import Connection

# Each try starts processes beside the model that the holder is timing.
_TRY_AGAIN_S = 0.5


class MachineLease:
    """One for each connection. It ends with that."""

    def __init__(self, connection: Connection) -> None:
        self.connection = connection
        self.holder = "another job"
        self.held_here = False
        self._refused_at = -math.inf
        self._lock = threading.Lock()

    def take(self) -> bool:
        with self._lock:
            if self.held_here or time.monotonic() - self._refused_at < _TRY_AGAIN_S:
                return False
            code, _, problem = self.connection.call("lock", ledger.file_name(NAME, "lock"))
            if code == 1:
                said = self.connection.sh(f"(umask 0; : >> {_path('wanted')}); cat {_path('holder')}").stdout
                self.holder, self._refused_at = said[:200] or "another job", time.monotonic()
                return False
            if code:
                remedy = f"It needs `flock` or Perl, and the mode 0777 on {ledger.DEFAULT_FOLDER}."
                message = f"Cannot take the lease of {self.connection.name}. {remedy}"
                raise DeviceRefusedError(message, problem.decode(errors="replace"))
            self.connection.sh(f"rm -f {_path('wanted')}; {_writing('holder', leases.this_job(socket.gethostname()))}")
            self.held_here = True
            return True

    def release(self) -> None:
        with cancellation.tidying(), contextlib.suppress(DeviceLostError):
            self.connection.call("unlock")
            # A job takes the machine anew for each case, and would always be quicker than one that polls.
            if not cancellation.requested.is_set() and self.connection.sh(f"test -e {_path('wanted')}").ok:
                time.sleep(2 * _TRY_AGAIN_S)
        self.held_here = False


class TunedThere:
    path = f"{ledger.DEFAULT_FOLDER}/{ledger.file_name(NAME, 'tuning')}"

    def __init__(self, connection: Connection) -> None:
        self._connection = connection

    def read(self) -> list[list[str]]:
        return ledger.parse(self._connection.sh(f"cat {_path('tuning')}").stdout)

    def write(self, entries: list[list[str]]) -> None:
        done = self._connection.sh(_writing("tuning", json.dumps(entries)) if entries else f"rm -f {_path('tuning')}")
        if not done.ok:
            message = f"Cannot change {self.path} on {self._connection.name}. Give its folder the mode 0777."
            raise DeviceError(message, done.evidence)


def _path(kind: str) -> str:
    return f'"$CI_PROF_DEVICES"/{ledger.file_name(NAME, kind)}'


def _writing(kind: str, text: str) -> str:
    """Under another name first, and never through a link that another user has put there."""
    path, partial = _path(kind), f"{_path(kind)}.$$"
    return f"umask 022; set -C; rm -f {partial}; printf %s {shlex.quote(text)} > {partial} && mv -f {partial} {path}"
