"""How long to warm up, how long a turn is and how many make a launch, from what a model has shown. All pure."""

import itertools
import math
import random
import statistics
from collections.abc import Sequence
from dataclasses import dataclass

from ci_prof.launching.timings import Timings, Turn

# The first look at a side: long enough to see a fast model's warm-up, and one inference of a slow one.
PROBE = Turn(keep_count=1, keep_ns=40_000_000)
# Turns that are kept whole, to see how long a side takes to win back the caches from the other.
CALIBRATION = Turn(keep_count=3, keep_ns=7_000_000)
# They last this long, or this part of a short budget.
CALIBRATION_NS, CALIBRATION_PART = 120_000_000, 0.1
CALIBRATION_ROUNDS = (2, 8)
# Refilling the caches takes a few milliseconds at most, which is lost in an inference this long.
SLOW_NS = 100_000_000

# An inference within this factor of the steady level counts as settled. Asking for less would discard every other
# inference of most models, and noise falls only with the number that are kept.
SETTLED = 1.04
# Sides this close in speed share their evidence, so that noise on either one does not slow the whole case down.
ALIKE = 1.25
LEAST_KEEP_NS = 500_000
LEAST_LAUNCH_NS = 100_000_000
MOST_ROUNDS = 48
# A scenario's pass is short if it takes no longer. A longer one is cut into turns of STRIDE_NS.
SHORT_PASS_NS = 100_000_000
STRIDE_NS = 30_000_000
LEAST_SHORT_PASSES = 4
# Sides whose probes are within this factor, which allows for their noise, cut a short pass into turns of this length.
CLOSE, CLOSE_TURN_NS = 2.5, 1_000_000


@dataclass(frozen=True)
class Pacing:
    warm_up: Turn
    turn: Turn
    rounds: int
    # An estimate for all sides, which real launches then replace.
    launch_s: float
    # After the rounds, each side takes this many turns in a row: one pass that the other does not interrupt.
    solo_turns: int = 0


