"""Looking into a run folder: its traces, and whether it is whole."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from ci_prof.checkouts.checkout import Checkout
from ci_prof.errors import InputError
from ci_prof.models import artifact, origins, pte, source_map
from ci_prof.pipeline import planning
from ci_prof.records.artifacts import SideFiles
from ci_prof.records.cases import SideName
from ci_prof.records.results import Site
from ci_prof.records.run_folder import RunFolder, trace_file
from ci_prof.records.sources import SourceMap
from ci_prof.runners import bundle
from ci_prof.traces import locating, profile
from ci_prof.traces.profile import Profile


def profiles(
    folder: RunFolder, side: SideName, only: Sequence[str], by_node: bool, given: SourceMap | None
) -> dict[str, Profile]:
    """By node, they have the sources that the run's models came with, unless others are `given`."""
    traces = _traces(folder, side, only)
    if not (by_node or given):
        return {case_id: profile.read(path) for case_id, path in traces.items()}
    sides = folder.sides().cases
    return {
        case_id: with_sources(path, given or artifact.sources_of(folder.models / str(sides[case_id][side].model)))
        for case_id, path in traces.items()
    }


def sources_in(etrecord: Path, model: Path | None, method: str) -> SourceMap:
    partitions = pte.read_partitions(model, method) if model else None
    return source_map.build(origins.from_etrecord(etrecord, method), partitions, Checkout.containing(Path.cwd()).root)


def with_sources(trace: Path, sources: SourceMap | None) -> Profile:
    whole = profile.read(trace, by_node=True)
    rows = whole.in_order
    if sources and sources.calls:
        delegated = {row.instruction for row in rows if row.kind == "delegated"}
        if not delegated <= sources.delegates or any(
            row.instruction in sources.delegates for row in rows if row.kind == "portable"
        ):
            raise InputError(f"The ETRecord is of another program than {trace.name}. Name the one from that export.")
    sites = (Site(name=row.name, kind=row.kind, category=row.category, instruction=row.instruction) for row in rows)
    found = dict(zip(rows, locating.located(list(sites), sources or SourceMap()), strict=True))
    return replace(whole, operators=tuple(replace(row, source=found[row].source) for row in whole.operators))


def _traces(folder: RunFolder, side: SideName, only: Sequence[str]) -> dict[str, Path]:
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
