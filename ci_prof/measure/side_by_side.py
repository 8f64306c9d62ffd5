"""Compares head's outputs with the base's, on the same inputs. Timing keeps its own inputs."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from ci_prof import temporary
from ci_prof.errors import RunnerHangError
from ci_prof.launching import calls
from ci_prof.launching.failures import SideError
from ci_prof.launching.side import Side
from ci_prof.measure import agreement, input_sets
from ci_prof.measure.case_run import CaseRun
from ci_prof.measure.input_sets import InputSet, names_in_head, tensors_of
from ci_prof.measure.probe import Probe
from ci_prof.models.feeds import Feed
from ci_prof.models.outputs import Output
from ci_prof.models.tensors import TensorSpec
from ci_prof.records.artifacts import TensorFile
from ci_prof.records.results import Agreement, OutputDeviation, same_work
from ci_prof.records.samples import SAMPLE_INPUTS_FILE

STATEFUL_CALLS = 3
# Fewer sets are tried where they would take longer than this.
MOST_S = 5
# An output that the base does not repeat is blamed only for a deviation of this many times the base's own.
BEYOND_CHANCE = 3
_REJECTED = "The base fails on signed or varied inputs, so outputs were compared on one plain input. Give it `samples`."
_RANDOM = "The base gives other values in each run for {}, so only a change far beyond that would show."


def compare(case_run: CaseRun, base: Probe, head: Probe) -> tuple[Agreement | None, list[str]]:
    """None where the sides cannot be given the same inputs."""
    if base.outputs is None or head.outputs is None:
        return None, []
    comparing = _Comparing(case_run, base, head)
    if is_alike := _are_fed_alike(base, head):
        comparing.found.append(agreement.with_base(head.outputs, base.outputs, same_types=comparing.same_types))
    gates = case_run.planned.gates
    is_same = same_work(base.result, head.result) and case_run.planned.runs_alike
    if not (is_same or gates.output_tolerance_pct is None) and _take_calls(base, head):
        if gates.base_outputs != "off":
            comparing.go_further(gates.output_tolerance_pct, is_alike=is_alike)
        elif is_alike and not case_run.planned.pair:
            # No verdict comes of it, but the report must not say that outputs agree on the word of one plain input.
            comparing.try_generated()
    return agreement.merged(comparing.found) if comparing.found else None, comparing.notes


def run(
    case_run: CaseRun,
    probe: Probe,
    head: Probe,
    sets: Sequence[InputSet],
    *,
    most_s: float | None = None,
    watched: Side | None = None,
) -> tuple[int, list[Output]]:
    """How many of the sets ran on the probe's side, and their outputs. A `watched` side gives its layers' too."""
    model, names = probe.side.artifact, names_in_head(probe, head)
    # An input that the other side lacks stays as it is timed.
    sets = [{**input_sets.timed(probe, head), **own} for own in sets]
    takes = [TensorSpec(v.dtype, v.shape, v.dim_order) if isinstance(v, TensorFile) else v for v in model.inputs]
    with temporary.folder("inputs") as scratch:
        with (path := scratch / SAMPLE_INPUTS_FILE).open("wb") as stream:
            groups = [[Feed(model.method, takes, [own[name] for name in names]).stored(stream)] for own in sets]
        side, patience_s = watched or probe.side, case_run.patience_s
        return calls.make(case_run.session, side, path, groups, patience_s, most_s=most_s, layers=bool(watched))


def can_share_inputs(base: Probe, head: Probe) -> bool:
    """Whether the inputs that both have are of one kind. Only a run tells whether each takes the other's sizes."""
    old = dict(zip(names_in_head(base, head), tensors_of(base), strict=True))
    new = dict(zip(input_sets.names_of(head), tensors_of(head), strict=True))
    return _take_calls(base, head) and all(
        len(old[name].shape) == len(new[name].shape) and ("float" in old[name].dtype) == ("float" in new[name].dtype)
        for name in old.keys() & new.keys()
    )


