"""Looking into a run folder: its traces, and whether it is whole."""

from collections.abc import Sequence
from pathlib import Path

from ci_prof.errors import InputError
from ci_prof.models import artifact
from ci_prof.pipeline import planning
from ci_prof.records.artifacts import SideFiles
from ci_prof.records.cases import SideName
from ci_prof.records.run_folder import RunFolder, trace_file
from ci_prof.runners import bundle
from ci_prof.traces import profile


def traces(folder: RunFolder, side: SideName, only: Sequence[str]) -> dict[str, Path]:
    case_ids = (planned.case.id for planned in planning.select(folder.plan(), only, None))
    found = {case_id: path for case_id in case_ids if (path := folder.cases / case_id / trace_file(side)).exists()}
    if not found:
        raise InputError(
            f"{folder.path} has no trace of {side}. Only a side that was timed has one; run it, or for an emulated "
            "one, use `ci_prof kernels`."
        )
    return found


def problems(folder: RunFolder) -> list[str]:
    plan, sides = folder.plan(), folder.sides().cases
    found = []
    for planned in plan.cases:
        if "head" in planned.sides:
            try:
                _check_case(folder, planned.case.id, sides.get(planned.case.id, {}))
            except InputError as error:
                found.append(f"{planned.case.id}: {error.message}")
    return found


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
        if result.pairing != "not-measured":
            profile.read(folder.cases / case_id / trace_file(name))
