"""Reads the log of runners/native/stepped_clock.h, and gives the work between its ticks to operators."""

import bisect
from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from ci_prof.errors import DAMAGED_OBSERVER_LOG, RunnerError
from ci_prof.records.results import Node
from ci_prof.records.work import Work, total
from ci_prof.traces import kleidiai
from ci_prof.traces.categories import categorise
from ci_prof.traces.spans import Label


class _Stretch(NamedTuple):
    """What executed before a tick. `sme` and `sme2` are the instructions that came with those levels."""

    instructions: int
    sme: int
    sme2: int
    kernels: Counter[str]
    work: Work


class Ticks:
    """Each tick of the log has one of `works`."""

    def __init__(self, log: str, works: Sequence[Work]) -> None:
        ticks, kernels = [], Counter[str]()
        try:
            *lines, (last, start_us) = map(str.split, log.splitlines())
            for word, number, *rest in lines:
                if word == "kernel":
                    kernels[rest[0]] += int(number)
                else:
                    every, sme, sme2 = map(int, rest)
                    ticks.append((int(number) - int(start_us), (every, sme, sme2, kernels)))
                    kernels = Counter()
            self._stretches = [_Stretch(*counts, work) for (_, counts), work in zip(ticks, works, strict=True)]
        except (ValueError, IndexError):
            raise RunnerError(DAMAGED_OBSERVER_LOG) from None
        if last != "start":
            raise RunnerError(DAMAGED_OBSERVER_LOG)
        self._times_us = [time_us for time_us, _ in ticks]
        self._owners: dict[int, Label] = {}
        self._labels: dict[Label, None] = {}

    def claim(self, label: Label, start_us: int, end_us: int) -> None:
        """By the profile's times. An operator within another is claimed after it, and takes its own part away."""
        first, last = (bisect.bisect_right(self._times_us, time_us) for time_us in (start_us, end_us))
        self._owners |= dict.fromkeys(range(first, last), label)
        self._labels[label] = None

    def nodes(self, runtime: str) -> tuple[Node, ...]:
        """In the order of their first claims."""
        owned = defaultdict(list)
        for index, label in self._owners.items():
            owned[label].append(self._stretches[index])
        if not owned:
            raise RunnerError(f"The observer saw no node run. This {runtime} must be built with its profiler.")
        return tuple(
            Node(
                **label._asdict(),
                category=categorise(label.name),
                instructions=sum(each.instructions for each in owned[label]),
                kernels=_kernels(owned[label]),
                work=total(each.work for each in owned[label]),
            )
            for label in self._labels
        )


def _kernels(stretches: Sequence[_Stretch]) -> dict[str, int]:
    """SME instructions that no named kernel accounts for stand for one."""
    named = sum((each.kernels for each in stretches), Counter[str]())
    counts = {
        kleidiai.SME2_INSTRUCTIONS: sum(each.sme2 for each in stretches),
        kleidiai.SME_INSTRUCTIONS: sum(each.sme for each in stretches),
    }
    levels = {kleidiai.describe(name).isa for name in named}
    is_explained = "sme2" in levels or ("sme" in levels and not counts[kleidiai.SME2_INSTRUCTIONS])
    return dict(sorted(named.items())) | {name: count for name, count in counts.items() if count and not is_explained}
