"""Divides a pull request's false-alarm rate among its cases, their noisy metrics and the looks at their data."""

import math

from ci_prof.compare import statistics
from ci_prof.records.cases import METRICS, Gates, MetricName
from ci_prof.records.plan import Design

# The looks, as multiples of the least number of launches. The last is also the most launches that a case gets.
LOOK_STEPS = (1, 1.5, 2.5, 4, 6, 10, 40)


def design(false_alarm_pct: float, cases: int, gates: Gates) -> Design:
    """Bonferroni's division: it holds however the tests depend on each other, so shards need share nothing.

    Latency has half of a case's rate, and the other noisy metrics that have a gate share the rest. A metric's rate is
    two-sided: its gate on change can spend one side, and its limit the other.
    """
    half = false_alarm_pct / 100 / cases / 2
    gated = (name for name, gate in gates.metrics.items() if gate.change_pct is not None or gate.limit is not None)
    others = [name for name in gated if name != "latency" and not METRICS[name].exact]
    alphas: dict[MetricName, float] = {"latency": half}
    alphas.update((name, half / len(others)) for name in others)
    least = statistics.least_samples(half / 2 / (len(LOOK_STEPS) - 1))
    # Even numbers, so that each side has started first equally often.
    looks = tuple(2 * math.ceil(least * step / 2) for step in LOOK_STEPS)
    return Design(alphas=alphas, looks=looks)
