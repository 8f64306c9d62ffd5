"""Runs each side by itself and without pause, while the device's heat and clocks are read beside it."""

import contextlib
import dataclasses
import itertools
import math
import statistics
import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence

from ci_prof import cancellation, progress
from ci_prof.errors import DeviceError
from ci_prof.launching.conductor import Conductor
from ci_prof.launching.side import Side
from ci_prof.launching.timings import Timings, Turn
from ci_prof.measure.case_run import CaseRun
from ci_prof.records.cases import SideName
from ci_prof.records.devices import Conditions
from ci_prof.records.results import CaseResult, Environment
from ci_prof.records.sustained import RUNS_TO_DECIDE, Moment, SustainedRun

LEAST_MOMENTS, MOST_MOMENTS = 8, 60
# A moment ends only with an inference, so one of fewer would overrun by much.
LEAST_INFERENCES = 4
# A moment's other inferences are made, and their times are not sent back.
MOST_KEPT = 1000
# Reading the conditions starts processes on the device.
LEAST_READING_S = 0.5
SETTLED = 1.05
COOL_WITHIN_C = 2

Readings = Sequence[tuple[float, Conditions]]


def added(result: CaseResult, case_run: CaseRun, conductor: Conductor, sides: Mapping[SideName, Side]) -> CaseResult:
    """Sides that took turns would share their heat, so they run apart. The order is random, and then alternates."""
    if not (duration_s := case_run.planned.measuring.sustained_s):
        return result
    runs: dict[SideName, list[SustainedRun]] = {"base": [], "head": []}
    order = case_run.rng.sample(list(result.sides), len(result.sides))
    for _ in range(RUNS_TO_DECIDE):
        for name in order:
            _cool_down(case_run, result, duration_s)
            progress.step(f"Running {name} of {result.case.id} for {duration_s:g} s without pause")
            latency_ns = statistics.median(launch.latency_ns for launch in result.sides[name].launches)
            runs[name].append(_run(conductor, sides[name], duration_s, latency_ns))
        if not case_run.referee.is_over_sustained_gate(runs["base"], runs["head"]):
            break
        order.reverse()
    return result.replace(**{name: own.replace(sustained=tuple(runs[name])) for name, own in result.sides.items()})


def pace(duration_s: float, latency_ns: float, steps: int) -> tuple[Turn, int]:
    """The turn that makes one moment, and how many there are. A scenario is timed in whole passes of its `steps`."""
    pass_ns, whole_ns = steps * latency_ns, duration_s * 1e9
    count = min(MOST_MOMENTS, max(LEAST_MOMENTS, math.floor(whole_ns / (LEAST_INFERENCES * pass_ns))))
    moment_ns = whole_ns / count
    kept_ns = min(moment_ns, MOST_KEPT * latency_ns)
    if steps == 1:
        return Turn(settle_ns=round(moment_ns - kept_ns), keep_count=1, keep_ns=round(kept_ns)), count
    passes = max(1, math.floor(kept_ns / pass_ns))
    return Turn(settle_ns=max(0, round(moment_ns - passes * pass_ns)), keep_count=passes * steps), count


def summarised(moments: Sequence[Moment], duration_s: float) -> SustainedRun:
    times, quarter = [each.latency_ns for each in moments], len(moments) // 4
    low, settled, high = statistics.quantiles(times[-quarter:], n=4, method="inclusive")
    before = statistics.median(times[-2 * quarter : -quarter])
    return SustainedRun(
        planned_s=duration_s,
        first_ns=statistics.median(times[: math.ceil(len(times) / 20)]),
        settled_ns=settled,
        settled_range_ns=(low, high),
        has_settled=max(before, settled) <= SETTLED * min(before, settled),
        moments=tuple(moments),
    )


def _run(conductor: Conductor, side: Side, duration_s: float, latency_ns: float) -> SustainedRun:
    turn, count = pace(duration_s, latency_ns, side.artifact.steps or 1)
    moment_s, session = duration_s / count, conductor.session
    patient = dataclasses.replace(conductor, timeout_s=conductor.timeout_s + moment_s)
    with _watching(session.conditions, max(LEAST_READING_S, moment_s)) as readings:
        started = time.monotonic()
        timings = patient.launch([side], Turn(), turn, [0] * count)[side.name]
        ended = time.monotonic()
    started += (timings.load_ns + timings.first_inference_ns) / 1e9
    since_start = [(at - started, state) for at, state in readings]
    cores = _cores_with_its_clock(session.environment, side.cpus)
    return summarised(_moments(timings, turn, max(0, ended - started), since_start, cores), duration_s)


def _moments(timings: Timings, turn: Turn, took_s: float, readings: Readings, cores: Sequence[str]) -> list[Moment]:
    """The runner's times leave out what it does between inferences, so they are stretched over what the run took."""
    ends_ns = list(itertools.accumulate(turn.settle_ns + sum(kept) for kept in timings.turns_ns))
    moments = []
    for kept, end_ns in zip(timings.turns_ns, ends_ns, strict=True):
        at_s = took_s * end_ns / ends_ns[-1]
        state = min(((abs(at - at_s), own) for at, own in readings), key=lambda each: each[0], default=None)
        now = state[1] if state else Conditions()
        moments.append(
            Moment(
                at_s=round(at_s, 2),
                latency_ns=dataclasses.replace(timings, turns_ns=[kept]).summary().latency_ns,
                hottest_c=now.hottest_c,
                clock_khz=max((now.clocks_khz[core] for core in cores if core in now.clocks_khz), default=None),
                thermal_status=now.thermal_status,
            )
        )
    return moments


def _cores_with_its_clock(environment: Environment, cpus: Sequence[int]) -> list[str]:
    return [f"cpu{each.cpus[0]}" for each in environment.clusters if not cpus or set(each.cpus) & set(cpus)]


@contextlib.contextmanager
def _watching(read: Callable[[], Conditions], interval_s: float) -> Iterator[Readings]:
    """A reading that fails is left out. If the device is at fault, the launch finds that too."""
    readings: list[tuple[float, Conditions]] = []
    done = threading.Event()

    def watch() -> None:
        with contextlib.suppress(cancellation.Cancelled):
            while not done.wait(interval_s):
                with contextlib.suppress(DeviceError):
                    state = read()
                    # The clocks of a device that has finished say nothing of the run.
                    readings.extend([] if done.is_set() else [(time.monotonic(), state)])

    threading.Thread(target=watch, daemon=True).start()
    try:
        yield readings
    finally:
        done.set()


def _cool_down(case_run: CaseRun, result: CaseResult, duration_s: float) -> None:
    """To where the case began, if that takes no longer than the run. The report has each run's first temperature."""
    monitor = case_run.ready_monitor(result.cpus)
    cool_c = result.conditions[0].before.hottest_c if result.conditions else None
    deadline, now = time.monotonic() + min(duration_s, monitor.limit_s), monitor.latest
    while cool_c and now.hottest_c and now.hottest_c > cool_c + COOL_WITHIN_C and time.monotonic() < deadline:
        progress.tick(f"cooling from {now.hottest_c:.0f} to {cool_c:.0f} °C")
        cancellation.sleep(1)
        now = case_run.session.conditions()
