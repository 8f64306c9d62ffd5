"""The run stage: a result for each planned case. One case's failure never stops the others."""

import functools
import random
from collections.abc import Mapping, Sequence
from pathlib import Path

from ci_prof import files, progress
from ci_prof.compare import paired
from ci_prof.errors import CiProfError, InputError
from ci_prof.measure import case as measure_case
from ci_prof.measure.probe import SideFolders
from ci_prof.measure.timing import Referee
from ci_prof.records.artifacts import SideFiles
from ci_prof.records.base import Failure
from ci_prof.records.cases import SideName
from ci_prof.records.plan import Plan, PlannedCase
from ci_prof.records.results import CaseResult, Environment, same_work
from ci_prof.records.run_folder import RESULT_FILE, RunFolder
from ci_prof.targets import Target
from ci_prof.targets.local import LocalTarget

_TARGETS: dict[str, type[LocalTarget]] = {"local": LocalTarget}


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
    target: Target = _TARGETS[planned.target.kind]()
    environment = target.environment()
    opened = {name: _open(sides.get(name), folder, environment) for name in planned.sides}
    head, base = opened["head"], opened.get("base")
    if isinstance(head, Failure):
        return CaseResult(case=planned.case, head_failure=head)
    if plan.skip_identical and isinstance(base, SideFolders) and same_work(base.unmeasured(), head.unmeasured()):
        return CaseResult(case=planned.case, environment=environment, base=base.unmeasured(), head=head.unmeasured())

    progress.step(f"Measuring {planned.case.id}{count}")
    referee = Referee(
        is_clear=functools.partial(paired.is_clear, gates=planned.gates, design=planned.design),
        has_moved=functools.partial(paired.has_moved, gates=planned.gates, design=planned.design),
    )
    working = {name: side for name, side in opened.items() if isinstance(side, SideFolders)}
    with target.session() as session:
        # Unseeded: the order must be new in every run, or one unlucky order would repeat its bias.
        result = measure_case.measure(measure_case.Job(planned, session, traces, referee, random.Random()), working)
    base_failure = base if isinstance(base, Failure) else result.base_failure
    return result.replace(environment=environment, base_failure=base_failure)


def _open(side: SideFiles | None, folder: RunFolder, environment: Environment) -> SideFolders | Failure:
    if side and side.failure:
        return side.failure
    try:
        if side is None or side.model is None:
            raise InputError(f"{folder.path} has no model for this case. Run `ci_prof export` again.")
        if side.runner is None:
            raise InputError(f"{folder.path} has no runner for this case. Run `ci_prof build {folder.path}` first.")
        return SideFolders.open(folder.models / side.model, folder.runners / side.runner, environment)
    except CiProfError as error:
        return Failure.of(error)
