"""Other tools' default rules for calling a regression, applied to what their way of measuring would record."""

import math
import random
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from scipy import stats

from benchmarks.direct import Solo

PROCESS_PAIRS = 20
# What starting one of the short processes costs, which comes out of its share of the time.
PROCESS_START_S = 0.02


@dataclass(frozen=True)
class Recording:
    """One side: every inference of one long process, and the median of each of many short ones."""

    long_process: list[float]
    short_processes: list[float]


def record(sides: Sequence[Solo], seconds: float, rng: random.Random) -> list[Recording]:
    """Each neighbouring pair of `sides` gets `seconds` by each of the two ways, in either direction equally often."""
    order = list(range(len(sides)))[:: rng.choice((1, -1))]
    long = {index: sides[index].samples_ns(seconds / 2) for index in order}
    short: dict[int, list[float]] = {index: [] for index in order}
    for _ in range(PROCESS_PAIRS):
        order.reverse()
        for index in order:
            samples = sides[index].samples_ns(seconds / 2 / PROCESS_PAIRS - PROCESS_START_S)
            short[index].append(float(np.median(samples)))
    return [Recording(list(long[index]), short[index]) for index in range(len(sides))]


def _action_benchmark(base: Recording, head: Recording, _history: Sequence[Recording]) -> bool:
    return bool(np.mean(head.long_process) > 2 * np.mean(base.long_process))


def _asv(base: Recording, head: Recording, _history: Sequence[Recording]) -> bool:
    if np.median(head.long_process) <= 1.1 * np.median(base.long_process):
        return False
    return bool(stats.mannwhitneyu(base.long_process, head.long_process, use_continuity=False).pvalue < 0.002)


def _bencher(_base: Recording, head: Recording, history: Sequence[Recording]) -> bool:
    """A one-sided 99% prediction interval over the last 64 runs."""
    means = np.array([np.mean(run.long_process) for run in history[-64:]])
    margin = stats.t.ppf(0.99, len(means) - 1) * means.std(ddof=1) * math.sqrt(1 + 1 / len(means))
    return bool(np.mean(head.long_process) > means.mean() + margin)


def _conbench(_base: Recording, head: Recording, history: Sequence[Recording]) -> bool:
    """The fastest inference is five deviations over the mean of earlier runs' fastest, lone spikes left out."""
    fastest = np.array([min(run.long_process) for run in history[-100:]])
    steps = np.diff(fastest)
    ordinary = (steps >= np.quantile(steps, 0.05)) & (steps <= np.quantile(steps, 0.95))
    jumps = np.zeros(len(fastest) + 1, bool)
    for index, step in enumerate(steps):
        seen = steps[: index + 1][ordinary[: index + 1]]
        jumps[index + 1] = len(seen) > 1 and abs(step - seen.mean()) > 5 * seen.std(ddof=1)
    kept = fastest[~(jumps[:-1] & jumps[1:])]
    residuals = np.append(0, kept[1:] - (np.cumsum(kept) / np.arange(1, len(kept) + 1))[:-1])
    return bool(min(head.long_process) - kept.mean() > 5 * residuals.std(ddof=1))


def _pyperf(base: Recording, head: Recording, _history: Sequence[Recording]) -> bool:
    """Student's test at 95%. pyperf's table has no row between 30 and 40 degrees of freedom."""
    return bool(stats.ttest_ind(head.short_processes, base.short_processes).statistic >= stats.t.ppf(0.975, 30))


def _pinpoint(base: Recording, head: Recording, _history: Sequence[Recording]) -> bool:
    """The smaller p of Kolmogorov-Smirnov and Mann-Whitney, after 10 pairs and, if still open, after 20."""
    for count, give_up_above in ((10, 0.5708), (20, 0.1)):
        old, new = base.short_processes[:count], head.short_processes[:count]
        root = math.sqrt(count / 2)
        by_shape = stats.kstwobign.sf((root + 0.12 + 0.11 / root) * stats.ks_2samp(old, new).statistic)
        p = min(by_shape, stats.mannwhitneyu(old, new, method="asymptotic").pvalue)
        if np.mean(new) < np.mean(old) or p > give_up_above:
            return False
        if p <= 0.05:
            return True
    return False


# Each takes the base, head, and the base's recordings from the other trials.
RULES: dict[str, Callable[[Recording, Recording, Sequence[Recording]], bool]] = {
    "github-action-benchmark": _action_benchmark,
    "asv": _asv,
    "Bencher": _bencher,
    "Conbench": _conbench,
    "pyperf": _pyperf,
    "Pinpoint": _pinpoint,
}
