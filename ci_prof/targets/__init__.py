"""Where models run. Measuring knows only the two protocols here."""

from collections.abc import Sequence
from contextlib import AbstractContextManager
from pathlib import Path, PurePosixPath
from typing import Protocol

from ci_prof.process import Finished
from ci_prof.records.results import Environment


class Session(Protocol):
    """The use of a target for one case, in a fresh working folder there."""

    def stage(self, folder: Path) -> PurePosixPath:
        """Make an artifact or a bundle readable on the target, and return its path there."""

    def run(self, argv: Sequence[str], timeout_s: float) -> Finished:
        """Run a program in the working folder. Raises DeadlineError, and leaves nothing running."""

    def take(self, name: str, destination: Path) -> None:
        """Move a file out of the working folder, so that it cannot be read twice."""

    def free_memory_bytes(self) -> int | None:
        """None when the target does not say."""


class Target(Protocol):
    def environment(self) -> Environment: ...

    def session(self) -> AbstractContextManager[Session]: ...
