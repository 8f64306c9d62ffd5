"""One case's use of a leased device."""

import contextlib
import secrets
import shlex
import signal
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import Self

from ci_prof import cancellation, process
from ci_prof.errors import DeadlineError, DeviceError, DeviceLostError, RunnerError
from ci_prof.process import Finished
from ci_prof.records.devices import Conditions
from ci_prof.records.plan import TargetSpec
from ci_prof.records.results import Environment
from ci_prof.targets import linux, signals, tuning
from ci_prof.targets.remote.identity import Identity
from ci_prof.targets.remote.shell import SLOW_COMMAND_S, Shell, as_text
from ci_prof.targets.remote.store import Store

# adbd's children inherit its protection, so a runner that exhausts memory would take the apps down before itself.
_FIRST_TO_DIE = "echo 1000 2>/dev/null > /proc/$$/oom_score_adj"


@dataclass(frozen=True)
class RemoteSession(ABC):
    """`started` is in seconds on the device's clock."""

    shell: Shell
    environment: Environment
    notes: Sequence[str]
    folder: str
    store: Store
    started: str

    @classmethod
    @contextlib.contextmanager
    def opened(
        cls, shell: Shell, identity: Identity, spec: TargetSpec, notes: Sequence[str], undo: tuning.UndoList
    ) -> Iterator[Self]:
        """It first ends and removes whatever a job that was killed, or that lost the device, has left."""
        folder, files = f"{shell.root}/runs/{secrets.token_hex(6)}", Store(shell, spec.cache_bytes)
        sweep = f"{_end_command(shell)}; rm -rf {shlex.quote(shell.root)}/runs {files.quoted}/partial"
        try:
            made = shell.sh(f"{sweep}; mkdir -p {shlex.quote(folder)} && date +%s.%N")
            if not made.ok:
                files.check_space()
                message = f"Cannot write to {shell.root} on {shell.name}. Remove it, or mend its owner."
                raise DeviceError(message, made.evidence)
            # To the millisecond where `date` can, so that the log of the case before is not taken for this one's.
            seconds, _, fraction = made.stdout.strip().partition(".")
            started = f"{seconds}.{fraction[:3] if fraction.isdecimal() else '000'}"
            with tuning.applied(shell, undo, spec.tuning) as settings:
                environment = identity.environment.replace(tuning=settings)
                yield cls(shell, environment, (*identity.warnings, *notes), folder, files, started)
        finally:
            with cancellation.tidying(), contextlib.suppress(DeviceError):
                shell.sh(sweep)

    def stage(self, folder: Path, digests: Mapping[str, str]) -> PurePosixPath:
        # Relative, since a command may have 64 kB and a model hundreds of inputs.
        return PurePosixPath("../../store", self.store.stage(folder, digests))

    def run(self, argv: Sequence[str], timeout_s: float) -> Finished:
        """A program dies with its connection. Its limit on CPU time is for when nothing is left to end it."""
        limit = f"ulimit -t {min(10**9, round(timeout_s + 1) * max(1, self.environment.cores))}"
        start = f"cd {shlex.quote(self.folder)} && echo $$ > pid && {limit} && exec {shlex.join(argv)}"
        if not (ended := self.shell.execute(f"{_FIRST_TO_DIE}; {start}", timeout_s)):
            self.shell.sh(_end_command(self.shell))
            raise DeadlineError(f"A program on {self.shell.name} did not finish within {timeout_s:g} s.")
        finished = as_text(ended)
        ending = signals.as_on_this_host(process.ending_from_shell(finished.code), self.environment.platform)
        if ending == -signal.SIGHUP:
            raise DeviceLostError(f"{self.shell.name} hung up on the runner. Check its cable or network.")
        if not finished.ok:
            self.store.check_space()
        return Finished(ending, finished.stdout, finished.stderr)

    def take(self, name: str, destination: Path) -> None:
        """By the shell, whose exit code tells a missing file from a lost device, as adb's pull does not."""
        path = shlex.quote(f"{self.folder}/{name}")
        code, content, problem = self.shell.sh_bytes(f"cat {path} && rm {path}", SLOW_COMMAND_S)
        if code:
            self.store.check_space()
            raise RunnerError(
                f"The runner did not write {name} on {self.shell.name}.", problem.decode(errors="replace")
            )
        destination.write_bytes(content)

    def free_memory_bytes(self) -> int | None:
        return linux.available_bytes(self.shell.sh("cat /proc/meminfo").stdout)

    @abstractmethod
    def conditions(self) -> Conditions: ...

    def kernel_log(self) -> str:
        return ""

    def system_log(self) -> str:
        self.store.check_space()
        return ""


def _end_command(shell: Shell) -> str:
    """A process is ended only if it has the id that a run recorded, and still works in a run's folder.

    Its runners follow it.
    """
    runs = f"{shlex.quote(shell.root)}/runs"
    return (
        f'for file in {runs}/*/pid; do read pid < "$file" && '
        f"case $(readlink /proc/$pid/cwd) in {runs}/*) kill -9 $pid;; esac; done 2>/dev/null"
    )
