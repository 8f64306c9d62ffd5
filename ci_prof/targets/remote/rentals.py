"""A target's `acquire` and `release`. What is acquired stays until the outermost `kept` block ends."""

import contextlib
import os
import threading
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

from ci_prof import cancellation, files, process, progress, temporary
from ci_prof.errors import NotAcquiredError
from ci_prof.records.devices import Rental
from ci_prof.targets.remote import target_secrets

_KEEPER = Path(__file__).with_name("keeper.sh")
_POLL_S = 0.05
# keeper.sh first gives an `acquire` that is still running a second to end.
_BEFORE_RELEASE_S = 2
# GitHub's runner ends each process that has this variable when a job ends, and `release` may still be running.
_TRACKED = "RUNNER_TRACKING_ID"


@dataclass(frozen=True)
class Acquired:
    """`address` is the last line that `acquire` printed, if it printed any."""

    address: str
    known_hosts_file: str | None


@dataclass
class _Held:
    """A failure is kept too, so that each of the remaining cases does not rent a device."""

    lock: threading.Lock = field(default_factory=threading.Lock)
    ending: contextlib.ExitStack = field(default_factory=contextlib.ExitStack)
    outcome: Acquired | NotAcquiredError | None = None


@dataclass(eq=False)
class _Block:
    unreleased: dict[Rental, str]


_lock = threading.Lock()
_blocks: list[_Block] = []
_held: dict[Rental, _Held] = {}


@contextlib.contextmanager
def kept() -> Iterator[dict[Rental, str]]:
    """Once the outermost block has ended, what it was given holds the problem of each `release` that failed."""
    unreleased: dict[Rental, str] = {}
    with _lock:
        _blocks.append(block := _Block(unreleased))
    try:
        yield unreleased
    finally:
        with contextlib.ExitStack() as endings, _lock:
            is_outermost = _blocks[0] is block
            _blocks.remove(block)
            while is_outermost and _held:
                endings.push(_held.popitem()[1].ending)


def acquire(rental: Rental, timeout_s: float) -> Acquired:
    """Within a `kept` block."""
    with _lock:
        held, outermost = _held.setdefault(rental, _Held()), _blocks[0]
    with held.lock:
        if held.outcome is None:
            try:
                held.outcome = held.ending.enter_context(_rented(rental, timeout_s, outermost.unreleased))
            except NotAcquiredError as error:
                held.outcome = error
    if isinstance(held.outcome, NotAcquiredError):
        raise held.outcome
    return held.outcome


@contextlib.contextmanager
def _rented(rental: Rental, timeout_s: float, unreleased: dict[Rental, str]) -> Iterator[Acquired]:
    """A process of its own runs both commands, so that `release` runs even if this one is killed."""
    _check_files(rental)
    progress.step("Running the target's `acquire`")
    with temporary.folder("rental") as folder:
        (state := folder / "state").mkdir()
        variables = {name: value for name, value in os.environ.items() if name != _TRACKED}
        variables |= {name: secret for name in rental.needs if (secret := target_secrets.value(name))}
        *shell, _ = process.shell_words("")
        argv = ["sh", str(_KEEPER), str(folder), rental.acquire, rental.release or ":", *shell]
        with process.Server(argv, Path(rental.folder), variables | {"CI_PROF_STATE": str(state)}) as keeper:
            try:
                if problem := _problem_of("acquire", folder, timeout_s, keeper.is_running):
                    empty = [
                        f"{name}, which it needs, is empty here." for name in rental.needs if not variables.get(name)
                    ]
                    raise NotAcquiredError(" ".join([problem, "The log has its output.", *empty]))
                lines = files.read_or_empty(folder / "printed").strip().splitlines()
                known_hosts = state / "known_hosts"
                yield Acquired(lines[-1].strip() if lines else "", str(known_hosts) if known_hosts.exists() else None)
            finally:
                with cancellation.tidying():
                    keeper.send("release")
                    if rental.release:
                        progress.step("Running the target's `release`")
                    if problem := _problem_of("release", folder, timeout_s, keeper.is_running):
                        unreleased[rental] = f"{problem} The device may still be rented: end that by hand."
                        progress.warn(unreleased[rental])


def _check_files(rental: Rental) -> None:
    if rental.removed:
        raise NotAcquiredError(
            f"Nothing was rented, since this change removes {', '.join(rental.removed)}, which the target's `acquire` "
            "or `release` still names. The base's commands apply until it is merged, so remove that in a later change."
        )
    if not Path(rental.folder).is_dir():
        raise NotAcquiredError(
            f"`acquire` runs in the config's folder, {rental.folder}, which is not here. "
            "Start ci_prof in the folder where the run was exported."
        )


def _problem_of(command: str, folder: Path, timeout_s: float, is_running: Callable[[], bool]) -> str | None:
    """It waits for the command. Its output goes to the log alone, where GitHub masks secrets."""
    deadline = time.monotonic() + timeout_s + (_BEFORE_RELEASE_S if command == "release" else 0)
    status = folder / f"{command}.status"
    while is_running() and not files.read_or_empty(status) and time.monotonic() < deadline:
        cancellation.sleep(_POLL_S)
    code = files.read_or_empty(status).strip()
    if code == "0":
        return None
    for line in process.tail(files.read_or_empty(folder / f"{command}.log")).splitlines():
        progress.warn(line)
    how = process.describe_ending(int(code)) if code else f"did not end within {timeout_s:g} s (`waits.acquire`)"
    return f"The target's `{command}` {how}."
