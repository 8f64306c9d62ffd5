import math
import random
from collections import Counter

import pytest

from ci_prof.launching.timings import Timings, Turn
from ci_prof.measure import pacing, timing


def timings(*turns, load_ns=10**6):
    return Timings(load_ns, turns[0][0], 10**7, [list(turn) for turn in turns])


def steady(latency_ns):
    return timings([latency_ns] * 20)


def discarded(turn, times):
    return next(count for count in range(len(times)) if sum(times[:count]) >= turn.settle_ns)


def test_a_memory_bound_model_discards_the_inferences_that_refill_the_cache():
    evicted = [630_000, 445_000, 358_000, 326_000, *[310_000] * 12]
    pace = pacing.choose([steady(310_000), steady(10**6)], [timings(*[evicted] * 8), timings(*[[10**6] * 7] * 8)])
    assert discarded(pace.turn, evicted) == 4
    assert pace.turn.keep_ns >= pace.turn.settle_ns


def test_noise_alone_discards_nothing():
    rng = random.Random(0)

    def noisy():
        return timings(*([round(2.4e6 * rng.gauss(1, 0.025)) for _ in range(3)] for _ in range(8)))

    discards = [pacing.choose([steady(2_400_000)] * 2, [noisy(), noisy()]).turn.settle_ns > 0 for _ in range(100)]
    assert sum(discards) <= 3


def test_warm_up_lasts_as_long_as_the_slower_starter_needed():
    ramp = timings([3 * 10**6, 2 * 10**6, 1_500_000, *[10**6] * 17])
    assert pacing.choose([steady(10**5), ramp]).warm_up == pacing.choose([ramp, ramp]).warm_up == Turn(6_500_000)
    # A like side that started at once shows that the ramp was the machine's.
    assert pacing.choose([steady(10**6), ramp]).warm_up == Turn()


@pytest.mark.parametrize("latency_ns", [30_000, 300_000, 2_500_000, 40_000_000])
def test_a_launch_has_balanced_rounds_and_a_similar_length_at_any_speed(latency_ns):
    pace = pacing.choose([steady(latency_ns)] * 2)
    assert pace.rounds % 2 == 0
    assert 0.04 < pace.launch_s < 0.3


@pytest.mark.parametrize(("budget_s", "rounds"), [(0.1, 2), (0.5, 4), (5, 8), (600, 8)])
def test_only_a_short_budget_shortens_the_calibration(budget_s, rounds):
    assert pacing.calibration([steady(10**6)] * 2, budget_s).rounds == rounds


def test_a_model_that_takes_seconds_runs_once_a_launch():
    pace = pacing.choose([timings([3 * 10**9])] * 2)
    assert (pace.rounds, pace.warm_up, pace.turn.settle_ns, pace.turn.keep_count) == (1, Turn(), 0, 1)


def test_each_side_goes_first_equally_often_in_no_fixed_order():
    rng = random.Random(0)
    orders = [pacing.turn_order(10, rng) for _ in range(20)]
    assert all(sum(order[::2]) == sum(order[1::2]) == 5 for order in orders)
    assert len(set(map(tuple, orders))) > 10
    starts = [order[0] for order in timing.Launcher(None, "ab", "lockstep", rng).start_orders(40, math.inf)]
    assert Counter(starts) == {"a": 20, "b": 20}
    assert len(set(starts[::2])) == 2


def test_no_launch_starts_that_would_end_after_the_deadline(monkeypatch):
    clock = [0]
    monkeypatch.setattr(timing.time, "monotonic", lambda: clock[0])
    for _ in timing.Launcher(None, "ab", "lockstep", random.Random(0)).start_orders(100, deadline=10):
        clock[0] += 3
    assert clock == [9]
