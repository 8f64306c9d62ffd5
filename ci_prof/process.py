"""The one place that starts subprocesses. Each has a deadline or an owner, and its children end with it."""

import contextlib
import os
import selectors
import shutil
import signal
import subprocess  # noqa: TID251
import tempfile
import threading
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Self

from ci_prof import cancellation
from ci_prof.errors import DeadlineError

MAX_OUTPUT_BYTES = 256 << 20
NOT_FOUND = 127
_WAKING_S = 0.5
_withheld: set[str] = set()
_shared: set[str] = set()


@dataclass(frozen=True)
class Finished:
    code: int
    stdout: str
    stderr: str

    @property
    def ok(self) -> bool:
        return self.code == 0

    @property
    def ending(self) -> str:
        """How the process ended, to follow its name in a sentence."""
        return describe_ending(self.code)

    @property
    def evidence(self) -> str:
        return tail(self.stderr.strip() or self.stdout)


def withhold(names: Iterable[str], *, shared: Iterable[str] = ()) -> None:
    """From now on children do not inherit these variables, except any that has been named as `shared`."""
    _withheld.update(names)
    _shared.update(shared)


def inherited() -> dict[str, str]:
    """The variables for a child. Only what reaches a device starts from all of this process's."""
    return {name: value for name, value in os.environ.items() if name not in _withheld or name in _shared}


def run(
    argv: Sequence[str | Path],
    *,
    timeout_s: float,
    cwd: Path | None = None,
    env: Mapping[str, str] | None = None,
    feed: str = "",
    meanwhile: Callable[[], None] | None = None,
) -> Finished:
    """Run to the end, or raise DeadlineError. A program that cannot start ends with 127, as in a shell.

    `meanwhile` is called every so often while it runs.
    """
    env = inherited() if env is None else env
    # Files rather than pipes: a grandchild that holds a pipe open would make the wait outlast the process.
    with tempfile.TemporaryFile() as stdin, tempfile.TemporaryFile() as stdout, tempfile.TemporaryFile() as stderr:
        stdin.write(feed.encode())
        stdin.seek(0)
        try:
            child = subprocess.Popen(
                argv, cwd=cwd, env=env, stdin=stdin, stdout=stdout, stderr=stderr, start_new_session=True
            )
        except OSError as error:
            return Finished(NOT_FOUND, "", f"{argv[0]}: {error.strerror}")
        overdue = threading.Event()

        def expire() -> None:
            overdue.set()
            kill_group(child.pid)

        # A timer, because Popen.wait(timeout) polls, and would wake beside the model that is being timed.
        timer = threading.Timer(timeout_s, expire)
        try:
            timer.start()
            _wait(child, meanwhile)
        finally:
            timer.cancel()
            kill_group(child.pid)
            child.wait()
        finished = Finished(child.returncode, _read_end(stdout), _read_end(stderr))
    if overdue.is_set():
        raise DeadlineError(f"{Path(argv[0]).name} did not finish within {timeout_s:g} s.", finished.evidence)
    return finished


class Server:
    """A process that takes requests, a line each, until the block ends. Whoever awaits an answer sets its deadline."""

    def __init__(self, argv: Sequence[str], cwd: Path, env: Mapping[str, str]) -> None:
        self._log = tempfile.TemporaryFile()  # noqa: SIM115 - closed on leaving the block
        streams = {"stdin": subprocess.PIPE, "stdout": self._log, "stderr": self._log}
        self._child = subprocess.Popen(argv, cwd=cwd, env=env, bufsize=0, start_new_session=True, **streams)  # type: ignore[call-overload]

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        with self._log, self._child:
            if self.is_running():
                kill_group(self._child.pid)

    def send(self, line: str) -> None:
        with contextlib.suppress(BrokenPipeError):
            self._child.stdin.write(f"{line}\n".encode())

    def is_running(self) -> bool:
        return self._child.poll() is None

    def finish(self) -> Finished:
        """For one that is no longer running."""
        return Finished(self._child.wait(), "", _read_end(self._log))


class Piped:
    """A process whose three streams are written and read without blocking. Its owner keeps the deadlines."""

    def __init__(self, argv: Sequence[str], env: Mapping[str, str]) -> None:
        pipe = subprocess.PIPE
        child = subprocess.Popen(argv, env=env, bufsize=0, stdin=pipe, stdout=pipe, stderr=pipe, start_new_session=True)
        assert child.stdin and child.stdout and child.stderr
        self._child, self._input, self._outputs = child, child.stdin, (child.stdout, child.stderr)
        for stream in (self._input, *self._outputs):
            os.set_blocking(stream.fileno(), False)

    def is_running(self) -> bool:
        return self._child.poll() is None

    def exchange(self, data: memoryview, wait_s: float) -> tuple[int, bytes, bytes]:
        """How much of `data` it took, and what it wrote. Raises EOFError once it has ended and all that is read."""
        if self._input.closed:
            raise EOFError
        has_ended, sent = not self.is_running(), 0
        with selectors.SelectSelector() as streams:
            for stream in self._outputs:
                streams.register(stream, selectors.EVENT_READ)
            if data:
                streams.register(self._input, selectors.EVENT_WRITE)
            streams.select(wait_s)
        with contextlib.suppress(BrokenPipeError):
            sent = (self._input.write(data) or 0) if data else 0
        out, err = (stream.read(1 << 20) or b"" for stream in self._outputs)
        if has_ended and not (out or err):
            raise EOFError
        return sent, out, err

    def close(self, grace_s: float) -> None:
        """It has that long to end by itself once its input has."""
        self._input.close()
        with contextlib.suppress(subprocess.TimeoutExpired):
            self._child.wait(grace_s)
        if self.is_running():
            kill_group(self._child.pid)
            self._child.wait()
        for stream in self._outputs:
            stream.close()


def shell_words(command: str) -> list[str]:
    """How a command of the user's is run."""
    return ["bash", "-e", "-o", "pipefail", "-c", command] if shutil.which("bash") else ["sh", "-e", "-c", command]


def _wait(child: subprocess.Popen[bytes], meanwhile: Callable[[], None] | None) -> None:
    """Only the main thread is interrupted by a signal, so any other looks for a cancellation."""
    wakes = meanwhile or threading.current_thread() is not threading.main_thread()
    while True:
        try:
            child.wait(_WAKING_S if wakes else None)
            return
        except subprocess.TimeoutExpired:
            cancellation.check()
            if meanwhile:
                meanwhile()


def describe_ending(code: int) -> str:
    if code >= 0:
        return f"exited with code {code}"
    try:
        return f"was killed by {signal.Signals(-code).name}"
    except ValueError:
        return f"was killed by signal {-code}"


def ending_from_shell(code: int) -> int:
    """A shell reports a signal as 128 more than its number, and `Finished` as the negated number."""
    return 128 - code if 128 < code < 128 + 32 else code


def tail(text: str, lines: int = 15) -> str:
    return "\n".join(line[:300] for line in text.strip().splitlines()[-lines:])


def kill_group(leader: int) -> None:
    # macOS answers PermissionError for a group that holds only zombies.
    with contextlib.suppress(ProcessLookupError, PermissionError):
        os.killpg(leader, signal.SIGKILL)


def _read_end(stream: IO[bytes]) -> str:
    stream.seek(max(0, stream.seek(0, os.SEEK_END) - MAX_OUTPUT_BYTES))
    return stream.read().decode(errors="replace")
