"""The whole table: what became of a case, whether its sides are identical, its target, and its files' gates."""

import itertools

import pytest

from ci_prof.records.base import Failure
from ci_prof.records.plan import TargetSpec
from ci_prof.records.results import Skip
from ci_prof.report import telling
from tests.support.records import plan, planned, result, side

OFFLINE = Failure(kind="device-lost", message="The phone is offline.", exit_code=3)
CRASH = Failure(kind="runner-crashed", message="It crashed.", exit_code=3)
# The result's fields, its outcome, and the exit codes on a required and an optional target when no gate fails.
FATES = {
    "measured": ({}, "measured", 0, 0),
    "device lost": ({"head_failure": OFFLINE}, "failed", 3, 0),
    "model crashed": ({"head_failure": CRASH}, "failed", 3, 3),
    "level missing": ({"skip": Skip(state="isa-unavailable", reason="it lacks sme2")}, "skipped", 0, 0),
    "too large": ({"skip": Skip(state="too-large", reason="it is too large")}, "skipped", 0, 0),
    "pending": ({"skip": Skip(state="pending", reason="its device has not answered yet")}, "skipped", 0, 0),
    "withheld": ({"skip": Skip(state="withheld", reason="it is from a fork")}, "skipped", 0, 0),
}
# Head's digest and facts, the gates as written, and whether one fails.
FILES = {
    "identical": ("base", {}, {}, False),
    "identical, over a limit": ("base", {}, {"size": "999kB"}, True),
    "changed": ("head", {}, {}, False),
    "larger": ("head", {"size_bytes": 2 * 10**6}, {}, True),
    "larger, with no gate": ("head", {"size_bytes": 2 * 10**6}, {"size": "off"}, False),
    "more planned memory": ("head", {"planned_memory_bytes": 10**8}, {}, True),
    "less delegated": ("head", {"portable_operators": {"erf.out": 1}}, {}, True),
}


def judged_beside_a_passing_case(case, own_result):
    """A run in which nothing at all ran has a rule of its own."""
    results = {"m": own_result, "fine": result(side("a"), side("b"), "fine")}
    whole = telling.comparison(plan(case, planned("fine")), results)
    return whole.exit_code, next(each for each in whole.cases if each.id == "m")


@pytest.mark.parametrize(("fate", "files", "required"), list(itertools.product(FATES, FILES, (True, False))))
def test_a_gate_on_the_files_fails_whatever_became_of_the_device(fate, files, required):
    fields, outcome, if_required, if_optional = FATES[fate]
    digest, facts, written, gate_fails = FILES[files]
    launches = None if fate == "measured" else ()
    own = result(side("base", launches), side(digest, launches, model=facts), **fields)
    code, case = judged_beside_a_passing_case(planned(written=written, target=TargetSpec(required=required)), own)
    otherwise = if_required if required else if_optional
    assert (case.outcome, code) == (outcome, 1 if gate_fails and fate != "model crashed" else otherwise)


@pytest.mark.parametrize(("files", "required"), list(itertools.product(FILES, (True, False))))
def test_sides_that_nothing_ran_pass_only_if_they_are_identical_or_the_target_is_optional(files, required):
    digest, facts, written, gate_fails = FILES[files]
    own = result(side("base", ()), side(digest, (), model=facts))
    code, case = judged_beside_a_passing_case(planned(written=written, target=TargetSpec(required=required)), own)
    is_identical = digest == "base"
    assert case.outcome == ("identical" if is_identical else "failed")
    assert code == (1 if gate_fails else 3 if required and not is_identical else 0)


@pytest.mark.parametrize(("required", "code"), [(True, 3), (False, 0)])
def test_a_case_with_no_result_at_all_fails_unless_its_target_is_optional(required, code):
    assert judged_beside_a_passing_case(planned(target=TargetSpec(required=required)), None)[0] == code


def test_a_run_in_which_every_case_lacks_its_level_has_not_passed():
    own = result(side("a", ()), side("b", ()), **FATES["level missing"][0])
    assert telling.comparison(plan(planned()), {"m": own}).exit_code == 3
