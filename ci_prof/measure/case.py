"""Measures one case from start to end. A side that fails yields its failure, and no numbers."""

import random
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ci_prof.errors import InputError, RunnerError
from ci_prof.measure import outputs, pacing, tracing
from ci_prof.measure.launch import Conductor, Side, SideError, Timings
from ci_prof.measure.pacing import Pacing
from ci_prof.measure.probe import Probe, SideFolders, probe
from ci_prof.measure.timing import Launcher, Referee, summaries, time_sides
from ci_prof.records.base import Failure
from ci_prof.records.cases import SideName
from ci_prof.records.plan import PairingChoice, PlannedCase
from ci_prof.records.results import Agreement, CaseResult, OperatorTime, Pairing, SideResult
from ci_prof.targets import Session
from ci_prof.units import format_quantity

# Two copies may take this much of the free memory, which leaves room for the page cache that feeds them.
USABLE_MEMORY = 0.8
# A budget that stretches allows this many times the launches of the first look, up to the longest stretch.
STRETCH = 3
LONGEST_STRETCH_S = 1800
TRACING_PART = 0.06


@dataclass(frozen=True)
class Job:
    """`folder` receives the traces."""

    planned: PlannedCase
    session: Session
    folder: Path
    referee: Referee
    rng: random.Random


def measure(job: Job, folders: Mapping[SideName, SideFolders]) -> CaseResult:
    try:
        return _measure(job, folders)
    except SideError as failure:
        for trace in job.folder.iterdir():
            trace.unlink()
        if failure.side == "head":
            return CaseResult(case=job.planned.case, head_failure=Failure.of(failure.error))
        # Head's own figures and outputs are still worth having, and its limits still apply.
        return measure(job, {"head": folders["head"]}).replace(base_failure=Failure.of(failure.error))


def _measure(job: Job, folders: Mapping[SideName, SideFolders]) -> CaseResult:
    planned, session, threads = job.planned, job.session, job.planned.case.threads
    sides = {
        name: Side(name, own.artifact, session.stage(own.model_folder), session.stage(own.runner_folder), threads)
        for name, own in folders.items()
    }
    conductor = Conductor(session, sides["head"].runner_folder / "conductor", planned.measuring.timeout_s)
    started = time.monotonic()
    probes = {name: probe(conductor, sides[name], folders[name]) for name in sorted(sides, reverse=True)}
    pairing, notes = _choose_pairing(planned.measuring.pairing, list(probes.values()), session.free_memory_bytes())
    launcher = Launcher(conductor, [each.side for each in probes.values()], pairing, job.rng)
    pace = _choose_pacing(launcher, [each.timings for each in probes.values()])

    budget_s = planned.measuring.budget_s
    if planned.measuring.stretches:
        budget_s = max(budget_s, min(LONGEST_STRETCH_S, STRETCH * planned.design.looks[0] * pace.launch_s))
    deadline = started + budget_s
    tracing_s = max(pace.launch_s, min(budget_s * TRACING_PART, tracing.MOST_LAUNCHES * pace.launch_s))
    timings = time_sides(launcher, pace, planned.design, deadline - tracing_s, job.referee.is_clear)

    # One trace shows where the time goes. Naming the cause of a change takes several.
    traced = tracing.MOST_LAUNCHES if len(probes) == 2 and job.referee.has_moved(*summaries(timings)) else 1
    operators: dict[SideName, tuple[OperatorTime, ...]] = {}
    try:
        operators = tracing.trace_sides(launcher, pace, traced, deadline, job.folder)
    except (SideError, InputError, RunnerError) as error:
        notes.append(f"The timings stand, but tracing failed, so no operator can be named. {error}")
    results = {name: _complete(probes[name].result, timings[name], operators.get(name, ())) for name in probes}
    return CaseResult(
        case=planned.case,
        pairing=pairing,
        base=results.get("base"),
        head=results["head"],
        base_agreement=_base_agreement(probes.get("base"), probes["head"]),
        measuring_s=time.monotonic() - started,
        notes=tuple(notes),
    )


def _choose_pairing(
    choice: PairingChoice, probes: Sequence[Probe], free_bytes: int | None
) -> tuple[Pairing, list[str]]:
    if len(probes) == 1:
        return "solo", []
    needed = sum(each.timings.peak_memory_bytes for each in probes)
    if choice == "auto" and free_bytes is not None and needed > free_bytes * USABLE_MEMORY:
        sizes = f"need {format_quantity(needed, 'bytes')} and {format_quantity(free_bytes, 'bytes')} is free"
        return "process-pairs", [f"Both sides together {sizes}, so they ran one after the other, which is noisier."]
    return "lockstep" if choice == "auto" else choice, []


def _choose_pacing(launcher: Launcher, probes: Sequence[Timings]) -> Pacing:
    if launcher.pairing != "lockstep" or pacing.is_slow(probes):
        return pacing.choose(probes)
    return pacing.choose(probes, list(launcher.launch(launcher.sides, pacing.calibration(probes)).values()))


def _complete(result: SideResult, timings: Sequence[Timings], operators: tuple[OperatorTime, ...]) -> SideResult:
    samples = [sample for timing in timings for sample in timing.samples_ns]
    return result.replace(
        launches=tuple(timing.summary() for timing in timings),
        tail_latency_ns=float(np.percentile(samples, 95)),
        operators=operators,
    )


def _base_agreement(base: Probe | None, head: Probe) -> Agreement | None:
    """Outputs say nothing about each other unless the inputs were the same."""
    if base is None or base.result.model.inputs_digest != head.result.model.inputs_digest:
        return None
    if base.side.artifact.inputs != head.side.artifact.inputs:
        return None
    return outputs.agreement(head.outputs, base.outputs)
