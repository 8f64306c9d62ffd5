import re
from pathlib import Path

import pytest

from ci_prof.config import rewrites
from ci_prof.runtimes.executorch import advice, traits
from ci_prof.runtimes.executorch.constants import Marked
from tests.support.records import operator

GUARD = ["eq.Scalar_out", "full_like.out", "logical_not.out", "any.out", "logical_not.out", "where.self_out"]


def sites(*names):
    return [
        operator(name, 1, kind="portable" if "." in name else "delegated", instruction=at)
        for at, name in enumerate(names)
    ]


def test_the_guard_is_found_after_a_softmax_and_a_mask_is_no_part_of_it():
    found = traits.of(sites("where.self_out", "Softmax (NC, F32)", "expand_copy.out", *GUARD, "where.self_out"), {})
    assert found == dict.fromkeys(range(3, 9), "softmax-guard")


@pytest.mark.parametrize("names", [GUARD, ["Softmax (NC, F32)", "eq.Scalar_out", "full_like.out", "where.self_out"]])
def test_the_same_operators_for_another_purpose_are_no_guard(names):
    assert traits.of(sites(*names), {}) == {}


def test_a_call_of_another_method_lends_no_trait():
    calls = {0: Marked("expand_copy", "idle-copy"), 1: Marked("clone", "idle-copy")}
    assert traits.of(sites("expand_copy.out", "sin.out"), calls) == {0: "idle-copy"}


def test_every_rewrite_that_a_remedy_names_exists():
    named = set(re.findall(r"[`']([a-z]+-[a-z]+)[`']", Path(advice.__file__).read_text()))
    assert {"plain-softmax", "idle-copies", "linear-layers"} <= named <= set(rewrites.NAMES)
