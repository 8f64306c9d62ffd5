"""The tracing pass: a few launches with the event tracer on, which yield operator times and never latency."""

import dataclasses
import tempfile
from pathlib import Path

from ci_prof.measure.launch import Turn
from ci_prof.measure.pacing import Pacing
from ci_prof.measure.timing import Launcher
from ci_prof.records.cases import SideName
from ci_prof.records.results import OperatorTime
from ci_prof.records.run_folder import trace_file
from ci_prof.traces import profile
from ci_prof.traces.profile import Profile

MOST_LAUNCHES = 5
# Even past the budget, since fewer cannot tell an operator that changed from one that was disturbed.
LEAST_LAUNCHES = 3
MOST_ROUNDS = 10


def trace_sides(
    launcher: Launcher, pace: Pacing, launches: int, deadline: float, folder: Path
) -> dict[SideName, tuple[OperatorTime, ...]]:
    """Keeps each side's first ETDump in `folder`."""
    turn = Turn(pace.turn.settle_ns, keep_count=1)
    short = dataclasses.replace(pace, turn=turn, rounds=min(pace.rounds, MOST_ROUNDS))
    profiles: dict[SideName, list[Profile]] = {side.name: [] for side in launcher.sides}
    with tempfile.TemporaryDirectory() as scratch:
        for index, sides in enumerate(launcher.start_orders(launches, deadline, min(launches, LEAST_LAUNCHES))):
            launcher.launch(sides, short, save="etdump")
            for name, own in profiles.items():
                path = (Path(scratch) if index else folder) / trace_file(name)
                launcher.conductor.session.take(f"{name}.etdump", path)
                own.append(profile.read(path, by_node=True))
    return {name: _operator_times(own) for name, own in profiles.items()}


def _operator_times(profiles: list[Profile]) -> tuple[OperatorTime, ...]:
    medians = [
        {(operator.name, operator.instruction): operator.median_ns for operator in each.operators} for each in profiles
    ]
    return tuple(
        OperatorTime(
            name=profile.without_number(operator.name),
            instruction=operator.instruction,
            kind=operator.kind,
            category=operator.category,
            calls=operator.calls,
            launches_ns=tuple(launch.get((operator.name, operator.instruction), 0) for launch in medians),
        )
        for operator in profiles[0].in_order
    )
