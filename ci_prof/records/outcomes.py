"""What became of a case. Each outcome carries the facts of its files, since the gates on those need no device."""

from dataclasses import dataclass

from ci_prof.errors import ExitCode
from ci_prof.records.base import Failure
from ci_prof.records.placement import Untimed
from ci_prof.records.plan import PlannedCase
from ci_prof.records.results import CaseResult, SideResult, Skip, same_work

_NO_RESULT = Failure(
    kind="no-result",
    message="This case was planned, and has no measurement. Its job was cancelled, never ran, or left it out; run it.",
    exit_code=ExitCode.NOT_MEASURED,
)


@dataclass(frozen=True)
class Measured:
    """Head ran. `base` is None unless it ran too."""

    base: SideResult | None
    head: SideResult


@dataclass(frozen=True)
class Identical:
    """The sides have the same files and settings. Head may have been observed, or timed for the history."""

    head: SideResult


@dataclass(frozen=True)
class Placed:
    """A delegate's placement is known, and no time."""

    head: SideResult
    untimed: Untimed


@dataclass(frozen=True)
class Skipped:
    """A side is None if it has no files."""

    base: SideResult | None
    head: SideResult | None
    skip: Skip


@dataclass(frozen=True)
class Failed:
    """A side is None if it has no files."""

    base: SideResult | None
    head: SideResult | None
    failure: Failure


Outcome = Measured | Identical | Placed | Skipped | Failed


def outcome_of(planned: PlannedCase, result: CaseResult) -> Outcome:
    """The one reading of a stored result's optional fields. A failure stands, however alike the sides are."""
    base, head = result.base, result.head
    if result.skip:
        return Skipped(base, head, result.skip)
    if result.head_failure or head is None:
        return Failed(base, head, result.head_failure or _NO_RESULT)
    if result.untimed:
        return Placed(head, result.untimed)
    base_ran = base is not None and _ran(planned, base)
    if _ran(planned, head) and (base is None or base_ran):
        return Measured(base, head)
    if base and same_work(base, head) and planned.runs_alike:
        return Identical(head)
    return Failed(base, head, _NO_RESULT)


def _ran(planned: PlannedCase, side: SideResult) -> bool:
    return bool(side.launches if planned.measuring.timed else side.observation or side.registered)
