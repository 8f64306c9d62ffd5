"""The stored record: one small file for each case of each job, never changed once written."""

from datetime import UTC, datetime
from pathlib import Path

from ci_prof import files
from ci_prof.records.plan import Plan
from ci_prof.records.results import Baseline, CaseResult, Environment, OperatorTime

# Enough jobs to know their spread, and few enough to follow a machine that ages.
WINDOW = 50
COMMIT_CHARS = 12
# That of a baseline which holds a placement and no times, so that it compares on any machine.
NO_DEVICE = Environment(device="none (placement only)", cores=0, os="none", platform="any")


def from_result(plan: Plan, result: CaseResult | None) -> Baseline | None:
    """Head's measurement, or None if it has none."""
    if result is None or result.head is None:
        return None
    model, environment = result.head.model, result.environment
    if model.placement:
        model = model.replace(placement=model.placement.replace(inside=()))
    if result.untimed and model.placement:
        environment = NO_DEVICE
    elif environment is None or not result.head.has_figures:
        return None
    launches = tuple(launch.replace(turns_ns=()) for launch in result.head.launches)
    # Stored operators name no cause, so each kind's total is enough, and a deep model's baseline stays small.
    kinds: dict[str, OperatorTime] = {}
    for each in result.head.operators:
        so_far = kinds.get(each.name) or each.replace(calls=0, launches_ns=(0,) * len(each.launches_ns))
        times = tuple(map(sum, zip(so_far.launches_ns, each.launches_ns, strict=True)))
        kinds[each.name] = so_far.replace(
            calls=so_far.calls + each.calls, launches_ns=times, instruction=None, source=None
        )
    return Baseline(
        case=result.case,
        revision=plan.head,
        measured_at=plan.created_at,
        environment=environment,
        result=result.head.replace(model=model, launches=launches, operators=tuple(kinds.values())),
    )


def file_name(measured_at: datetime, commit: str | None, content: str) -> str:
    """The name follows from the content, so jobs never collide and one run saved twice counts once."""
    stamp = measured_at.astimezone(UTC).strftime("%Y%m%dT%H%M%S%fZ")
    return f"{stamp}-{(commit or 'none')[:COMMIT_CHARS]}-{files.digest_value(content)[:8]}.json"


def commit_in(name: str) -> str:
    """The start of the commit that a file's name says was measured."""
    return name.split("-")[1]


def save(store: Path, baseline: Baseline) -> Path:
    path = (
        store / baseline.case.id / file_name(baseline.measured_at, baseline.revision.commit, baseline.model_dump_json())
    )
    baseline.save(path)
    return path


def history(store: Path, case_id: str, most: int | None = WINDOW) -> tuple[Baseline, ...]:
    """The newest baselines of a case in a folder, oldest first."""
    paths = sorted(path for path in (store / case_id).glob("*.json") if not path.name.startswith("."))
    # By content, since a file that was copied under another name is still one job.
    distinct = {each.model_dump_json(): each for each in map(Baseline.load, paths[-most:] if most else paths)}
    return tuple(sorted(distinct.values(), key=lambda baseline: baseline.measured_at))


def case_ids(store: Path) -> list[str]:
    return sorted({path.parent.name for path in store.glob("*/*.json")})
