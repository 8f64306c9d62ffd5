"""Estimates with intervals. All work on logarithms of ratios, so swapping the sides only changes a sign."""

import functools
import math
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import NormalDist, median

import numpy as np
from numpy.typing import NDArray

# Past this, the normal approximation is close, and errs on the wide side in the far tails.
MOST_EXACT = 200
# With fewer degrees of freedom, the spread between jobs is too uncertain to give a useful interval.
LEAST_FREEDOM = 4


@dataclass(frozen=True)
class Estimate:
    """`interval` is None when there is too little data to reach the wanted confidence."""

    value: float
    interval: tuple[float, float] | None


def least_samples(alpha: float) -> int:
    """Under pure noise, n samples all have one sign with probability 2/2**n, so fewer can never reach `alpha`."""
    return math.ceil(math.log2(2 / alpha))


def centre(samples: Sequence[float], alpha: float, spreads: Sequence[float] | None = None) -> Estimate:
    """The Hodges-Lehmann estimate, with the interval that inverts Wilcoxon's signed-rank test.

    It assumes only that the samples are independent and symmetric about their centre. For differences between equal
    sides, the random order of launches and turns makes them so, whatever the noise.

    With `spreads`, each sample is ranked in units of its own, so one from a noisy moment counts for less. The test
    stays exact as long as a spread does not depend on its sample's sign.
    """
    values = np.asarray(samples, float)
    first, second = _pairs(len(values))
    weights = _weights(spreads) if spreads else np.ones(len(values))
    share = weights[second] / (weights[first] + weights[second])
    averages = np.sort(values[first] + share * (values[second] - values[first]))
    cut = _critical_rank_sum(len(values), alpha)
    interval = (float(averages[cut]), float(averages[-1 - cut])) if cut >= 0 else None
    middle = len(averages) // 2
    return Estimate(float(averages[middle] + averages[-1 - middle]) / 2, interval)


def against_jobs(value: float, level: Sequence[float], groups: Sequence[Sequence[float]], alpha: float) -> Estimate:
    """How far a new job's `value` is from the mean of the `level` jobs, with Student's prediction interval.

    Each of `groups` holds jobs that measured one model, so the spread within them is what differs from job to job.
    """
    difference = value - float(np.mean(level))
    freedom = sum(len(group) - 1 for group in groups)
    if freedom < LEAST_FREEDOM:
        return Estimate(difference, None)
    from scipy.special import stdtrit

    spread = math.sqrt(sum(float(np.var(group)) * len(group) for group in groups) / freedom)
    margin = float(stdtrit(freedom, 1 - alpha / 2)) * spread * math.sqrt(1 + 1 / len(level))
    return Estimate(difference, (difference - margin, difference + margin))


def percent(log_ratio: float) -> float:
    # A margin from few jobs at a high confidence can be beyond what a float holds.
    return 100 * math.expm1(min(log_ratio, 50))


@functools.lru_cache(maxsize=16)
def _pairs(count: int) -> tuple[NDArray[np.intp], ...]:
    """The places of every two samples, and of each with itself."""
    return np.triu_indices(count)


def _weights(spreads: Sequence[float]) -> NDArray[np.float64]:
    """Part of the typical spread is added to each, for the offset between launches that no spread within one shows."""
    scales = np.hypot(spreads, median(spreads) / 2)
    return 1 / scales if scales.all() else np.ones(len(scales))


@functools.cache
def _critical_rank_sum(count: int, alpha: float) -> int:
    """The largest sum of signed ranks whose lower tail is within alpha/2, or -1 if there is none."""
    total = count * (count + 1) // 2
    if count > MOST_EXACT:
        deviation = math.sqrt(total * (2 * count + 1) / 12)
        return math.floor(total / 2 + NormalDist().inv_cdf(alpha / 2) * deviation - 0.5)
    chances = np.zeros(total + 1)
    chances[0] = 1
    for rank in range(1, count + 1):
        chances[rank:] += chances[:-rank].copy()
        chances /= 2
    return int(np.searchsorted(np.cumsum(chances), alpha / 2, side="right")) - 1


def of_differences(differences: Sequence[float], alpha: float) -> Estimate:
    """The mean of paired differences, with Student's interval, or with Tango's where each is -1, 0 or 1."""
    from scipy.special import stdtrit

    values, mean = np.asarray(differences, float), float(np.mean(differences))
    if np.isin(values, (-1, 0, 1)).all():
        gains, losses = int((values > 0).sum()), int((values < 0).sum())
        low, high = (_tango_bound(*counts, len(values), alpha) for counts in ((gains, losses), (losses, gains)))
        return Estimate(mean, (low, -high))
    if len(values) < 2:
        return Estimate(mean, None)
    margin = float(stdtrit(len(values) - 1, 1 - alpha / 2) * values.std(ddof=1)) / math.sqrt(len(values))
    return Estimate(mean, (max(-1, mean - margin), min(1, mean + margin)))


def _tango_bound(gains: int, losses: int, count: int, alpha: float) -> float:
    """The least difference that the score test of Tango (1998) does not reject."""
    critical = NormalDist().inv_cdf(1 - alpha / 2)

    def is_rejected(difference: float) -> bool:
        linear = (2 * count - gains + losses) * difference - gains - losses
        root = math.sqrt(max(0, linear**2 + 8 * count * losses * difference * (1 - difference)))
        variance = count * ((root - linear) / (2 * count) + difference * (1 - difference))
        return gains - losses - count * difference > critical * math.sqrt(max(0, variance))

    low, high = -1.0, (gains - losses) / count
    for _ in range(40):
        middle = (low + high) / 2
        low, high = (middle, high) if is_rejected(middle) else (low, middle)
    return low
