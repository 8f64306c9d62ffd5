"""The tracing pass: a few launches with the event tracer on, which yield operator times and never latency."""

import math
from dataclasses import dataclass, replace
from pathlib import Path

from ci_prof import runtimes, temporary
from ci_prof.errors import RunnerError
from ci_prof.launching.failures import SideError
from ci_prof.launching.side import Side
from ci_prof.launching.timings import Turn
from ci_prof.measure.pacing import Pacing
from ci_prof.measure.timing import Launcher, Series
from ci_prof.records.cases import SideName
from ci_prof.records.results import OperatorTime
from ci_prof.runtimes import trace_files
from ci_prof.targets.protocols import Session
from ci_prof.traces import profile
from ci_prof.traces.profile import Profile
from ci_prof.units import format_quantity

MOST_LAUNCHES = 5
# Even past the budget, since fewer cannot tell an operator that changed from one that was disturbed.
LEAST_LAUNCHES = 3
MOST_ROUNDS = 10
# The memory that a trace may take in a runner: this much, more for each second of the budget, and never over the most.
LEAST_BYTES, BYTES_A_SECOND, MOST_BYTES = 128_000_000, 10_000_000, 1_000_000_000
# Reading a trace takes about this many times its size.
READING = 8
# What a runner says when it has reached its limit.
_TOO_LARGE = "the trace is too large"


class _TooLargeError(RunnerError):
    pass


@dataclass(frozen=True)
class Tracer:
    """Keeps each side's first trace in `folder`."""

    series: Series
    session: Session
    folder: Path
    budget_s: float

    @property
    def allowance_bytes(self) -> int:
        return min(MOST_BYTES, LEAST_BYTES + round(BYTES_A_SECOND * self.budget_s))

    def trace(self, deadline: float) -> dict[SideName, tuple[OperatorTime, ...]]:
        """One trace shows where the time goes. Naming the cause of a change takes several."""
        launches = MOST_LAUNCHES if self.series.has_moved else 1
        rounds = min(self.series.pace.rounds, MOST_ROUNDS)
        try:
            return self._trace(launches, rounds, deadline)
        except _TooLargeError:
            if rounds == 1:
                raise
            return self._trace(launches, 1, deadline)

    def _trace(self, launches: int, rounds: int, deadline: float) -> dict[SideName, tuple[OperatorTime, ...]]:
        launcher = replace(self.series.launcher, sides=[self._limited(side) for side in self.series.launcher.sides])
        pace = self._pace(rounds)
        profiles: dict[SideName, list[Profile]] = {side.name: [] for side in launcher.sides}
        with temporary.folder("trace") as scratch:
            for index, sides in enumerate(launcher.start_orders(launches, deadline, min(launches, LEAST_LAUNCHES))):
                self._launch(launcher, sides, pace)
                for side in sides:
                    profiles[side.name].append(self._read(side, scratch if index else self.folder))
        return {name: operator_times(own) for name, own in profiles.items()}

    def _limited(self, side: Side) -> Side:
        peak_bytes = max(each.peak_memory_bytes for each in self.series.timings[side.name])
        return replace(
            side, most_memory_bytes=peak_bytes + self.allowance_bytes if side.bundle.facts.protocol >= 2 else None
        )

    def _pace(self, rounds: int) -> Pacing:
        """One inference of each turn is traced. In a scenario they are spread over its pass."""
        pace, steps = self.series.pace, self.series.timings["head"][0].steps
        skipped = max(pace.turn.settle_count, math.ceil(steps / rounds) - 1)
        turn = replace(pace.turn, settle_count=skipped, keep_count=1, keep_ns=0)
        traced = replace(pace, turn=turn, rounds=rounds, solo_turns=0)
        if rounds > 1 or steps > 1:
            return traced
        # ONNX Runtime records what is discarded too.
        return replace(traced, warm_up=Turn(), turn=Turn(keep_count=1))

    def _launch(self, launcher: Launcher, sides: list[Side], pace: Pacing) -> None:
        try:
            launcher.launch(sides, pace, save="trace")
        except SideError as failure:
            if _TOO_LARGE in f"{failure.error} {failure.error.evidence}":
                raise self._too_large() from None
            raise

    def _read(self, side: Side, folder: Path) -> Profile:
        path = folder / trace_files.name(side.name, side.bundle.facts.runtime)
        self.session.take(f"{side.name}.trace", path)
        if path.stat().st_size * READING > self.allowance_bytes:
            path.unlink()
            raise self._too_large()
        return trace_files.read(path, by_node=True, cold=runtimes.named(side.bundle.facts.runtime).cold_inferences)

    def _too_large(self) -> _TooLargeError:
        return _TooLargeError(
            f"The trace of one inference needs more than {format_quantity(self.allowance_bytes, 'bytes')}, as with "
            f"a very long loop. A longer budget allows more, up to {format_quantity(MOST_BYTES, 'bytes')}."
        )


def operator_times(profiles: list[Profile]) -> tuple[OperatorTime, ...]:
    medians = [
        {(operator.name, operator.instruction): operator.median_ns for operator in each.operators} for each in profiles
    ]
    return tuple(
        OperatorTime(
            name=profile.without_number(operator.name),
            instruction=operator.instruction,
            source=operator.source,
            trait=operator.trait,
            kind=operator.kind,
            category=operator.category,
            calls=operator.calls,
            launches_ns=tuple(launch.get((operator.name, operator.instruction), 0) for launch in medians),
        )
        for operator in profiles[0].in_order
    )
