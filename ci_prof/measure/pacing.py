"""How long to warm up, how long a turn is and how many make a launch, from what a model has shown. All pure."""

import math
import random
import statistics
from collections.abc import Sequence
from dataclasses import dataclass

from ci_prof.measure.launch import Timings, Turn

# The first look at a side: long enough to see a fast model's warm-up, and one inference of a slow one.
PROBE = Turn(keep_count=1, keep_ns=60_000_000)
# Turns that are kept whole, to see how long a side takes to win back the caches from the other.
CALIBRATION = Turn(keep_count=6, keep_ns=2_000_000)
CALIBRATION_ROUNDS = 4
# Refilling the caches takes a few milliseconds at most, which is lost in an inference this long.
SLOW_NS = 100_000_000

SETTLED = 1.02
LEAST_SETTLE_NS = 300_000
KEEP_NS = 500_000
LEAST_LAUNCH_NS = 60_000_000
MOST_ROUNDS = 64


@dataclass(frozen=True)
class Pacing:
    warm_up: Turn
    turn: Turn
    rounds: int
    # An estimate for all sides, which real launches then replace.
    launch_s: float


def latency_ns(probe: Timings) -> float:
    samples = probe.samples_ns
    return statistics.median(samples[len(samples) // 2 :])


def is_slow(probes: Sequence[Timings]) -> bool:
    return max(map(latency_ns, probes)) >= SLOW_NS


def settling_count(times_ns: Sequence[float]) -> int:
    """How many of a series come before it first reaches its steady level, which its second half defines."""
    steady = statistics.median(times_ns[len(times_ns) // 2 :])
    return next(index for index, time in enumerate(times_ns) if time <= steady * SETTLED)


def choose(probes: Sequence[Timings], calibrations: Sequence[Timings] = ()) -> Pacing:
    """Every side gets the same rule, so that the method cannot favour one."""
    warm_up_ns = max(sum(probe.samples_ns[: settling_count(probe.samples_ns)]) for probe in probes)
    settle_count = max((settling_count(_by_position(timings)) for timings in calibrations), default=0)
    turn = Turn(settle_count, LEAST_SETTLE_NS if calibrations else 0, keep_count=1, keep_ns=KEEP_NS)

    start_ns = sum(probe.load_ns + probe.first_inference_ns + warm_up_ns for probe in probes)
    round_ns = sum(_turn_ns(turn, latency_ns(probe)) for probe in probes)
    # Launches differ from each other, so many short ones beat a few long ones, until starting them costs too much.
    rounds = min(MOST_ROUNDS, math.ceil(max(LEAST_LAUNCH_NS, start_ns) / round_ns))
    rounds = 1 if is_slow(probes) else rounds + rounds % 2
    return Pacing(Turn(settle_ns=warm_up_ns), turn, rounds, (start_ns + rounds * round_ns) / 1e9)


def turn_order(rounds: int, rng: random.Random) -> list[int]:
    """Each of two sides goes first in half of the rounds, chosen at random."""
    firsts = [index % 2 for index in range(rounds)]
    rng.shuffle(firsts)
    return [side for first in firsts for side in (first, 1 - first)]


def _by_position(calibration: Timings) -> list[float]:
    """The least time at each place in a turn: interruptions only add, and an evicted cache adds every time."""
    return [min(times) for times in zip(*calibration.turns_ns, strict=False)]


def _turn_ns(turn: Turn, latency: float) -> float:
    settle = max(turn.settle_count, math.ceil(turn.settle_ns / latency))
    return latency * (settle + max(turn.keep_count, math.ceil(turn.keep_ns / latency)))
