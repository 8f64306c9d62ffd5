"""One job at a time on each device, across all processes and users of a host. The system frees a killed holder's."""

import contextlib
import os
import time
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Protocol

import filelock

from ci_prof import cancellation, files, progress
from ci_prof.errors import DeviceBusyError
from ci_prof.targets import ledger

POLL_S = 0.1
_held_by_this_process: set[str] = set()


class Claim(Protocol):
    """A lease, wherever it is kept."""

    def take(self) -> bool: ...

    def release(self) -> None: ...

    @property
    def holder(self) -> str: ...

    @property
    def held_here(self) -> bool:
        """By another thread of this process, for a lease that `take` has just been refused."""


class Lease:
    def __init__(self, name: str) -> None:
        self._name = name
        self._holder, self._wanted = ledger.path(name, "holder"), ledger.path(name, "wanted")
        self._lock = filelock.FileLock(ledger.path(name, "lock"), mode=0o666)

    def take(self) -> bool:
        try:
            self._lock.acquire(timeout=0)
        except filelock.Timeout:
            _tell(self._wanted, "")
            return False
        _held_by_this_process.add(self._name)
        with contextlib.suppress(OSError):
            self._wanted.unlink()
        _tell(self._holder, this_job())
        return True

    def release(self) -> None:
        _held_by_this_process.discard(self._name)
        self._lock.release()
        # A job takes the device anew for each case, and would always be quicker than one that polls.
        if self._wanted.exists() and not cancellation.requested.is_set():
            time.sleep(3 * POLL_S)

    @property
    def holder(self) -> str:
        return files.read_or_empty(self._holder)[:200] or "another job"

    @property
    def held_here(self) -> bool:
        return self._name in _held_by_this_process


class Waiting:
    """The wait for a lease, which says so once and has a limit."""

    def __init__(self, limit_s: float) -> None:
        self._limit_s, self._since = limit_s, 0.0

    def wait(self, busy: Mapping[str, Claim]) -> None:
        if any(lease.held_here for lease in busy.values()):
            self._since = 0
        else:
            held = " and ".join(f"{name} (held by {lease.holder})" for name, lease in busy.items())
            if not self._since:
                self._since = time.monotonic()
                progress.step(f"Waiting up to {self._limit_s:g} s for {held}")
            waited_s = time.monotonic() - self._since
            progress.tick(f"{waited_s:.0f} s")
            if waited_s > self._limit_s:
                remedy = "End that job, add a device, or raise the target's `waits.lease`."
                raise DeviceBusyError(f"Gave up after {self._limit_s:g} s of waiting for {held}. {remedy}")
        cancellation.sleep(POLL_S)


@contextlib.contextmanager
def waited_for(name: str, limit_s: float) -> Iterator[None]:
    lease, waiting = Lease(name), Waiting(limit_s)
    while not lease.take():
        waiting.wait({name: lease})
    try:
        yield
    finally:
        lease.release()


def this_job(host: str = "") -> str:
    """How a waiting job is to name the holder."""
    run = os.environ.get("GITHUB_RUN_ID")
    whose = f"{f' on {host}' if host else ''}{f' of GitHub run {run}' if run else ''}"
    return f"process {os.getpid()}{whose}, since {time.strftime('%H:%M:%S')}"


def _tell(path: Path, text: str) -> None:
    """Only the lock decides. What other jobs are told of it may fail, in a folder where files are their owner's."""
    with contextlib.suppress(OSError):
        files.write_text(path, text)
        path.chmod(0o644)
