"""The stored record: one small file for each case of each job, never changed once written."""

from datetime import UTC
from pathlib import Path

from ci_prof import files
from ci_prof.records.plan import Plan
from ci_prof.records.results import Baseline, CaseResult

# Enough jobs to know their spread, and few enough to follow a machine that ages.
WINDOW = 50


def from_result(plan: Plan, result: CaseResult | None) -> Baseline | None:
    """Head's measurement, or None if it has none."""
    if result is None or result.head is None or result.environment is None:
        return None
    if not (result.head.launches or result.head.instructions):
        return None
    launches = tuple(launch.replace(turns_ns=()) for launch in result.head.launches)
    return Baseline(
        case=result.case,
        revision=plan.head,
        measured_at=plan.created_at,
        environment=result.environment,
        result=result.head.replace(launches=launches),
    )


def save(store: Path, baseline: Baseline) -> Path:
    """The name follows from the content, so jobs never collide and one run saved twice counts once."""
    stamp = baseline.measured_at.astimezone(UTC).strftime("%Y%m%dT%H%M%S%fZ")
    commit = (baseline.revision.commit or "none")[:12]
    path = store / baseline.case.id / f"{stamp}-{commit}-{files.digest_value(baseline.model_dump_json())[:8]}.json"
    baseline.save(path)
    return path


def history(store: Path, case_id: str) -> tuple[Baseline, ...]:
    """The newest baselines of a case, oldest first."""
    paths = sorted(path for path in (store / case_id).glob("*.json") if not path.name.startswith("."))
    # By content, since a file that was copied under another name is still one job.
    distinct = {baseline.model_dump_json(): baseline for baseline in map(Baseline.load, paths[-WINDOW:])}
    return tuple(sorted(distinct.values(), key=lambda baseline: baseline.measured_at))


def case_ids(store: Path) -> list[str]:
    return sorted({path.parent.name for path in store.glob("*/*.json")})
