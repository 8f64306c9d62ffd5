"""The export stage: a model artifact, or a failure, for each side of each planned case."""

import os
import sys
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from ci_prof import progress
from ci_prof.errors import CiProfError, SourceMissingError
from ci_prof.models import environment
from ci_prof.models.export import Exporter
from ci_prof.pipeline.options import Options
from ci_prof.pipeline.projects import Project
from ci_prof.records.artifacts import ARTIFACT_FILE, ModelArtifact, SideFiles, Sides
from ci_prof.records.base import Failure
from ci_prof.records.cases import Case, SideName
from ci_prof.records.plan import Plan
from ci_prof.records.run_folder import RunFolder
from ci_prof.runners import sdk

_MOST_FILES_NAMED = 3


@dataclass(frozen=True)
class _Outcome:
    files: SideFiles
    undeclared: tuple[str, ...] = ()
    shared: tuple[str, ...] = ()


def export(plan: Plan, head: Project, base: Project | None, options: Options, folder: RunFolder) -> None:
    """Writes the plan, the models and the list of sides."""
    head_cases = [planned.case for planned in plan.cases if "head" in planned.sides]
    heads = _export_side(head, head_cases, options, folder)
    both = [p.case for p in plan.cases if len(p.sides) == 2 and not heads[p.case.id].files.failure]
    bases = _export_side(base, both, options, folder) if base else {}

    sides: dict[str, dict[SideName, SideFiles]] = {case_id: {"head": own.files} for case_id, own in heads.items()}
    added = set()
    for case in both:
        assert base
        own = bases[case.id].files
        lacking = [name for name in heads[case.id].undeclared if not (base.checkout.root / name).exists()]
        if own.failure and not lacking and _was_never_in_base(case, base, own.failure):
            added.add(case.id)
            note = f"The base could not make this model. {own.failure.message}"
            sides[case.id]["head"] = heads[case.id].files.replace(notes=(note,))
        else:
            sides[case.id]["base"] = own.replace(notes=_notes_on_files(case, base, lacking, bases[case.id]))
    cases = tuple(p.replace(sides=("head",), added=True) if p.case.id in added else p for p in plan.cases)
    plan.replace(cases=cases).save(folder.plan_file)
    Sides(cases=sides).save(folder.sides_file)


def _export_side(project: Project, cases: Sequence[Case], options: Options, folder: RunFolder) -> dict[str, _Outcome]:
    if project.broken or not cases:
        return {case.id: _Outcome(SideFiles(failure=project.broken)) for case in cases}
    config = project.config
    python = environment.find_python(options.python or sys.executable)
    with tempfile.TemporaryDirectory(prefix="ci_prof-side-") as scratch:
        try:
            prepared = environment.prepare(project.checkout, python, config.setup, config.export_timeout, Path(scratch))
        except CiProfError as error:
            return {case.id: _Outcome(SideFiles(failure=Failure.of(error))) for case in cases}
        version = config.executorch or sdk.version_for(prepared.installation.versions.get("executorch"))
        # The side's environment may be gone by the time that the runner is built.
        sdk.keep_installed(version, list(map(Path, prepared.installation.site_folders)))
        exporter = Exporter(project.checkout, config, prepared, folder.models, options.use_cache)
        # Cases that differ only in where or how they run share one export.
        by_format: dict[tuple[str, ...], _Outcome] = {}
        for case in cases:
            if _format(case) not in by_format:
                by_format[_format(case)] = _export_case(exporter, case, version)
    return {case.id: by_format[_format(case)] for case in cases}


def _format(case: Case) -> tuple[str, ...]:
    return case.model, case.precision, case.backend


def _export_case(exporter: Exporter, case: Case, version: str) -> _Outcome:
    try:
        exported = exporter.export(case)
    except CiProfError as error:
        return _Outcome(SideFiles(failure=Failure.of(error)))
    notes = ModelArtifact.load(exporter.models_folder / exported.name / ARTIFACT_FILE).notes
    for note in notes:
        progress.warn(f"{case.id}: {note}")
    return _Outcome(SideFiles(model=exported.name, executorch=version), exported.undeclared, exported.shared)


def _was_never_in_base(case: Case, base: Project, failure: Failure) -> bool:
    """A base that has its own config lists its models. Without one, a model is new if its source or script is."""
    if not base.borrowed or base.broken:
        return False
    return failure.kind == SourceMissingError.kind or base.config.models[case.model].command is not None


def _notes_on_files(case: Case, base: Project, lacking: Sequence[str], outcome: _Outcome) -> tuple[str, ...]:
    """Says so wherever a file outside git makes the base less than its own."""
    notes = []
    model = base.config.models[case.model]
    if model.pte and os.path.relpath(base.checkout.own_path(model.pte), base.checkout.root) in lacking:
        notes.append(
            f"Git does not hold {model.pte}, so the base has none. Commit it, make it with `command`, or compare "
            "with stored baselines."
        )
    elif lacking:
        notes.append(
            f"Head read {_some(lacking)}, which git does not hold and the base lacks. If both sides should use that, "
            "list it under the model's `files`."
        )
    if outcome.shared:
        notes.append(f"Both sides used the same {_some(outcome.shared)}, which git does not hold.")
    return tuple(notes)


def _some(names: Sequence[str]) -> str:
    more = len(names) - _MOST_FILES_NAMED
    return ", ".join(names[:_MOST_FILES_NAMED]) + (f" and {more} more" if more > 0 else "")
