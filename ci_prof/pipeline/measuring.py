"""The run stage: a result for each planned case. One case's failure never stops the others."""

import functools
import random
from collections.abc import Mapping, Sequence
from pathlib import Path

from ci_prof import files, progress
from ci_prof.compare import paired
from ci_prof.errors import CiProfError, InputError
from ci_prof.measure import case as measure_case
from ci_prof.measure import levels
from ci_prof.measure.side import SideFolders
from ci_prof.measure.timing import Referee
from ci_prof.pipeline import targets
from ci_prof.records.artifacts import SideFiles
from ci_prof.records.base import Failure
from ci_prof.records.cases import SideName
from ci_prof.records.plan import Plan, PlannedCase
from ci_prof.records.results import CaseResult, Environment, Skip, same_work
from ci_prof.records.run_folder import RESULT_FILE, RunFolder


def measure(plan: Plan, cases: Sequence[PlannedCase], folder: RunFolder) -> None:
    sides = folder.sides().cases
    # They describe results that are about to be replaced.
    folder.comparison_file.unlink(missing_ok=True)
    folder.report_file.unlink(missing_ok=True)
    to_measure = [planned for planned in cases if "head" in planned.sides]
    for number, planned in enumerate(to_measure, 1):
        own = sides.get(planned.case.id, {})
        count = f" ({number} of {len(to_measure)})" if len(to_measure) > 1 else ""
        with files.building(folder.cases / planned.case.id) as partial:
            try:
                result = _measure(plan, planned, own, folder, partial, count)
            except CiProfError as error:
                result = CaseResult(case=planned.case, head_failure=Failure.of(error))
            notes = (*(note for side in own.values() for note in side.notes), *result.notes)
            result.replace(notes=notes).save(partial / RESULT_FILE)


def _measure(
    plan: Plan, planned: PlannedCase, sides: Mapping[SideName, SideFiles], folder: RunFolder, traces: Path, count: str
) -> CaseResult:
    target = targets.connect(planned.target)
    environment = target.environment()
    opened = {name: _open(sides.get(name), planned, folder, environment) for name in planned.sides}
    head, base = opened["head"], opened.get("base")
    if isinstance(head, Failure):
        return CaseResult(case=planned.case, head_failure=head)
    if skip := _skip(planned, environment, head) or (
        isinstance(base, SideFolders) and _skip(planned, environment, base)
    ):
        return CaseResult(case=planned.case, environment=environment, skip=skip)
    if plan.skip_identical and isinstance(base, SideFolders) and same_work(base.unmeasured(), head.unmeasured()):
        if not (head.observable and planned.gates.need_observation):
            return CaseResult(
                case=planned.case, environment=environment, base=base.unmeasured(), head=head.unmeasured()
            )
        planned = planned.replace(measuring=planned.measuring.replace(timed=False))

    progress.step(f"{'Measuring' if planned.measuring.timed else 'Observing'} {planned.case.id}{count}")
    referee = Referee(
        is_clear=functools.partial(paired.is_clear, gates=planned.gates, design=planned.design),
        has_moved=functools.partial(paired.has_moved, gates=planned.gates, design=planned.design),
    )
    working = {name: side for name, side in opened.items() if isinstance(side, SideFolders)}
    with target.session() as session:
        # Unseeded: the order must be new in every run, or one unlucky order would repeat its bias.
        job = measure_case.Job(planned, environment, session, traces, referee, random.Random())
        result = measure_case.measure(job, working)
    base_failure = base if isinstance(base, Failure) else result.base_failure
    return result.replace(environment=environment, base_failure=base_failure)


def _skip(planned: PlannedCase, environment: Environment, head: SideFolders) -> Skip | None:
    if reason := levels.why_unavailable(planned.case.isa, environment, head.bundle.facts):
        return Skip(state="isa-unavailable", reason=reason)
    if not (planned.measuring.timed or head.observable):
        reason = f"its kernels are unproven, since they cannot be observed on {environment.platform}; use --target qemu"
        return Skip(state="unproven", reason=reason)
    return None


def _open(
    side: SideFiles | None, planned: PlannedCase, folder: RunFolder, environment: Environment
) -> SideFolders | Failure:
    if side and side.failure:
        return side.failure
    try:
        if side is None or side.model is None:
            raise InputError(f"{folder.path} has no model for this case. Run `ci_prof export` again.")
        if side.runner is None:
            raise InputError(f"{folder.path} has no runner for this case. Run `ci_prof build {folder.path}` first.")
        opened = SideFolders.open(folder.models / side.model, folder.runners / side.runner, environment)
        levels.check_built_for(planned.case.isa, opened.bundle.facts)
        return opened
    except CiProfError as error:
        return Failure.of(error)
