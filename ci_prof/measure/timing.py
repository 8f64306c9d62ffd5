"""The timing pass: launch after launch, until the answer is clear, or the budget ends with nothing in doubt."""

import random
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace

from ci_prof import progress
from ci_prof.launching.conductor import Launching
from ci_prof.launching.side import Side
from ci_prof.launching.timings import Timings
from ci_prof.measure import pacing
from ci_prof.measure.monitor import Monitor
from ci_prof.measure.pacing import Pacing
from ci_prof.records.cases import Look, SideName
from ci_prof.records.plan import Design
from ci_prof.records.results import Launch, Pairing
from ci_prof.records.sustained import SustainedRun

LEAST_OVERTIME_S = 60

Question = Callable[[Sequence[Launch], Sequence[Launch]], bool]


@dataclass(frozen=True)
class Referee:
    """What measuring asks of the statistics, about the launches of the base and of head so far."""

    is_clear: Question
    has_moved: Question
    is_undecided: Callable[[Sequence[Launch], Sequence[Launch], Look], bool]
    is_over_sustained_gate: Callable[[Sequence[SustainedRun], Sequence[SustainedRun]], bool] = lambda *_: False


@dataclass(frozen=True)
class Launcher:
    """Launches the sides of one case, each starting first equally often."""

    conductor: Launching
    sides: Sequence[Side]
    pairing: Pairing
    rng: random.Random
    monitor: Monitor = field(default_factory=Monitor)

    def clock(self) -> float:
        """It stands still while the device cools, so that waiting costs a case none of its budget."""
        return time.monotonic() - self.monitor.lost_s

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
        return self.monitor.steady(lambda: self._launch(sides, pace, save))

    def _launch(self, sides: Sequence[Side], pace: Pacing, save: str | None) -> dict[SideName, Timings]:
        if self.pairing == "lockstep":
            order = pacing.turn_order(pace.rounds, self.rng) + [0] * pace.solo_turns + [1] * pace.solo_turns
            return self.conductor.launch(sides, pace.warm_up, pace.turn, order, save=save)
        timings: dict[SideName, Timings] = {}
        for side in sides:
            timings |= self.conductor.launch([side], pace.warm_up, pace.turn, [0] * pace.rounds, save=save)
        return timings


@dataclass
class Series:
    """The timed launches of one case. They are looked at only where the design says: each look spends error rate."""

    launcher: Launcher
    pace: Pacing
    design: Design
    referee: Referee
    timings: dict[SideName, list[Timings]] = field(default_factory=dict)
    launches: dict[SideName, list[Launch]] = field(default_factory=dict)
    overtime_s: float = 0

    @property
    def has_moved(self) -> bool:
        return "base" in self.launches and self.referee.has_moved(*self._sides)

    def run_until(self, deadline: float, most: int | None = None) -> None:
        is_paired = len(self.launcher.sides) == 2
        for _ in self._looks(most or self.design.looks[-1 if is_paired else 1], deadline):
            if is_paired and self.referee.is_clear(*self._sides):
                return

    def go_on_while_undecided(self, budget_s: float) -> None:
        """An estimate over a gate or a limit must not pass for want of launches."""
        if not self.referee.is_undecided(*self._sides, "last"):
            return
        started = self.launcher.clock()
        for _ in self._looks(self.design.looks[-1], started + max(LEAST_OVERTIME_S, 2 * budget_s)):
            if not self.referee.is_undecided(*self._sides, "early"):
                break
        self.overtime_s = self.launcher.clock() - started

    @property
    def _sides(self) -> tuple[list[Launch], list[Launch]]:
        return self.launches.get("base", []), self.launches["head"]

    def _looks(self, most: int, deadline: float) -> Iterator[None]:
        """Makes up to `most` more launches, and pauses at each look."""
        for sides in self.launcher.start_orders(most, deadline):
            for name, own in self.launcher.launch(sides, self.pace).items():
                started_first = name == sides[0].name if len(sides) == 2 else None
                timing = replace(own, started_first=started_first, solo_turns=self.pace.solo_turns)
                self.timings.setdefault(name, []).append(timing)
                self.launches.setdefault(name, []).append(timing.summary())
            progress.tick(f"launch {(count := len(self.launches['head']))}")
            if count in self.design.looks:
                yield
