"""The timing pass: launch after launch, until the answer is clear or the budget ends."""

import random
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from ci_prof import progress
from ci_prof.measure import pacing
from ci_prof.measure.launch import Conductor, Side, Timings
from ci_prof.measure.pacing import Pacing
from ci_prof.records.cases import SideName
from ci_prof.records.plan import Design
from ci_prof.records.results import Launch, Pairing

# Given the launches of the base and of head so far, whether measuring can stop.
IsClear = Callable[[Sequence[Launch], Sequence[Launch]], bool]


@dataclass(frozen=True)
class Launcher:
    """Launches the sides of one case, each starting first equally often."""

    conductor: Conductor
    sides: Sequence[Side]
    pairing: Pairing
    rng: random.Random

    def start_orders(self, count: int) -> list[list[Side]]:
        orders = [list(self.sides), list(reversed(self.sides))]
        pairs = (self.rng.sample(orders, 2) for _ in range(0, count, 2))
        return [order for pair in pairs for order in pair][:count]

    def launch(self, sides: Sequence[Side], pace: Pacing, save: str | None = None) -> dict[SideName, Timings]:
        if self.pairing == "lockstep":
            order = pacing.turn_order(pace.rounds, self.rng)
            return self.conductor.launch(sides, pace.warm_up, pace.turn, order, save=save)
        timings: dict[SideName, Timings] = {}
        for side in sides:
            timings |= self.conductor.launch([side], pace.warm_up, pace.turn, [0] * pace.rounds, save=save)
        return timings


def time_sides(
    launcher: Launcher, pace: Pacing, design: Design, deadline: float, is_clear: IsClear
) -> dict[SideName, list[Timings]]:
    """At least one launch. The data is looked at only where the design says, since each look spends error rate."""
    paired = len(launcher.sides) == 2
    timings: dict[SideName, list[Timings]] = {side.name: [] for side in launcher.sides}
    started = time.monotonic()
    for count, sides in enumerate(launcher.start_orders(design.looks[-1] if paired else design.least_launches), 1):
        for name, timing in launcher.launch(sides, pace).items():
            timings[name].append(timing)
        progress.tick(f"launch {count}")
        now = time.monotonic()
        if now + (now - started) / count > deadline:
            break
        if paired and count in design.looks:
            base, head = ([timing.summary() for timing in timings[name]] for name in ("base", "head"))
            if is_clear(base, head):
                break
    return timings
