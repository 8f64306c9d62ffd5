"""Standard error: progress, and the one handler for errors and interrupts."""

import contextlib
import io
import json
import logging
import os
import signal
import sys
import time
from collections.abc import Iterator
from types import FrameType
from typing import TYPE_CHECKING, NoReturn

from ci_prof import progress
from ci_prof.errors import CiProfError, ExitCode

if TYPE_CHECKING:
    from rich.status import Status

# In a log, work that is still advancing says so this often.
LOG_TICK_S = 15
_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


class Interrupted(BaseException):
    """Raised by a signal, so that every `finally` on the way out ends its processes and removes its files."""


class _Progress(logging.Handler):
    """A line for each step. On a terminal, the current one has a spinner."""

    def __init__(self) -> None:
        super().__init__()
        self.step = ""
        self.last_line_at = 0.0
        self.status: Status | None = None

    def emit(self, record: logging.LogRecord) -> None:
        text = _printable(record.getMessage())
        if record.levelno == logging.DEBUG:
            self._tick(f"{_printable(getattr(record, 'step', '')) or self.step}: {text}")
            return
        self.pause()
        self._line(text if record.levelno == logging.INFO else f"Warning: {text}")
        if record.levelno == logging.INFO:
            self.step = text
            self._spin("working")

    def pause(self) -> None:
        if self.status:
            self.status.stop()
            self.status = None

    def _tick(self, text: str) -> None:
        if self.status:
            self._spin(text.removeprefix(f"{self.step}: "))
        elif time.monotonic() - self.last_line_at > LOG_TICK_S:
            self._line(text)

    def _line(self, text: str) -> None:
        print(text, file=sys.stderr, flush=True)
        self.last_line_at = time.monotonic()

    def _spin(self, text: str) -> None:
        if self.status:
            self.status.update(text)
        elif sys.stderr.isatty() and not os.environ.get("CI"):
            from rich.console import Console

            # Rarely redrawn, since it shares the processor with the model that is being timed.
            self.status = Console(stderr=True).status(text, refresh_per_second=2, speed=0.3)
            self.status.start()


_progress = _Progress()


def end_progress() -> None:
    """Call before printing a result."""
    _progress.pause()


def print_json(document: object) -> None:
    end_progress()
    print(json.dumps(document, indent=1))


@contextlib.contextmanager
def handled() -> Iterator[None]:
    # A log whose encoding lacks a character still gets the rest of the report.
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    progress.logger.addHandler(_progress)
    progress.logger.setLevel(logging.DEBUG)
    progress.logger.propagate = False
    for number in _SIGNALS:
        # nohup asks for SIGHUP to be ignored.
        if number != signal.SIGHUP or signal.getsignal(number) != signal.SIG_IGN:
            signal.signal(number, _interrupt)
    try:
        yield
    except Interrupted as interrupt:
        _fail(
            "Interrupted. Nothing is left running, and no unfinished result was kept.",
            "",
            "interrupted",
            128 + interrupt.args[0],
        )
    except CiProfError as error:
        _fail(error.message, error.evidence, error.kind, error.exit_code)
    except OSError as error:
        subject = f"{error.filename}: " if error.filename else ""
        message = f"{subject}{error.strerror or error}. Check the path, its permissions and the free space."
        _fail(message, "", "system", ExitCode.NOT_MEASURED)
    except Exception as error:
        if os.environ.get("CI_PROF_DEBUG"):
            raise
        # Python's own exit code would be 1, which means that a gate failed.
        message = f"This is a bug in ci_prof ({error!r}). Please report it, from a run with CI_PROF_DEBUG=1."
        _fail(message, "", "internal", ExitCode.NOT_MEASURED)
    finally:
        end_progress()


def _interrupt(number: int, _frame: FrameType | None) -> None:
    # A second signal must not cut the clean-up short. Not SIG_IGN, which child processes would inherit.
    for each in _SIGNALS:
        signal.signal(each, lambda *_: None)
    raise Interrupted(number)


def _fail(message: str, evidence: str, kind: str, exit_code: int) -> NoReturn:
    end_progress()
    lines = [f"Error: {line}" for line in message.splitlines()] + [f"  | {line}" for line in evidence.splitlines()]
    print("\n".join(map(_printable, lines)), file=sys.stderr)
    if "--json" in sys.argv[1:]:
        print_json({"error": {"kind": kind, "message": message, "evidence": evidence, "exit_code": exit_code}})
    sys.exit(exit_code)


def _printable(text: str) -> str:
    return "".join(character if character.isprintable() else " " for character in text)