@dataclass
class _Comparing:
    case_run: CaseRun
    base: Probe
    head: Probe
    found: list[Agreement] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    @property
    def same_types(self) -> bool:
        """A model that takes another precision may give another."""
        planned = self.case_run.planned
        old, new = (sorted(each.dtype for each in tensors_of(side)) for side in (self.base, self.head))
        return old == new and planned.case_of("base").precision == planned.case.precision

    @property
    def keep_state(self) -> bool:
        return self.base.side.artifact.stateful or self.head.side.artifact.stateful

    def go_further(self, tolerance_pct: float, *, is_alike: bool) -> None:
        base, head, reference = self.base, self.head, self.head.result.reference_agreement
        is_witnessed = bool(reference and reference.is_within(tolerance_pct) and not reference.left_out)
        needs_base = not is_witnessed or self.case_run.planned.gates.base_outputs == "always"
        if can_share_inputs(base, head):
            if self.keep_state:
                self._try([input_sets.timed(base, head)] * STATEFUL_CALLS)
            if needs_base and not is_alike:
                # Both, since a change could bring an input that hides its fault.
                for side in (head,) if _is_newly_quantised(base, head) else (base, head):
                    self._try([input_sets.timed(side, head)])
            if self.found:
                self.try_generated()
        if not self.found and not reference and not head.result.model.samples_digest:
            self._add_mismatch("head does not take the inputs that the base takes")
        elif needs_base and self.found and not agreement.merged(self.found).is_within(tolerance_pct):
            self._allow_for_chance(tolerance_pct)

    def try_generated(self) -> None:
        """Only a model that was given neither inputs nor reference outputs needs them."""
        own = self.head.result
        if own.model.inputs_origin != "generated" or own.reference_agreement or not tensors_of(self.head):
            return
        sets = input_sets.generated(self.base, self.head)
        if not self._try(sets, head_must_run=True):
            self.notes.append(_REJECTED)
        elif masked := input_sets.masked(self.base, self.head, sets[0]):
            self._try(masked, head_must_run=True)

    def _try(self, sets: Sequence[InputSet], *, head_must_run: bool = False) -> bool:
        """Whether the base takes them. Each list is for a process of its own."""
        try:
            count, of_base = run(self.case_run, self.base, self.head, sets, most_s=MOST_S)
        except SideError:
            return False
        try:
            _, of_head = run(self.case_run, self.head, self.head, sets[:count])
        except SideError as failure:
            if isinstance(failure.error, RunnerHangError):
                raise
            if head_must_run and _shapes(self.base) == _shapes(self.head):
                self._add_mismatch("head fails on generated inputs that the base takes")
            return True
        own = agreement.with_base(of_head, of_base, same_types=self.same_types)
        # With no state, each call is a first one.
        firsts = tuple(each.replace(later=False) for each in own.outputs)
        self.found.append(own if self.keep_state else own.replace(outputs=firsts))
        return True

    def _add_mismatch(self, mismatch: str) -> None:
        self.found.append(Agreement(mismatch=mismatch, outputs=(OutputDeviation(mismatch=mismatch),)))

    def _allow_for_chance(self, tolerance_pct: float) -> None:
        """A model that draws random numbers differs from itself."""
        assert self.base.outputs is not None
        _, again = run(self.case_run, self.base, self.base, [input_sets.timed(self.base, self.base)])
        own = agreement.with_base(again, self.base.outputs, same_types=False).outputs
        if not (chance := {each.name: each.error_pct for each in own if (each.error_pct or 0) > tolerance_pct}):
            return
        whole = agreement.merged(self.found)
        kept = (each for each in whole.outputs if not each.is_within(BEYOND_CHANCE * (chance.get(each.name) or -1)))
        self.found = [whole.replace(outputs=tuple(kept), left_out=(*whole.left_out, *chance))]
        self.notes.append(_RANDOM.format(", ".join(f"`{name}`" for name in chance)))


def _is_newly_quantised(base: Probe, head: Probe) -> bool:
    """The numbers that were generated for a float input may then fall between two steps of the quantised one."""
    old, new = base.side.artifact, head.side.artifact
    return old.facts.inputs_origin == "generated" and bool(new.value_ranges) and not old.value_ranges


def _take_calls(base: Probe, head: Probe) -> bool:
    return all(each.folders.makes_calls and not each.side.artifact.steps for each in (base, head))


def _shapes(probe: Probe) -> list[tuple[int, ...]]:
    return sorted(each.shape for each in tensors_of(probe))


def _are_fed_alike(base: Probe, head: Probe) -> bool:
    old, new = base.side.artifact, head.side.artifact
    in_one_order = names_in_head(base, head) == input_sets.names_of(head)
    return old.facts.inputs_digest == new.facts.inputs_digest and old.inputs == new.inputs and in_one_order
