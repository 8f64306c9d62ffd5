"""Whether a run folder is whole, and whether its kernels are those that its experiments claim."""

from pathlib import Path

from ci_prof.commands import analyzing
from ci_prof.errors import InputError
from ci_prof.kit import reading, validation, view
from ci_prof.models import artifact
from ci_prof.records.artifacts import SideFiles
from ci_prof.records.cases import SideName
from ci_prof.records.run_folder import KIT_MANIFEST, RunFolder
from ci_prof.runners import bundle
from ci_prof.units import plural


def problems(path: Path, *, needs_sme2: bool) -> list[str]:
    folder, is_kits = RunFolder(path), reading.is_kit_folder(path)
    if not is_kits and (found := _of_own(folder) or _of_views(folder, needs_sme2=needs_sme2)):
        return found
    if not (is_kits or (path / KIT_MANIFEST).exists()):
        return []
    runs = reading.runs_in(path)
    return [*validation.of_files(runs, written_by_kit=is_kits), *(validation.of_kernels(runs) if needs_sme2 else ())]


def _of_own(folder: RunFolder) -> list[str]:
    plan, sides = folder.plan(), folder.sides().cases
    found = []
    for planned in plan.cases:
        if "head" in planned.sides:
            try:
                _check_case(folder, planned.case.id, sides.get(planned.case.id, {}))
            except InputError as error:
                found.append(f"{planned.case.id}: {error.message}")
    return found


def _of_views(folder: RunFolder, *, needs_sme2: bool) -> list[str]:
    """A folder that was measured and never reported has none."""
    remedy = f"`ci_prof report {folder.path}` writes the files again."
    if not (folder.path / KIT_MANIFEST).exists():
        was_reported = any(path.exists() for path in folder.kit_files)
        return [f"It has no {KIT_MANIFEST}. {remedy}"] if needs_sme2 or was_reported else []
    try:
        changed = view.rewritten(folder)
    except InputError:
        return [f"Its {KIT_MANIFEST} cannot be read. {remedy}"]
    if not changed:
        return []
    names = f"{changed[0]} and {plural(len(changed) - 1, 'other file')}" if changed[1:] else changed[0]
    if not (folder.path / changed[0]).exists():
        return [f"It lacks {names}. {remedy}"]
    why = "The kit's analysis rewrites these files, using only the first process. "
    return [f"{names} changed after ci_prof wrote the folder. {why * changed[0].endswith('.csv')}{remedy}"]


def _check_case(folder: RunFolder, case_id: str, sides: dict[SideName, SideFiles]) -> None:
    result = folder.result(case_id)
    if result is None:
        raise InputError(f"It has no result. Run `ci_prof run {folder.path}`.")
    if failure := result.head_failure or result.base_failure:
        raise InputError(failure.message)
    for name, side in sides.items():
        if side.model and side.runner:
            artifact.open_artifact(folder.models / side.model)
            bundle.open_bundle(folder.runners / side.runner)
        own = getattr(result, name)
        if own and own.launches and not analyzing.spans_of(folder, case_id, name, own, by_node=False):
            raise InputError(f"The trace of {name} does not exist. Run it again.")
