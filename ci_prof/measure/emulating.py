"""An emulated case: a quick count of each side, and then, where it is needed, a pass with all of the arithmetic.

A kernel's loop takes the same path whatever its values are, and computing them is nearly all of an emulator's time.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace

from ci_prof import progress
from ci_prof.errors import RunnerHangError
from ci_prof.launching.failures import SideError
from ci_prof.launching.side import Side
from ci_prof.measure.case_run import CaseRun
from ci_prof.measure.observing import FalseValuesError, Observer, OverLimitError
from ci_prof.measure.probe import Probe, probe
from ci_prof.measure.side_folders import SideFolders
from ci_prof.records.cases import SideName
from ci_prof.records.results import Observation, Unchecked
from ci_prof.records.work import WorkKind, amount
from ci_prof.units import format_quantity

# A model with fewer is computed whole in its first pass. The larger limit is for one that may need a second.
QUICK_MULTIPLIES, LEAST_MULTIPLIES = 30_000_000, 1_000_000
# Outputs that the command does not ask for are still compared if that takes no longer than this.
GLANCE_S = 5
# The instructions by which the two ways of a branch may differ, and the part of a count that may be in doubt for that.
INSTRUCTIONS_A_BRANCH, MOST_DOUBT = 20, 0.001
# What QEMU takes for one of each on a server's core. Fixed figures make every machine check the same outputs.
_EMULATING_NS: dict[WorkKind, float] = {
    "vector_products": 4, "za_products": 9, "outer_products_32": 9, "outer_products_16": 20, "outer_products_8": 1,
}  # fmt: skip
_INSTRUCTION_NS = 5


class TooSlowError(Exception):
    """Not even the count of the first side ends within the target's limit."""


@dataclass(frozen=True)
class _Pass:
    probe: Probe
    observation: Observation

    @property
    def observed(self) -> Probe:
        return replace(self.probe, result=self.probe.result.replace(observation=self.observation))

    @property
    def whole_s(self) -> float:
        """How long it is expected to take with its arithmetic."""
        work, inferences = self.observation.work, 1 + self.probe.folders.runtime.cold_inferences
        computing_ns = sum(each_ns * amount(work, kind) for kind, each_ns in _EMULATING_NS.items())
        return inferences * (computing_ns + _INSTRUCTION_NS * (self.observation.instructions or 0)) / 1e9

    @property
    def is_in_doubt(self) -> bool:
        """Whether its count could differ with the model's true values."""
        in_doubt = INSTRUCTIONS_A_BRANCH * amount(self.observation.work, "value_branches")
        return self.observation.arithmetic_left_out and in_doubt > MOST_DOUBT * (self.observation.instructions or 0)


def observe(
    case_run: CaseRun, folders: Mapping[SideName, SideFolders]
) -> tuple[dict[SideName, Probe], Unchecked | None]:
    """Each side's result has its observation."""
    computing, can_compare = case_run.planned.measuring.computing, _can_compare(case_run, folders)
    passes = _counts(case_run, folders, QUICK_MULTIPLIES if can_compare else LEAST_MULTIPLIES)
    partial = [each for each in passes.values() if each.observation.arithmetic_left_out]
    if not partial:
        return {name: each.observed for name, each in passes.items()}, None
    expected_s, in_doubt = max(each.whole_s for each in partial), any(each.is_in_doubt for each in partial)
    is_needed = in_doubt or computing == "always" or (computing == "to-compare" and can_compare)
    is_quick = can_compare and expected_s <= GLANCE_S
    if (is_needed or is_quick) and expected_s <= (case_run.planned.target.max_time_s or math.inf):
        return {name: _completed(case_run, passes[name]).observed for name in sorted(passes, reverse=True)}, None
    why = "too-slow" if is_needed else "not-needed"
    unchecked = Unchecked(why=why, expected_s=expected_s, count_may_differ=in_doubt)
    return {name: each.observed for name, each in passes.items()}, unchecked


def _counts(case_run: CaseRun, folders: Mapping[SideName, SideFolders], most_multiplies: int) -> dict[SideName, _Pass]:
    """The base comes first, so that a change cannot pass by making its model too slow to count."""
    planned, passes = case_run.planned, dict[SideName, _Pass]()
    for name in sorted(folders):
        progress.tick(f"counting {name}")
        try:
            passes[name] = _count(case_run, case_run.stage(name, folders[name]), folders[name], most_multiplies)
        except OverLimitError:
            if not (passes or planned.history):
                raise TooSlowError from None
            limit = format_quantity((planned.target.max_time_s or 0) * 1e9, "ns")
            message = f"Emulating head takes longer than the target's `max-time` of {limit}, though the base fits."
            raise SideError(name, "inference", RunnerHangError(f"{message} If that is meant, raise it.")) from None
    return passes


def _count(case_run: CaseRun, side: Side, folders: SideFolders, most_multiplies: int) -> _Pass:
    observer = replace(case_run.observer, limit_s=case_run.planned.target.max_time_s)
    follows_values = folders.runtime.follows_values(folders.model_folder)
    try:
        return _pass(replace(observer, most_multiplies=None if follows_values else most_multiplies), side, folders)
    except FalseValuesError:
        return _pass(observer, side, folders)


def _completed(case_run: CaseRun, counted: _Pass) -> _Pass:
    """It is expected to fit the limit, and is not cut short, so that a busy machine leaves nothing unchecked."""
    if not counted.observation.arithmetic_left_out:
        return counted
    side = counted.probe.side
    progress.tick(f"computing the outputs of {side.name}, in about {math.ceil(counted.whole_s)} s")
    return _pass(case_run.observer, side, counted.probe.folders)


def _pass(observer: Observer, side: Side, folders: SideFolders) -> _Pass:
    return _Pass(*probe(side, folders, observer.observe))


def _can_compare(case_run: CaseRun, folders: Mapping[SideName, SideFolders]) -> bool:
    gates, head = case_run.planned.gates, folders["head"].artifact.facts
    is_scored = bool(gates.accuracy and head.samples_digest)
    is_compared = bool(head.reference_digest or "base" in folders) and gates.output_tolerance_pct is not None
    return is_scored or is_compared
