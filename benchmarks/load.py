"""A bursty, memory-heavy load on every core, like other jobs on a shared CI host."""

import contextlib
import multiprocessing
import os
import random
import time
from collections.abc import Iterator

import numpy as np

BURST_S = (0.02, 0.3)
BUFFER_BYTES = 64 << 20


@contextlib.contextmanager
def bursty_load() -> Iterator[None]:
    context = multiprocessing.get_context("spawn")
    workers = [
        context.Process(target=_churn, args=(core, os.getpid()), daemon=True) for core in os.sched_getaffinity(0)
    ]
    for worker in workers:
        worker.start()
    try:
        time.sleep(1)
        yield
    finally:
        for worker in workers:
            worker.kill()
            worker.join()


def _churn(core: int, parent: int) -> None:
    """Busy about half of the time, in spells of random length."""
    os.sched_setaffinity(0, {core})
    # A session of its own, as another job has, so that the scheduler gives it an equal share.
    os.setsid()
    source, destination = np.ones(BUFFER_BYTES, np.uint8), np.ones(BUFFER_BYTES, np.uint8)
    while os.getppid() == parent:
        until = time.monotonic() + random.uniform(*BURST_S)
        while time.monotonic() < until:
            np.add(source, 1, out=destination)
        time.sleep(random.uniform(*BURST_S))
