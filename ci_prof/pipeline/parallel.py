"""Works through several queues at once, each with its own number of threads."""

import queue
import threading
import time
from collections.abc import Callable, Sequence

from ci_prof import cancellation

# A cancelled GitHub job is sent SIGTERM 7.5 s after SIGINT.
TIDYING_S = 6

Task = Callable[[], None]


def run(lines: Sequence[tuple[Sequence[Task], Callable[[], int]]]) -> None:
    """Each line is its tasks, and how to learn how many may run at once. An interrupt cancels them all."""
    threads: list[threading.Thread] = []
    errors: list[BaseException] = []

    def start(work: Task) -> None:
        def guarded() -> None:
            try:
                work()
            except cancellation.Cancelled:
                pass
            except BaseException as error:  # noqa: BLE001 - raised again in the main thread
                errors.append(error)
                cancellation.requested.set()

        # A daemon, so that a thread that a hung phone still holds cannot keep a cancelled job alive.
        thread = threading.Thread(target=guarded, daemon=True)
        thread.start()
        threads.append(thread)

    def start_line(tasks: Sequence[Task], capacity: Callable[[], int]) -> None:
        waiting: queue.SimpleQueue[Task | None] = queue.SimpleQueue()

        def drain() -> None:
            while task := waiting.get():
                cancellation.check()
                task()

        def lead() -> None:
            workers = min(len(tasks), capacity())
            for task in (*tasks, *[None] * workers):
                waiting.put(task)
            for _ in range(workers - 1):
                start(drain)
            drain()

        start(lead)

    try:
        for line in lines:
            start_line(*line)
        _wait(threads, lambda: not errors)
    finally:
        cancellation.requested.set()
        deadline = time.monotonic() + TIDYING_S
        if _wait(threads, lambda: time.monotonic() < deadline):
            cancellation.requested.clear()
    if errors:
        raise errors[0]


def _wait(threads: Sequence[threading.Thread], go_on: Callable[[], bool]) -> bool:
    """Whether they have all ended. It polls, since a join that is interrupted can leave a thread marked as ended."""
    while any(thread.is_alive() for thread in threads):
        if not go_on():
            return False
        time.sleep(0.02)
    return True
