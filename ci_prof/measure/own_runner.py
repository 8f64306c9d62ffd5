"""Times a case with our runner, whose sides can take turns."""

from collections.abc import Mapping, Sequence

from ci_prof import progress
from ci_prof.errors import DeviceUnfitError, InputError, RunnerError
from ci_prof.launching import calls
from ci_prof.launching.conductor import Conductor
from ci_prof.launching.failures import SideError
from ci_prof.launching.side import Side
from ci_prof.launching.timings import Timings, Turn
from ci_prof.measure import growth, pacing, passes, sustaining, tracing
from ci_prof.measure.case_run import CaseRun
from ci_prof.measure.monitor import Monitor
from ci_prof.measure.pacing import Pacing
from ci_prof.measure.passes import Operators, Schedule
from ci_prof.measure.probe import Probes, probe
from ci_prof.measure.side_folders import SideFolders
from ci_prof.measure.timing import Launcher, Series
from ci_prof.models.outputs import Output
from ci_prof.records.cases import SideName
from ci_prof.records.plan import PairingChoice
from ci_prof.records.results import CaseResult, Growth, Pairing, SideResult
from ci_prof.units import format_quantity

# Two copies may take this much of the free memory, which leaves room for the page cache that feeds them.
USABLE_MEMORY = 0.8
# A budget that stretches allows this many times the launches of the first look, up to the longest stretch.
STRETCH = 3
LONGEST_STRETCH_S = 1800
TRACING_PART = 0.06


def measure(case_run: CaseRun, folders: Mapping[SideName, SideFolders]) -> CaseResult:
    """A sustained run follows, and on Arm Linux the kernels are then observed. Both are outside the budget."""
    driver = _Driver(case_run, folders)
    result = sustaining.added(passes.run(case_run, driver), case_run, driver.conductor, driver.sides)
    for name, own in result.sides.items():
        if folders[name].observable(emulated=False):
            try:
                progress.tick(f"observing {name}")
                _, observation = case_run.observer.observe(driver.sides[name])
                result = result.replace(**{name: own.replace(observation=observation)})
            except (SideError, RunnerError) as error:
                note = f"The timings are valid, but the kernels of {name} could not be observed. {error}"
                result = result.replace(notes=(*result.notes, note))
    return result


class _Driver:
    def __init__(self, case_run: CaseRun, folders: Mapping[SideName, SideFolders]) -> None:
        self.case_run, self.folders = case_run, folders
        self.sides = {name: case_run.stage(name, own) for name, own in folders.items()}
        self.cpus = self.sides["head"].cpus
        # Sides from two run folders may be of two releases, and only the newer conductor knows both.
        newest = max(self.sides.values(), key=lambda side: (side.bundle.facts.protocol, side.name == "head"))
        self.conductor = Conductor(case_run.session, newest, case_run.planned.measuring.timeout_s)
        self.notes: list[str] = []
        self.first_looks: list[Timings] = []
        self.grown: Mapping[SideName, Growth | None] = {}

    def probe(self) -> Probes:
        probes = {}
        for name in sorted(self.sides, reverse=True):
            probes[name], alone = probe(self.sides[name], self.folders[name], self._run_alone)
            self.sides[name] = probes[name].side
            self.first_looks.append(alone)
        return probes

    def _run_alone(self, side: Side) -> tuple[list[Output], Timings]:
        alone = self.conductor.launch([side], Turn(), pacing.PROBE, [0], save="outputs")[side.name]
        return calls.take(self.case_run.session, f"{side.name}.outputs"), alone

    def schedule(self, probes: Probes, monitor: Monitor, probing_s: float) -> Schedule:
        planned, session, first = self.case_run.planned, self.case_run.session, self.first_looks
        pairing, self.notes = _choose_pairing(planned.measuring.pairing, first, session.free_memory_bytes())
        launcher = Launcher(self.conductor, [own.side for own in probes.values()], pairing, self.case_run.rng, monitor)
        pace = _choose_pacing(launcher, first, planned.measuring.budget_s)
        if any(side.artifact.steps for side in launcher.sides):
            pace = pacing.in_steps(pace, first, probing_s, in_lockstep=pairing == "lockstep")
        if growth.LEAST_CALLS * max(map(pacing.latency_ns, first)) < planned.measuring.timeout_s * 1e9 / 2:
            self.grown = growth.measure(launcher, session)

        budget_s = planned.measuring.budget_s
        if planned.measuring.stretches:
            budget_s = max(budget_s, min(LONGEST_STRETCH_S, STRETCH * planned.design.looks[0] * pace.launch_s))
        tracing_s = max(pace.launch_s, min(budget_s * TRACING_PART, tracing.MOST_LAUNCHES * pace.launch_s))
        return Schedule(launcher, pace, budget_s, timing_s=budget_s - tracing_s)

    def trace(self, series: Series, budget_s: float, deadline: float) -> Operators:
        try:
            return tracing.Tracer(series, self.case_run.session, self.case_run.folder, budget_s).trace(deadline)
        except (SideError, InputError, RunnerError, DeviceUnfitError) as error:
            self.notes.append(f"The timings are valid, but tracing failed, so no operator can be named. {error}")
            return {}

    def completed(self, name: SideName, result: SideResult) -> SideResult:
        return result.replace(growth=self.grown.get(name), cold_inferences=self.folders[name].runtime.cold_inferences)


def _choose_pairing(
    choice: PairingChoice, probes: Sequence[Timings], free_bytes: int | None
) -> tuple[Pairing, list[str]]:
    if len(probes) == 1:
        return "solo", []
    needed = sum(each.peak_memory_bytes for each in probes)
    if choice == "auto" and free_bytes is not None and needed > free_bytes * USABLE_MEMORY:
        sizes = f"need {format_quantity(needed, 'bytes')} and {format_quantity(free_bytes, 'bytes')} is free"
        return "process-pairs", [f"Both sides together {sizes}, so they ran one after the other, which is noisier."]
    return "lockstep" if choice == "auto" else choice, []


def _choose_pacing(launcher: Launcher, probes: Sequence[Timings], budget_s: float) -> Pacing:
    if launcher.pairing != "lockstep" or pacing.is_slow(probes):
        return pacing.choose(probes)
    return pacing.choose(probes, list(launcher.launch(launcher.sides, pacing.calibration(probes, budget_s)).values()))
