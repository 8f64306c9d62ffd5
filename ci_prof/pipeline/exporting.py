"""The export stage: for each side of each planned case, a failure or all that has to come from its checkout."""

import functools
import sys
import tempfile
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from ci_prof import progress
from ci_prof.config.schema import Config
from ci_prof.errors import CiProfError
from ci_prof.models import environment
from ci_prof.models.export import Exporter
from ci_prof.pipeline import building
from ci_prof.pipeline.base_audit import BaseAudit, Outcome
from ci_prof.pipeline.options import Options
from ci_prof.pipeline.projects import Project
from ci_prof.records.artifacts import ARTIFACT_FILE, ModelArtifact, SideFiles, Sides
from ci_prof.records.base import Failure
from ci_prof.records.cases import Case, SideName
from ci_prof.records.plan import Plan, PlannedCase
from ci_prof.records.run_folder import RunFolder
from ci_prof.runners import sdk, source_build, variants
from ci_prof.runners.sources import Sources


def export(plan: Plan, head: Project, base: Project | None, options: Options, folder: RunFolder) -> None:
    """Writes the plan, the models and the list of sides."""
    plan, sides = export_models(plan, head, base, options, folder)
    plan.save(folder.plan_file)
    sides.save(folder.sides_file)


def export_models(
    plan: Plan, head: Project, base: Project | None, options: Options, folder: RunFolder
) -> tuple[Plan, Sides]:
    """Returns the plan too, since only the export tells that some models are new."""
    heads = _export_side(head, [(p, p.case) for p in plan.cases if "head" in p.sides], options, folder)
    sides: dict[str, dict[SideName, SideFiles]] = {case_id: {"head": own.files} for case_id, own in heads.items()}
    added = set()
    if base:
        both = [p for p in plan.cases if len(p.sides) == 2 and not heads[p.case.id].files.failure]
        bases = _export_side(base, [(p, p.base_case or p.case) for p in both], options, folder, head.config)
        audit = BaseAudit(base, head)
        for case in (planned.case for planned in both):
            if vetted := audit.vet(case, bases[case.id], heads[case.id]):
                sides[case.id]["base"] = vetted
            else:
                added.add(case.id)
    cases = tuple(p.replace(sides=("head",), added=True) if p.case.id in added else p for p in plan.cases)
    return plan.replace(cases=cases), Sides(cases=sides)


def _export_side(
    project: Project,
    cases: Sequence[tuple[PlannedCase, Case]],
    options: Options,
    folder: RunFolder,
    head: Config | None = None,
) -> dict[str, Outcome]:
    """Each planned case comes with the case that this side exports for it."""
    if project.broken or not cases:
        return {planned.case.id: Outcome(SideFiles(failure=project.broken)) for planned, _ in cases}
    config = project.config
    python = environment.find_python(options.python or sys.executable)
    with tempfile.TemporaryDirectory(prefix="ci_prof-side-") as scratch:
        try:
            prepared = environment.prepare(project.checkout, python, config.setup, config.export_timeout, Path(scratch))
            sources = Sources.named_by(config.executorch, project.checkout)
        except CiProfError as error:
            return {planned.case.id: Outcome(SideFiles(failure=Failure.of(error))) for planned, _ in cases}
        version = config.executorch.release or sdk.version_for(prepared.installation.versions.get("executorch"))
        # The side's environment may be gone by the time that the runner is built.
        sdk.keep_installed(version, list(map(Path, prepared.installation.site_folders)))
        exporter = Exporter(project.checkout, config, prepared, folder.models, options.use_cache, head)
        distinct = {case.export_key: case for _, case in reversed(cases)}
        exporter.export_bundled(list(distinct.values()))
        exported = {key: _export_case(exporter, distinct[key], version) for key in reversed(distinct)}
        outcomes = {planned.case.id: exported[case.export_key] for planned, case in cases}
        # Android has no wheel.
        from_sources = [planned for planned, _ in cases if sources or planned.target.platform == variants.ANDROID]
        _add_runners(outcomes, from_sources, sources or version, str(prepared.python), folder)
    return outcomes


def _add_runners(
    outcomes: dict[str, Outcome], cases: Sequence[PlannedCase], sources: Sources | str, python: str, folder: RunFolder
) -> None:
    """Runners from sources are built in this stage, since the base's checkout ends with it.

    In place of sources there may be a release, which is then checked out.
    """

    @functools.cache
    def runner(variant: variants.Variant) -> dict[str, object]:
        try:
            # First, since a checkout takes minutes and is of no use without the toolchain.
            variants.toolchain(variant.platform)
            own = Sources.of_release(sources) if isinstance(sources, str) else sources
            return {"runner": building.add_bundle(source_build.build(own, variant, python), folder).name}
        except CiProfError as error:
            return {"failure": Failure.of(error)}

    for planned in cases:
        if not (outcome := outcomes[planned.case.id]).files.failure:
            built = runner(building.variant_of(planned))
            outcomes[planned.case.id] = replace(outcome, files=outcome.files.replace(runtime_version=None, **built))


def _export_case(exporter: Exporter, case: Case, version: str) -> Outcome:
    try:
        exported = exporter.export(case)
    except CiProfError as error:
        return Outcome(SideFiles(failure=Failure.of(error)))
    notes = ModelArtifact.load(exporter.models_folder / exported.name / ARTIFACT_FILE).notes
    for note in notes:
        progress.warn(f"{case.id}: {note}")
    return Outcome(SideFiles(model=exported.name, runtime_version=version), exported.sources, exported.shared)
