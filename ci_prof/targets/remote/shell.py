"""The little that a kind of remote target has to provide: commands and pushes on one device."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from pathlib import Path

from ci_prof import cancellation
from ci_prof.errors import DeviceLostError
from ci_prof.process import Finished
from ci_prof.targets import linux

# A cancelled GitHub job has 7.5 s before it is killed, and tidying takes a few commands.
HURRIED_S = 1.5
SLOW_COMMAND_S = 600

# An exit code as a shell gives it, standard output and standard error.
Ended = tuple[int, bytes, bytes]


class Shell(ABC):
    """Each call has a deadline, and notices a device that hangs or a job that is cancelled."""

    # The folder that holds all of ci_prof's files there.
    root: str
    root_commands: Sequence[str]
    # Given files, they print a line for each: its size or its SHA-256, and its name.
    size_command, digest_command = "stat -c '%s %n'", "sha256sum"

    def __init__(self, name: str, answer_s: float) -> None:
        self.name = name
        self._answer_s = answer_s
        self._lost = False

    @abstractmethod
    def execute(self, command: str, timeout_s: float | None) -> Ended | None:
        """None past the deadline. Without `timeout_s`, the command is one that a working device ends at once."""

    @abstractmethod
    def push(self, source: Path, destination: str) -> None:
        """It makes the folders, and the file may be executed. Any failure is a DeviceLostError."""

    def idle(self) -> "Shell":
        """One that takes a command now, even if another thread is running a program."""
        return self

    def sh(self, command: str, timeout_s: float | None = None) -> Finished:
        return as_text(self.sh_bytes(command, timeout_s))

    def sh_bytes(self, command: str, timeout_s: float | None = None) -> Ended:
        """For ci_prof's own commands, whose lateness is the device's fault."""
        if ended := self.execute(command, timeout_s):
            return ended
        self._lost = True
        raise no_answer(self.name, timeout_s or self._patience_s)

    def read(self, patterns: Iterable[str]) -> dict[str, str]:
        return linux.parse_files(self.sh(linux.read_command(patterns)).stdout)

    @property
    def _patience_s(self) -> float:
        hurried = cancellation.is_tidying() and (self._lost or cancellation.requested.is_set())
        return min(self._answer_s, HURRIED_S) if hurried else self._answer_s


def as_text(ended: Ended) -> Finished:
    code, out, err = ended
    return Finished(code, out.decode(errors="replace"), err.decode(errors="replace"))


def no_answer(subject: str, timeout_s: float) -> DeviceLostError:
    remedy = "It hangs; restart it, or raise the target's `waits.answer`."
    return DeviceLostError(f"{subject} gave no answer in {timeout_s:g} s. {remedy}")
