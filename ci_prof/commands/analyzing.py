"""Looking into a run folder's traces."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from ci_prof import runtimes
from ci_prof.checkouts.checkout import Checkout
from ci_prof.compare.explain import standing
from ci_prof.compare.explain.operators import Diff
from ci_prof.compare.judged import JudgedCase
from ci_prof.compare.verdict.reasons import Plain
from ci_prof.errors import InputError
from ci_prof.kit import judging, reading
from ci_prof.pipeline import selection
from ci_prof.records.cases import Case, SideName
from ci_prof.records.comparison import CaseComparison, Comparison
from ci_prof.records.results import CaseResult, OperatorTime, SideResult, Site
from ci_prof.records.run_folder import RunFolder
from ci_prof.records.sources import SourceMap
from ci_prof.report import telling
from ci_prof.runtimes import trace_files
from ci_prof.runtimes.executorch import origins, pte, source_map
from ci_prof.runtimes.protocol import Runtime
from ci_prof.traces import locating, profile
from ci_prof.traces.categories import role
from ci_prof.traces.profile import Profile, TracedOperator
from ci_prof.traces.spans import FRAMEWORK, Spans


@dataclass(frozen=True)
class Traces:
    """`path` is one trace, a run folder or a folder of Arm's kit. `model` is the program of the `etrecord`."""

    path: Path
    side: SideName
    only: Sequence[str]
    etrecord: Path | None
    model: Path | None
    method: str

    @cached_property
    def _given(self) -> SourceMap | None:
        return sources_in(self.etrecord, self.model, self.method) if self.etrecord else None

    @property
    def _is_run_folder(self) -> bool:
        return self.path.is_dir() and not reading.is_kit_folder(self.path)

    def profiles(self, *, by_node: bool) -> dict[str, Profile]:
        given = self._given
        if self._is_run_folder:
            return profiles(RunFolder(self.path), self.side, self.only, by_node, given)
        if self.path.is_dir():
            found = judging.profiles(self.path, self.only, by_node=by_node or bool(given))
        else:
            found = {self.path.name: trace_files.read(self.path, by_node=by_node or bool(given))}
        return {name: with_sources(each, given) if given else each for name, each in found.items()}

    def run(self) -> Comparison | None:
        return alone(RunFolder(self.path), self.side, self.only) if self._is_run_folder else None

    def case_of(self, whole: Profile) -> CaseComparison:
        runtime = runtimes.DEFAULT if self.path.is_dir() else trace_files.runtime_of(self.path)
        return of_trace(whole, runtime, self.model, self.method)


def profiles(
    folder: RunFolder, side: SideName, only: Sequence[str], by_node: bool, given: SourceMap | None
) -> dict[str, Profile]:
    """By node, they have the sources that the run's models came with, unless others are `given`."""
    found = {}
    for planned in selection.select(folder.plan(), only, None):
        name, result = planned.case.id, folder.result(planned.case.id)
        if (own := result and getattr(result, side)) and (
            spans := spans_of(folder, name, side, own, by_node or bool(given))
        ):
            found[name] = profile.of(spans)
            if (by_node or given) and not any(row.source for row in found[name].operators):
                model = folder.models / str(folder.sides().cases[name][side].model)
                stored = runtimes.named(own.model.runtime).source_map(model, _sites(found[name].in_order))
                found[name] = with_sources(found[name], given or stored)
    return found


def alone(folder: RunFolder, side: SideName, only: Sequence[str]) -> Comparison | None:
    """One side of a run, judged as if there had been no other."""
    plan, cases = folder.plan(), []
    results: dict[str, CaseResult | None] = {}
    for planned in selection.select(plan, only, None):
        result = folder.result(planned.case.id)
        if result and (own := result.sides.get(side)):
            unpaired = {"sides": ("head",), "pair": False, "base_case": None, "history": (), "history_failure": None}
            cases.append(planned.replace(case=planned.case_of(side).replace(id=planned.case.id), **unpaired))
            about = {"environment": result.environment, "cpus": result.cpus, "skip": result.skip}
            results[planned.case.id] = CaseResult.model_validate({"case": result.case, "head": own, **about})
    return telling.comparison(plan.replace(base=None, cases=tuple(cases)), results) if cases else None


def of_trace(whole: Profile, runtime: Runtime, model: Path | None, method: str) -> CaseComparison:
    """A trace that was read by node, as a case that has only operators and their findings."""
    sites = [
        OperatorTime(
            name=profile.without_number(row.name),
            launches_ns=(row.mean_ns,),
            **{key: getattr(row, key) for key in ("kind", "category", "instruction", "source", "trait", "calls")},
        )
        for row in whole.in_order
    ]
    marked = locating.with_traits(sites, runtime.traits(sites, model, method))
    # A delegate that traces nothing of its own still shows as time that is not the framework's.
    is_opaque = any(site.kind == "overhead" and site.name != FRAMEWORK for site in sites)
    partitions = len({site.instruction for site in sites if site.kind == "delegated"}) or int(is_opaque)
    case = JudgedCase(
        id="trace",
        case=Case(id="trace", model="trace", runtime=runtime.name),
        verdict="no-baseline",
        reason=Plain("no-baseline"),
        operators=Diff.of((), marked).rows(),
        partitions=partitions,
    )
    return telling.told(case.replace(leads=tuple(standing.of_case(case, partitions))))


def spans_of(folder: RunFolder, case_id: str, side: SideName, result: SideResult, by_node: bool) -> Spans | None:
    """All of a side's traces, without their cold inferences."""
    traces = trace_files.of_side(folder.cases / case_id, side, result.runner.runtime)
    return trace_files.spans_in_all(traces, by_node=by_node, cold=result.cold_inferences) if traces else None


def sources_in(etrecord: Path, model: Path | None, method: str) -> SourceMap:
    partitions = pte.read_partitions(model, method) if model else None
    return source_map.build(origins.from_etrecord(etrecord, method), partitions, Checkout.containing(Path.cwd()).root)


def with_sources(whole: Profile, sources: SourceMap | None) -> Profile:
    rows = whole.in_order
    if sources and sources.calls and not _fits(rows, sources):
        raise InputError("The ETRecord is of another program than the trace. Name the one from that export.")
    found = dict(zip(rows, locating.located(_sites(rows), sources or SourceMap()), strict=True))
    return replace(whole, operators=tuple(replace(row, source=found[row].source) for row in whole.operators))


def _sites(rows: Sequence[TracedOperator]) -> list[Site]:
    return [Site(name=row.name, kind=row.kind, category=row.category, instruction=row.instruction) for row in rows]


def _fits(rows: Sequence[TracedOperator], sources: SourceMap) -> bool:
    """The trace may lack a partition, in a branch that was not taken, but it cannot have what the record lacks."""
    delegated = Counter(row.instruction for row in rows if row.kind == "delegated" and role(row.name) == "matrix")
    stored = {
        at: sum(role(kind) == "matrix" for kind, _ in call.nodes) for at, call in sources.calls.items() if call.nodes
    }
    return all(
        (row.instruction in sources.delegates) == (row.kind == "delegated") for row in rows if row.kind != "overhead"
    ) and all(count <= stored.get(at or 0, count) for at, count in delegated.items())
