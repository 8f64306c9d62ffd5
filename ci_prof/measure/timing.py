"""The timing pass: launch after launch, until the answer is clear or the budget ends."""

import random
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from ci_prof import progress
from ci_prof.measure import pacing
from ci_prof.measure.launch import Launching, Timings
from ci_prof.measure.pacing import Pacing
from ci_prof.measure.side import Side
from ci_prof.measure.watch import Watch
from ci_prof.records.cases import SideName
from ci_prof.records.plan import Design
from ci_prof.records.results import Launch, Pairing

Question = Callable[[Sequence[Launch], Sequence[Launch]], bool]


@dataclass(frozen=True)
class Referee:
    """What measuring asks of the statistics, about the launches of the base and of head so far."""

    is_clear: Question
    has_moved: Question


@dataclass(frozen=True)
class Launcher:
    """Launches the sides of one case, each starting first equally often."""

    conductor: Launching
    sides: Sequence[Side]
    pairing: Pairing
    rng: random.Random
    watch: Watch = field(default_factory=Watch)

    def clock(self) -> float:
        """It stands still while the device cools, so that waiting costs a case none of its budget."""
        return time.monotonic() - self.watch.lost_s

    def start_orders(self, most: int, deadline: float, least: int = 1) -> Iterator[list[Side]]:
        """One for each launch: `least` of them, and then for as long as another should end before the deadline."""
        started = self.clock()
        pair: list[list[Side]] = []
        for count in range(1, most + 1):
            pair = pair or self.rng.sample([list(self.sides), list(reversed(self.sides))], 2)
            yield pair.pop()
            now = self.clock()
            if count >= least and now + (now - started) / count > deadline:
                return

    def launch(self, sides: Sequence[Side], pace: Pacing, save: str | None = None) -> dict[SideName, Timings]:
        return self.watch.steady(lambda: self._launch(sides, pace, save))

    def _launch(self, sides: Sequence[Side], pace: Pacing, save: str | None) -> dict[SideName, Timings]:
        if self.pairing == "lockstep":
            order = pacing.turn_order(pace.rounds, self.rng)
            return self.conductor.launch(sides, pace.warm_up, pace.turn, order, save=save)
        timings: dict[SideName, Timings] = {}
        for side in sides:
            timings |= self.conductor.launch([side], pace.warm_up, pace.turn, [0] * pace.rounds, save=save)
        return timings


def time_sides(
    launcher: Launcher, pace: Pacing, design: Design, deadline: float, is_clear: Question
) -> dict[SideName, list[Timings]]:
    """The data is looked at only where the design says, since each look spends error rate."""
    paired = len(launcher.sides) == 2
    timings: dict[SideName, list[Timings]] = {side.name: [] for side in launcher.sides}
    orders = launcher.start_orders(design.looks[-1] if paired else design.looks[1], deadline)
    for count, sides in enumerate(orders, 1):
        for name, timing in launcher.launch(sides, pace).items():
            timings[name].append(timing)
        progress.tick(f"launch {count}")
        if paired and count in design.looks and is_clear(*summaries(timings)):
            break
    return timings


def summaries(timings: Mapping[SideName, Sequence[Timings]]) -> tuple[list[Launch], list[Launch]]:
    return [each.summary() for each in timings["base"]], [each.summary() for each in timings["head"]]
