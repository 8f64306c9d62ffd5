"""Measures with a stock program. It cannot take turns, so the sides alternate as whole processes."""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path

from ci_prof import files, runtimes, temporary
from ci_prof.errors import InputError
from ci_prof.launching.side import Side
from ci_prof.launching.stock import StockProgram
from ci_prof.launching.timings import Timings, Turn
from ci_prof.measure import pacing, passes, tracing
from ci_prof.measure.case_run import CaseRun
from ci_prof.measure.monitor import Monitor
from ci_prof.measure.passes import Operators, Schedule
from ci_prof.measure.probe import Probe, Probes, probe
from ci_prof.measure.side_folders import SideFolders
from ci_prof.measure.timing import Launcher, Series
from ci_prof.models.outputs import Output
from ci_prof.records.cases import SideName
from ci_prof.records.results import CaseResult, SideResult
from ci_prof.records.run_folder import log_file
from ci_prof.runtimes import trace_files

MOST_KEPT = 50
# Without a number of runs there may be hundreds of launches.
MOST_TRACES = 20

Programs = Mapping[SideName, StockProgram]
_NO_PACE = pacing.Pacing(Turn(), Turn(), rounds=1, launch_s=0)


def measure(case_run: CaseRun, folders: Mapping[SideName, SideFolders]) -> CaseResult:
    programs = {name: _program(case_run, name, folders[name]) for name in sorted(folders, reverse=True)}
    try:
        if case_run.planned.measuring.logs_kernels:
            logged = {
                name: folders[name].unmeasured().replace(registered=own.registered_kernels())
                for name, own in programs.items()
            }
            return CaseResult(case=case_run.planned.case, base=logged.get("base"), head=logged["head"])
        with temporary.folder("trace") as scratch:
            return passes.run(case_run, _Driver(case_run, folders, programs, scratch))
    finally:
        for name, program in programs.items():
            files.write_text(case_run.folder / log_file(name), "".join(program.printed[:MOST_TRACES]))


def _program(case_run: CaseRun, name: SideName, folders: SideFolders) -> StockProgram:
    if folders.procedure is None:
        raise InputError("One side uses your runner and the other ci_prof's, so their times cannot be compared.")
    model, timeout_s = folders.model_folder / folders.runtime.model_file, case_run.planned.measuring.timeout_s
    program = runtimes.PROGRAMS[folders.bundle.facts.program]
    return program(case_run.session, case_run.stage(name, folders), model, folders.procedure, timeout_s)


class _Driver:
    """It stands in for the conductor too."""

    notes = ()

    def __init__(
        self, case_run: CaseRun, folders: Mapping[SideName, SideFolders], programs: Programs, scratch: Path
    ) -> None:
        self.case_run, self.folders, self.programs, self.scratch = case_run, folders, programs, scratch
        self.cpus = programs["head"].side.cpus
        self.monitor = Monitor()
        # The inferences that each launch keeps; the last repeats.
        self.shares: Mapping[SideName, Sequence[int]] = {}
        self.kept_traces = MOST_TRACES

    def probe(self) -> Probes:
        return {name: _probe(program, self.folders[name]) for name, program in self.programs.items()}

    def schedule(self, probes: Probes, monitor: Monitor, probing_s: float) -> Schedule:
        planned, sides = self.case_run.planned, [program.side for program in self.programs.values()]
        self.shares, launches = _shares(self.programs, planned.design.looks[0], self.scratch)
        self.monitor, self.kept_traces = monitor, launches or MOST_TRACES
        launcher = Launcher(self, sides, "process-pairs" if len(sides) == 2 else "solo", self.case_run.rng, monitor)
        budget_s = planned.measuring.budget_s
        return Schedule(launcher, _NO_PACE, budget_s, timing_s=math.inf if launches else budget_s, most=launches)

    def launch(
        self, sides: Sequence[Side], warm_up: Turn, turn: Turn, order: Sequence[int], *, save: str | None = None
    ) -> dict[SideName, Timings]:
        (side,) = sides
        # A launch that was discarded is made again under its own number, and its trace replaces the first.
        number, shares = 1 + sum(not each.discarded for each in self.monitor.launches), self.shares[side.name]
        return {
            side.name: self.programs[side.name].time(shares[min(number, len(shares)) - 1], self._trace_of(side, number))
        }

    def trace(self, series: Series, budget_s: float, deadline: float) -> Operators:
        launches = min(len(series.timings["head"]), tracing.MOST_LAUNCHES, self.kept_traces) if series.has_moved else 1
        profiles = defaultdict(list)
        for number in range(1, launches + 1):
            for name in sorted(self.programs, reverse=number % 2 == 0):
                program = self.programs[name]
                program.trace(tracing.MOST_ROUNDS, path := self._trace_of(program.side, number))
                profiles[name].append(trace_files.read(path, by_node=True, cold=program.cold))
        return {name: tracing.operator_times(own) for name, own in profiles.items()}

    def completed(self, name: SideName, result: SideResult) -> SideResult:
        program = self.programs[name]
        non_finite = result.non_finite_outputs if program.saves_outputs else program.printed_nans
        return result.replace(cold_inferences=program.cold, non_finite_outputs=non_finite)

    def _trace_of(self, side: Side, launch: int) -> Path:
        folder = self.case_run.folder if launch <= self.kept_traces else self.scratch
        return folder / trace_files.name(side.name, side.bundle.facts.runtime, launch)


def _probe(program: StockProgram, folders: SideFolders) -> Probe:
    def run(side: Side) -> tuple[list[Output], None]:
        program.side = side
        return program.outputs(), None

    return (
        probe(program.side, folders, run)[0]
        if program.saves_outputs
        else Probe(program.side, folders, None, folders.unmeasured())
    )


def _shares(programs: Programs, first_look: int, scratch: Path) -> tuple[dict[SideName, list[int]], int | None]:
    """Each launch's inferences, and the number of launches if the user has fixed the runs."""
    wanted = {name: program.procedure.runs for name, program in programs.items()}
    if fixed := list(filter(None, wanted.values())):
        launches = min(first_look, *fixed)
        totals = {name: runs or fixed[0] for name, runs in wanted.items()}
        return {
            name: [len(range(at, runs, launches)) for at in range(launches)] for name, runs in totals.items()
        }, launches
    slowest_ns = max(program.time(1, scratch / "first").samples_ns[0] for program in programs.values())
    return {name: [min(MOST_KEPT, math.ceil(pacing.LEAST_LAUNCH_NS / slowest_ns))] for name in programs}, None
