"""Divides a pull request's false-alarm rate among its cases, their noisy metrics and the looks at their data."""

import math

from ci_prof.compare import statistics
from ci_prof.records.cases import METRICS, Gates
from ci_prof.records.plan import Design

# The looks, as multiples of the least number of launches. The last is also the most launches that a case gets.
LOOK_STEPS = (1, 1.5, 2.5, 5, 10, 40)


def design(false_alarm_pct: float, cases: int, gates: Gates) -> Design:
    """Bonferroni's division: it holds however the tests depend on each other, so shards need share nothing.

    A metric's rate is two-sided. Its gate on change can spend one half, and its limit the other.
    """
    gated = (name for name, gate in gates.metrics.items() if gate.change_pct is not None or gate.limit is not None)
    alpha = false_alarm_pct / 100 / cases / max(1, sum(not METRICS[name].exact for name in gated))
    least = statistics.least_samples(alpha / len(LOOK_STEPS))
    # Even numbers, so that each side has started first equally often.
    return Design(alpha=alpha, looks=tuple(2 * math.ceil(least * step / 2) for step in LOOK_STEPS))
