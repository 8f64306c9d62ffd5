"""The export stage: a model artifact, or a failure, for each side of each planned case."""

import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path

from ci_prof import progress
from ci_prof.config.schema import Config
from ci_prof.errors import CiProfError
from ci_prof.models import environment
from ci_prof.models.export import Exporter
from ci_prof.pipeline.base_audit import BaseAudit, Outcome
from ci_prof.pipeline.options import Options
from ci_prof.pipeline.projects import Project
from ci_prof.records.artifacts import ARTIFACT_FILE, ModelArtifact, SideFiles, Sides
from ci_prof.records.base import Failure
from ci_prof.records.cases import Case, SideName
from ci_prof.records.plan import Plan
from ci_prof.records.run_folder import RunFolder
from ci_prof.runners import sdk


def export(plan: Plan, head: Project, base: Project | None, options: Options, folder: RunFolder) -> None:
    """Writes the plan, the models and the list of sides."""
    heads = _export_side(head, [planned.case for planned in plan.cases if "head" in planned.sides], options, folder)
    sides: dict[str, dict[SideName, SideFiles]] = {case_id: {"head": own.files} for case_id, own in heads.items()}
    added = set()
    if base:
        both = [p.case for p in plan.cases if len(p.sides) == 2 and not heads[p.case.id].files.failure]
        bases = _export_side(base, both, options, folder, head.config)
        audit = BaseAudit(base, head)
        for case in both:
            if vetted := audit.vet(case, bases[case.id], heads[case.id]):
                sides[case.id]["base"] = vetted
            else:
                added.add(case.id)
    cases = tuple(p.replace(sides=("head",), added=True) if p.case.id in added else p for p in plan.cases)
    plan.replace(cases=cases).save(folder.plan_file)
    Sides(cases=sides).save(folder.sides_file)


def _export_side(
    project: Project, cases: Sequence[Case], options: Options, folder: RunFolder, head: Config | None = None
) -> dict[str, Outcome]:
    if project.broken or not cases:
        return {case.id: Outcome(SideFiles(failure=project.broken)) for case in cases}
    config = project.config
    python = environment.find_python(options.python or sys.executable)
    with tempfile.TemporaryDirectory(prefix="ci_prof-side-") as scratch:
        try:
            prepared = environment.prepare(project.checkout, python, config.setup, config.export_timeout, Path(scratch))
        except CiProfError as error:
            return {case.id: Outcome(SideFiles(failure=Failure.of(error))) for case in cases}
        version = config.executorch or sdk.version_for(prepared.installation.versions.get("executorch"))
        # The side's environment may be gone by the time that the runner is built.
        sdk.keep_installed(version, list(map(Path, prepared.installation.site_folders)))
        exporter = Exporter(project.checkout, config, prepared, folder.models, options.use_cache, head)
        outcomes: dict[tuple[str, ...], Outcome] = {}
        for case in cases:
            if case.export_key not in outcomes:
                outcomes[case.export_key] = _export_case(exporter, case, version)
    return {case.id: outcomes[case.export_key] for case in cases}


def _export_case(exporter: Exporter, case: Case, version: str) -> Outcome:
    try:
        exported = exporter.export(case)
    except CiProfError as error:
        return Outcome(SideFiles(failure=Failure.of(error)))
    notes = ModelArtifact.load(exporter.models_folder / exported.name / ARTIFACT_FILE).notes
    for note in notes:
        progress.warn(f"{case.id}: {note}")
    return Outcome(SideFiles(model=exported.name, runtime_version=version), exported.sources, exported.shared)
