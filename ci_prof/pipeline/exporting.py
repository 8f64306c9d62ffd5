"""The export stage: for each side of each planned case, a failure or all that has to come from its checkout."""

import contextlib
import functools
import sys
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from ci_prof import progress, temporary
from ci_prof.config.schema import Config
from ci_prof.errors import CiProfError
from ci_prof.exports import environment, forking, recalled, slots
from ci_prof.exports.exporter import Exporter, Workshop
from ci_prof.pipeline import building, credentials, parallel
from ci_prof.pipeline.base_audit import BaseAudit, ExportedSide
from ci_prof.pipeline.options import Options
from ci_prof.pipeline.projects import Project
from ci_prof.pipeline.side_runners import SideRunners
from ci_prof.records.artifacts import ARTIFACT_FILE, ModelArtifact, SideFiles, Sides
from ci_prof.records.base import Failure
from ci_prof.records.cases import Case, SideName
from ci_prof.records.plan import Plan, PlannedCase
from ci_prof.records.run_folder import RunFolder

_Wanted = tuple[PlannedCase, SideName]
_Outcomes = dict[tuple[str, SideName], ExportedSide]


def export(plan: Plan, head: Project, base: Project | None, options: Options, folder: RunFolder) -> None:
    """Writes the plan, the models and the list of sides."""
    plan, sides = export_models(plan, head, base, options, folder)
    plan.save(folder.plan_file)
    sides.save(folder.sides_file)


def export_models(
    plan: Plan, head: Project, base: Project | None, options: Options, folder: RunFolder
) -> tuple[Plan, Sides]:
    """Returns the plan too, since only the export tells that some models are new."""
    own: list[_Wanted] = [(p, side) for p in plan.cases for side in p.sides if side == "head" or p.pair]
    both = [planned for planned in plan.cases if len(planned.sides) == 2] if base else []
    of_base: list[_Wanted] = [(planned, "base") for planned in both]
    done = _export_sides([(head, own), (base, of_base)] if base else [(head, own)], options, folder, head.config)
    sides: dict[str, dict[SideName, SideFiles]] = defaultdict(dict)
    for planned, side in own:
        sides[planned.case.id][side] = done[planned.case.id, side].files
    added = set()
    if base:
        audit = BaseAudit(base, head)
        for case in (planned.case for planned in both if not done[planned.case.id, "head"].files.failure):
            if vetted := audit.vet(case, done[case.id, "base"], done[case.id, "head"]):
                sides[case.id]["base"] = vetted
            else:
                added.add(case.id)
    secrets = {*head.config.secrets, *(base.config.secrets if base else ())}
    for planned in plan.cases:
        for side, each in sides.get(planned.case.id, {}).items():
            if failure := each.failure:
                failure = credentials.unless_excused(failure, planned.case, base.config if base else None)
                failure = credentials.masked(failure, secrets)
            sides[planned.case.id][side] = each.replace(failure=failure, settings=planned.settings_digest)
    cases = tuple(p.replace(sides=("head",), added=True) if p.case.id in added else p for p in plan.cases)
    return plan.replace(cases=cases), Sides(cases=sides)


def _export_sides(
    wanted: Sequence[tuple[Project, Sequence[_Wanted]]], options: Options, folder: RunFolder, head: Config
) -> _Outcomes:
    """Several exports at once, head's first. All have ended when it returns, so none runs beside a measurement."""
    outcomes: _Outcomes = {}
    with contextlib.ExitStack() as held:
        workshop = Workshop(held.enter_context(forking.Servers()))
        sides = []
        for project, cases in (each for each in wanted if each[1]):
            scratch = held.enter_context(temporary.folder("side"))
            if isinstance(exporter := _exporter(project, scratch, workshop, options, folder, head), Failure):
                outcomes |= {
                    (planned.case.id, side): ExportedSide(SideFiles(failure=exporter)) for planned, side in cases
                }
            else:
                sides.append(_SideExport(project, exporter, cases))
        parallel.run([([task for side in sides for task in side.tasks()], slots.capacity)])
        workshop.servers.close()
        for side in sides:
            outcomes |= side.outcomes(SideRunners(side.project, head, side.exporter.environment, folder))
    return outcomes


def _exporter(
    project: Project, scratch: Path, workshop: Workshop, options: Options, folder: RunFolder, head: Config
) -> Exporter | Failure:
    if project.broken:
        return project.broken
    config, checkout = project.config, project.checkout
    python = environment.find_python(options.python or sys.executable)
    try:
        prepared = environment.prepare(checkout, python, config.setup, config.export_timeout, scratch)
    except CiProfError as error:
        return Failure.of(error)
    exporter = Exporter(checkout, config, prepared, folder.models, workshop, options.use_cache)
    return replace(exporter, head_config=head, title=str(project.revision.commit)[:7]) if checkout.head else exporter


@dataclass(frozen=True)
class _SideExport:
    project: Project
    exporter: Exporter
    wanted: Sequence[_Wanted]
    _exported: dict[tuple[str, ...], ExportedSide] = field(default_factory=dict)

    def tasks(self) -> list[parallel.Task]:
        """Cases that share an export, as a language model's two do, are one task."""
        kin: dict[object, dict[tuple[str, ...], Case]] = defaultdict(dict)
        for planned, side in self.wanted:
            case = planned.case_of(side)
            sizes = () if self.project.config.models[case.model].dims else tuple(case.shape.items())
            kin[case.model, case.precision, case.backend, sizes].setdefault(case.export_key, case)
        return [functools.partial(self._export, list(cases.values())) for cases in kin.values()]

    def outcomes(self, runners: SideRunners) -> _Outcomes:
        outcomes = {}
        for planned, side in self.wanted:
            outcome = self._exported[(case := planned.case_of(side)).export_key]
            if not outcome.files.failure:
                own = runners.for_case(case, planned.target)
                own = own.replace(model=outcome.files.model, backends=outcome.files.backends)
                outcome = replace(outcome, files=building.with_backends(own, case.runtime, runners.folder))
            outcomes[planned.case.id, side] = outcome
        return outcomes

    def _export(self, cases: Sequence[Case]) -> None:
        for case in cases:
            self._exported[case.export_key] = _export_case(self.exporter, case)


def _export_case(exporter: Exporter, case: Case) -> ExportedSide:
    try:
        exported = exporter.export(case)
    except recalled.NotCachedError:
        raise
    except CiProfError as error:
        return ExportedSide(SideFiles(failure=Failure.of(error)))
    artifact = ModelArtifact.load(exporter.models_folder / exported.name / ARTIFACT_FILE)
    for note in artifact.notes:
        progress.warn(f"{case.id}: {note}")
    return ExportedSide(
        SideFiles(model=exported.name, backends=artifact.facts.backends), exported.sources, exported.shared
    )
