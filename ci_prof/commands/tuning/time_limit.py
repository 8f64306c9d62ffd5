"""Keeps a tuning within its time. Work that would overrun is ended as an interrupt ends it."""

import contextlib
import signal
import time
from collections.abc import Iterator
from dataclasses import dataclass, field
from types import FrameType


class OutOfTime(BaseException):
    """It passes every handler of errors, and every `finally` ends its processes and removes its unfinished files."""


@dataclass(frozen=True)
class TimeLimit:
    total_s: float
    started: float = field(default_factory=time.monotonic)

    @property
    def spent_s(self) -> float:
        return time.monotonic() - self.started

    @property
    def left_s(self) -> float:
        return self.total_s - self.spent_s


@contextlib.contextmanager
def within(seconds: float) -> Iterator[None]:
    """Only for the main thread."""

    def expire(_number: int, _frame: FrameType | None) -> None:
        raise OutOfTime

    if seconds <= 0:
        raise OutOfTime
    former = signal.signal(signal.SIGALRM, expire)
    try:
        signal.setitimer(signal.ITIMER_REAL, seconds)
        yield
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, former)
