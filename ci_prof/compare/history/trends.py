"""A case's history: the steps in it, and the breaks across which nothing compares."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from itertools import pairwise
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from ci_prof.compare.verdict import statistics
from ci_prof.errors import ToolError
from ci_prof.records.history import Point
from ci_prof.records.metrics import DEFAULT_GATES, FOLLOWED, METRICS, Gate, MetricName

# In points.
ACCURACY_STEP = Gate(floor=1)
# The runs that a level needs, so that one or two disturbed jobs make no step.
LEAST_RUNS = 3
# A step must save this many variances times log(runs) of squared error. BIC's 2 assumes noise without tails.
PENALTY = 6
# A run within this many deviations of a level may belong to it.
DOUBT = 2.5


@dataclass(frozen=True)
class Sample:
    commit: str | None
    measured_at: datetime
    point: Point


class Columns:
    """The samples by column, with 0 for a figure that one lacks."""

    def __init__(self, samples: Sequence[Sample]) -> None:
        points = [each.point for each in samples]
        rows = np.array([[point.values.get(name, 0) for name in FOLLOWED] for point in points], float)
        self.values = dict(zip(FOLLOWED, rows.reshape(-1, len(FOLLOWED)).T, strict=True))
        self.works = np.array([point.work for point in points])
        self._settings = np.unique([point.setting for point in points], return_inverse=True)[1]

    def comparable(self, metric: MetricName) -> list[NDArray[np.intp]]:
        """The samples that have the metric, in groups within which it compares. A file's figures compare anywhere."""
        known = np.flatnonzero(self.values[metric])
        settings = self._settings[known] * (METRICS[metric].of_files is None)
        return [known[settings == each] for each in np.unique(settings)]


@dataclass(frozen=True)
class Step:
    """It lies after the sample `good`, and at `bad` or before. If the model is the same there, the machine moved."""

    metric: MetricName
    good: int
    bad: int
    change_pct: float
    source: Literal["change", "machine"]


@dataclass(frozen=True)
class Break:
    index: int
    what: str


def breaks(samples: Sequence[Sample]) -> list[Break]:
    """Where each setting first appears, so that a pool of two kinds of machine has one break and not hundreds."""
    seen, found = {each.point.setting for each in samples[:1]}, []
    for index, (old, new) in enumerate(pairwise(each.point for each in samples), 1):
        if new.setting not in seen:
            seen.add(new.setting)
            names = {"device": "device", "os": "OS", "runner": "runner", "method": "method"}
            moved = [
                f"{name} {getattr(new, key) or 'unpinned'}"
                for key, name in names.items()
                if getattr(old, key) != getattr(new, key)
            ]
            found.append(Break(index, f"new {', '.join(moved)}" if moved else "other cores or tuning"))
    return found


def steps(table: Columns, metric: MetricName, gate: Gate | None = None) -> list[Step]:
    """Those that reach the gate, which is the default one unless it is given. No step spans two settings."""
    gate = gate or DEFAULT_GATES.get(metric, ACCURACY_STEP)
    found = []
    for group in table.comparable(metric):
        indices, logs, works = group.tolist(), np.log(table.values[metric][group]), table.works[group]
        for good, bad, before, after in _exact_moves(logs) if METRICS[metric].exact else _noisy_moves(logs):
            big_enough = abs(after - before) >= math.log1p((gate.change_pct or 0) / 100)
            if big_enough and abs(math.exp(after) - math.exp(before)) >= gate.floor:
                changes = [place for place in range(good + 1, bad + 1) if works[place] != works[place - 1]]
                first, last = (changes[0] - 1, changes[-1]) if changes else (good, bad)
                points = math.exp(after) - math.exp(before)
                change_pct = points if metric == "accuracy" else statistics.percent(after - before)
                found.append(
                    Step(metric, indices[first], indices[last], change_pct, "change" if changes else "machine")
                )
    return sorted(found, key=lambda step: step.bad)


def _exact_moves(logs: NDArray[np.float64]) -> list[tuple[int, int, float, float]]:
    return [(at, at + 1, logs[at], logs[at + 1]) for at in map(int, np.flatnonzero(np.diff(logs)))]


def _noisy_moves(logs: NDArray[np.float64]) -> list[tuple[int, int, float, float]]:
    """Each as the last run that is surely before it, the first that is surely after it, and the two levels."""
    if len(logs) < 2 * LEAST_RUNS:
        return []
    try:
        from ruptures import KernelCPD
    except ImportError:
        raise ToolError("Finding steps needs the package ruptures, which needs Python 3.11 to 3.13.") from None
    from scipy.ndimage import median_filter

    # From the differences of neighbours, which a step hardly moves. 0.954 is their median for a normal deviation of 1.
    deviation = max(float(np.median(np.abs(np.diff(logs)))) / 0.954, 1e-4)
    around = median_filter(logs, size=2 * LEAST_RUNS - 1, mode="mirror")
    tamed = np.clip(logs, around - DOUBT * deviation, around + DOUBT * deviation)
    search = KernelCPD(kernel="linear", min_size=LEAST_RUNS).fit((tamed - tamed[0]) / deviation)
    edges = [0, *map(int, search.predict(pen=PENALTY * math.log(len(logs))))]
    moves = []
    for start, at, end in zip(edges, edges[1:], edges[2:], strict=False):
        before, after = float(np.median(logs[start:at])), float(np.median(logs[at:end]))
        progress = (logs[start:end] - before) * np.sign(after - before) / deviation
        height, split = abs(after - before) / deviation, at - start
        surely_before = np.flatnonzero(progress[:split] < min(height - DOUBT, height / 2))
        surely_after = np.flatnonzero(progress[split:] > max(DOUBT, height / 2))
        good = start + int(surely_before[-1]) if len(surely_before) else start
        moves.append((good, at + int(surely_after[0]) if len(surely_after) else end - 1, before, after))
    return moves
