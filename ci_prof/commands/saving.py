"""Saving a run as baselines, and listing what is stored."""

from collections.abc import Sequence
from pathlib import Path

from pydantic import AwareDatetime

from ci_prof import baselines
from ci_prof.compare.verdict import metrics, outputs
from ci_prof.config import cases as config_cases
from ci_prof.errors import ExitCode
from ci_prof.pipeline import projects, selection
from ci_prof.records.base import Failure, Record
from ci_prof.records.plan import PlannedCase
from ci_prof.records.results import Baseline, CaseResult, Environment
from ci_prof.records.run_folder import RunFolder
from ci_prof.report import checks

_NOT_MEASURED = Failure(
    kind="no-result",
    message="That run did not measure it. Run `ci_prof baseline save` with no run folder.",
    exit_code=ExitCode.NOT_MEASURED,
)


class Newest(Record):
    """A case's newest baseline. `jobs` counts those that a comparison would read."""

    id: str
    latency_ms: float | None
    instructions: int | None
    size_bytes: int
    jobs: int
    measured_at: AwareDatetime
    commit: str | None
    environment: Environment


def store_of(config: Path | None) -> Path:
    return projects.open_head(config).baselines


def save(
    folder: RunFolder, store: Path, only: Sequence[str], target: str | None
) -> tuple[dict[str, Path], dict[str, Failure]]:
    """The file of each case that was saved, and the reason for each that was not."""
    found, unsaved = collect(folder, only, target)
    return {each.case.id: baselines.save(store, each) for each in found}, unsaved


def collect(folder: RunFolder, only: Sequence[str], target: str | None) -> tuple[list[Baseline], dict[str, Failure]]:
    """The baselines that a run gives, and the reason for each case that gives none."""
    plan = folder.plan()
    found, unsaved = [], {}
    chosen = (planned for planned in selection.select(plan, only, target) if not planned.measuring.logs_kernels)
    for planned, result in (one for each in chosen for one in _unpaired(each, folder.result(each.case.id))):
        baseline = baselines.from_result(plan, result)
        found_wrong = outputs.judge(None, baseline.result, None, planned.gates, paired=False) if baseline else []
        if wrong := next((checks.of_outputs(check).whole for check in found_wrong if check.outcome == "wrong"), None):
            message = f"Its {wrong}, and a baseline would hide that from now on. Fix the model, or `gates.outputs`."
            unsaved[planned.case.id] = Failure(kind="wrong-outputs", message=message, exit_code=ExitCode.GATE_FAILED)
        elif baseline:
            found.append(baseline)
        elif result and result.skip:
            message = f"It was skipped: {result.skip.reason}."
            unsaved[planned.case.id] = _NOT_MEASURED.replace(kind=result.skip.state, message=message)
        elif "head" in planned.sides:
            unsaved[planned.case.id] = (result.head_failure if result else None) or _NOT_MEASURED
    return found, unsaved


def _unpaired(planned: PlannedCase, result: CaseResult | None) -> list[tuple[PlannedCase, CaseResult | None]]:
    """Each side of a pair is a case of its own."""
    if not planned.pair:
        return [(planned, result)]
    found = []
    for side in planned.sides:
        case = config_cases.with_id(planned.case_of(side))
        own = result and result.replace(case=case, head=getattr(result, side))
        found.append((planned.replace(case=case), own))
    return found


def newest(store: Path, only: Sequence[str]) -> list[Newest]:
    histories = [history for case_id in baselines.case_ids(store) if (history := baselines.history(store, case_id))]
    chosen = config_cases.select([history[-1].case for history in histories], only) if histories else []
    return [
        Newest(
            id=last.case.id,
            latency_ms=metrics.typical("latency", last.result.launches) / 1e6 if last.result.launches else None,
            instructions=last.result.instructions,
            size_bytes=last.result.model.size_bytes,
            jobs=len(earlier) + 1,
            measured_at=last.measured_at,
            commit=last.revision.commit,
            environment=last.environment,
        )
        for *earlier, last in histories
        if last.case in chosen
    ]