def latency_ns(probe: Timings) -> float:
    samples = probe.samples_ns
    return statistics.median(samples[len(samples) // 2 :])


def is_slow(probes: Sequence[Timings]) -> bool:
    return max(map(latency_ns, probes)) >= SLOW_NS


def calibration(probes: Sequence[Timings], budget_s: float) -> Pacing:
    least, most = CALIBRATION_ROUNDS
    span_ns = min(CALIBRATION_NS, CALIBRATION_PART * budget_s * 1e9)
    rounds = min(most, max(least, _even(span_ns / _round_ns(CALIBRATION, probes))))
    return Pacing(_warm_up(probes), CALIBRATION, rounds, launch_s=0)


def choose(probes: Sequence[Timings], calibrations: Sequence[Timings] = ()) -> Pacing:
    """Every side gets the same rule, so that the method cannot favour one."""
    turns = [each.turns_ns for each in calibrations]
    if turns and _are_alike(probes):
        turns = [[turn for own in turns for turn in own]]
    settle_ns = max(map(_settling_ns, turns), default=0)
    turn = Turn(settle_ns, keep_count=1, keep_ns=max(LEAST_KEEP_NS, settle_ns))
    warm_up = _warm_up(probes)
    start_ns = sum(probe.load_ns + probe.first_inference_ns + warm_up.settle_ns for probe in probes)
    round_ns = _round_ns(turn, probes)
    # Launches differ from each other, so many short ones beat a few long ones, until starting them costs too much.
    rounds = 1 if is_slow(probes) else min(MOST_ROUNDS, _even(max(LEAST_LAUNCH_NS, start_ns) / round_ns))
    return Pacing(warm_up, turn, rounds, (start_ns + rounds * round_ns) / 1e9)


def in_steps(pace: Pacing, probes: Sequence[Timings], pass_s: float, *, in_lockstep: bool = True) -> Pacing:
    """For a scenario: by counts in the place of times, so that the sides stay at one position, and in whole passes.

    No step is discarded within a pass, since any one may be the slow one. `pass_s` is what one pass of all sides
    takes, with its loading and preparation.
    """
    step_ns, steps = max(map(latency_ns, probes)), max(probe.steps for probe in probes)

    def counted(turn: Turn) -> Turn:
        kept = max(turn.keep_count, math.ceil(turn.keep_ns / step_ns))
        return Turn(keep_count=kept, settle_count=math.ceil(turn.settle_ns / step_ns))

    pass_ns, turn, rounds, solo_turns = steps * step_ns, counted(pace.turn), pace.rounds, 0
    if steps > 1 and pass_ns > SHORT_PASS_NS:
        turn = Turn(keep_count=math.ceil(steps / min(MOST_ROUNDS, steps, _even(pass_ns / STRIDE_NS))))
        rounds = math.ceil(steps / turn.keep_count)
    elif steps > 1:
        turn = Turn(keep_count=steps * math.ceil(turn.keep_count / steps))
        rounds = min(MOST_ROUNDS, max(LEAST_SHORT_PASSES, _even(LEAST_LAUNCH_NS / 2 / (turn.keep_count * step_ns))))
        close = math.ceil(CLOSE_TURN_NS / step_ns)
        # Two whole passes in a row meet different noise, which hides a small change.
        if in_lockstep and _are_alike(probes, CLOSE) and 2 * close <= steps:
            rounds, solo_turns = _even(rounds * turn.keep_count / close), math.ceil(steps / close)
            turn = Turn(keep_count=close)
    timed_s = len(probes) * (rounds + solo_turns) * turn.keep_count * step_ns / 1e9
    return Pacing(counted(pace.warm_up), turn, rounds, max(pace.launch_s, timed_s) + pass_s, solo_turns)


def turn_order(rounds: int, rng: random.Random) -> list[int]:
    """Each of two sides goes first in half of the rounds, chosen at random."""
    firsts = [index % 2 for index in range(rounds)]
    rng.shuffle(firsts)
    return [side for first in firsts for side in (first, 1 - first)]


def _warm_up(probes: Sequence[Timings]) -> Turn:
    """As long as it took to first reach the steady level. Noise only adds to that, so of like sides the less counts."""

    def cold_ns(probe: Timings) -> int:
        steady_ns = latency_ns(probe) * SETTLED
        return sum(itertools.takewhile(lambda time: time > steady_ns, probe.samples_ns))

    return Turn(settle_ns=(min if _are_alike(probes) else max)(map(cold_ns, probes)))


def _are_alike(probes: Sequence[Timings], factor: float = ALIKE) -> bool:
    return max(map(latency_ns, probes)) <= factor * min(map(latency_ns, probes))


def _settling_ns(turns: Sequence[Sequence[int]]) -> int:
    """The time that covers those places at the start of a turn that are surely slower than the turn's second half."""
    steadies = [statistics.median(turn[len(turn) // 2 :]) for turn in turns]
    cold = []
    for times in zip(*turns, strict=False):
        ratios = [time / steady for time, steady in zip(times, steadies, strict=True)]
        typical = statistics.median(ratios)
        # About one and a half standard errors of the median.
        doubt = 3 * statistics.median(abs(ratio - typical) for ratio in ratios) / math.sqrt(len(ratios))
        if typical - doubt <= SETTLED:
            break
        cold.append(statistics.median(times))
    # Halfway through the last cold one, so that jitter does not change how many are discarded.
    return round(sum(cold) - cold[-1] / 2) if cold else 0


def _round_ns(turn: Turn, probes: Sequence[Timings]) -> float:
    """By the fastest inferences: load slows a probe, and would leave fewer rounds just when more are needed."""
    return sum(
        latency * (math.ceil(turn.settle_ns / latency) + max(turn.keep_count, math.ceil(turn.keep_ns / latency)))
        for latency in (min(probe.samples_ns) for probe in probes)
    )


def _even(number: float) -> int:
    return 2 * math.ceil(number / 2)
