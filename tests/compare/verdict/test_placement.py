"""The gates on a delegate's placement, and the verdict of a case that was not timed."""

import pytest

from ci_prof import baselines
from ci_prof.commands import bisecting
from ci_prof.records.cases import Acceptance
from ci_prof.records.placement import PlacedOperator, Placement, Untimed
from ci_prof.records.sources import Source
from ci_prof.report import html, markdown, telling, wording
from tests.support import records

NO_BACKEND = Untimed(why="no-backend", name="Vulkan", sides=("base", "head"))


def call(name, line=1, module="block", **others):
    return PlacedOperator(name=name, source=Source(module=module, file="m.py", line=line, in_repository=True), **others)


def side(digest, *outside, partitions=1, measured=(), backend="vulkan", **others):
    own = records.side(digest, measured, model={"backends": (backend,)}, **others)
    placement = Placement(delegate=backend.title(), partitions=partitions, outside=outside)
    return own.replace(model=own.model.placed(placement))


def result(base, head, untimed=NO_BACKEND):
    return records.result(base, head, untimed=untimed, environment=None, pairing="not-measured")


def judged(base, head, untimed=NO_BACKEND, fail_on=(), **planned):
    return records.judged(records.planned(**planned), result(base, head, untimed), fail_on=fail_on)


def test_a_case_that_no_runner_can_run_passes_on_its_placement_and_says_that_nothing_ran():
    case = judged(side("a", call("fmod")), side("b", call("fmod", line=7)))
    assert (case.verdict, case.state, case.outcome, case.exit_code) == ("unchanged", "placement-only", "placed", 0)
    assert case.reason == "no operator fell off Vulkan; nothing ran. Vulkan takes all but 1 operator, in 1 partition"
    assert wording.remarks(case)[0].startswith("Nothing ran, since the runner lacks Vulkan.")
    assert (case.metric("latency"), wording.is_quiet(case)) == (None, False)
    refused = judged(side("a"), side("b"), fail_on=("placement-only",))
    assert (refused.exit_code, refused.verdict, "`fail_on`" in refused.notes[0]) == (1, "inconclusive", True)


@pytest.mark.parametrize(("head", "is_told"), [("a", False), ("b", True)])
def test_outputs_that_were_not_compared_are_no_news_where_the_sides_are_identical(head, is_told):
    software = Untimed(why="software-gpu", name="llvmpipe", sides=("base", "head"))
    assert any("not compared" in note for note in judged(side("a"), side(head), software).notes) == is_told


def headline(*results):
    named = {f"m{number}": each for number, each in enumerate(results)}
    planned = [records.planned() for _ in named]
    planned = [each.replace(case=each.case.replace(id=name)) for each, name in zip(planned, named, strict=True)]
    return wording.headline(telling.comparison(records.plan(*planned), named))


def test_no_headline_passes_a_case_that_did_not_run_without_saying_so():
    placed, timed = result(side("a"), side("b")), records.result(records.side("a"), records.side("b"))
    assert headline(placed) == "Passed on placement alone: m0 (no operator fell off Vulkan; nothing ran)"
    assert headline(placed, placed) == "Passed on placement alone: all 2 cases; nothing ran"
    assert headline(placed, timed) == "Unchanged: all 2 cases; 1 case was judged on placement alone, and not run"
    assert headline(result(None, side("b"))).endswith("nothing ran, and there is no base to compare with)")


@pytest.mark.parametrize("base", [None, side("a"), side("a", call("addmm"), partitions=0)])
def test_a_delegate_that_takes_nothing_fails_whatever_the_base_has(base):
    case = judged(base, side("b", call("addmm"), partitions=0), accepted=Acceptance(up_to_pct=100, reason="no"))
    assert (case.exit_code, "Vulkan takes none of the model. Export the model for" in case.reason) == (1, True)


def test_a_second_delegate_does_not_hide_a_fall():
    head = side("b", call("fmod"))
    head = head.replace(model=head.model.replace(backends=("QnnBackend", "vulkan")))
    assert judged(side("a"), head).reason == "`fmod` fell off Vulkan at `m.py:1`"


def test_bisecting_follows_a_fall_that_leaves_fewer_calls_on_the_cpu():
    base = side("a", call("view"), call("view"))
    heads = side("b", call("view")), side("c", call("convolution"))
    assert [bisecting.judge(judged(base, head), "portable_operators", 0).outcome for head in heads] == ["good", "bad"]


def test_an_operator_that_falls_off_fails_by_name_and_line():
    case = judged(side("a"), side("b", call("atanh", 12, reason="no shader"), partitions=2))
    assert (case.verdict, case.exit_code) == ("regressed", 1)
    assert case.reason == "`atanh` fell off Vulkan at `m.py:12`; Vulkan went from 1 to 2 partitions"
    assert case.notes == ()
    assert [(each.kind, each.source and each.source.line) for each in case.findings] == [
        ("left-delegate", 12),
        ("split", None),
    ]
    assert "Vulkan says: no shader" in case.findings[0].detail


@pytest.mark.parametrize(
    ("before", "after", "lines"),
    [
        # Fewer calls in all do not excuse a new one.
        ([call("view"), call("view")], [call("convolution", 3)], [3]),
        # Of two calls to one operator, the new one is told by its module, though an edit has moved the other.
        ([call("fmod", 5, "late")], [call("fmod", 5, "early"), call("fmod", 6, "late")], [5]),
        ([call("fmod", 9)], [call("fmod", 2), call("fmod", 9)], [2]),
        # Renaming a module or moving a line is no fall.
        ([call("fmod", 5, "old")], [call("fmod", 8, "new")], []),
    ],
)
def test_which_calls_are_new(before, after, lines):
    case = judged(side("a", *before), side("b", *after))
    assert [each.source.line for each in case.placement.fallen] == lines
    assert case.exit_code == bool(lines)


def test_a_split_fails_even_with_the_same_operators_outside():
    case = judged(side("a", call("fmod")), side("b", call("fmod"), partitions=2))
    assert (case.exit_code, case.reason) == (1, "Vulkan went from 1 to 2 partitions")


def test_a_better_placement_is_an_improvement():
    assert judged(side("a", call("fmod"), partitions=2), side("b")).verdict == "improved"
    assert judged(side("a", call("addmm"), partitions=0), side("b")).verdict == "improved"


@pytest.mark.parametrize("head", [records.side("b", ()), side("b", backend="coreml")])
def test_a_model_that_leaves_its_delegate_fails(head):
    case = judged(side("a"), head)
    assert (case.exit_code, "the model no longer uses Vulkan" in case.reason) == (1, True)


def test_a_change_cannot_escape_timing_by_taking_the_backend_away():
    only_head = NO_BACKEND.replace(sides=("head",))
    assert judged(side("a"), side("b"), only_head).exit_code == 1
    assert judged(side("a"), side("b"), only_head, accepted=Acceptance(up_to_pct=0, reason="GPU")).exit_code == 0


def test_a_fall_can_be_accepted_or_its_gates_switched_off():
    base, head = side("a"), side("b", call("atanh"), partitions=2)
    assert judged(base, head, accepted=Acceptance(up_to_pct=0, reason="needed")).state == "accepted"
    ungated = judged(base, head, written={"portable_operators": "off", "partitions": "off"})
    assert (ungated.exit_code, ungated.reason.startswith("the placement is worse, which its gates allow")) == (0, True)
    assert judged(base, head, written={"portable_operators": {"floor": 2}, "partitions": "off"}).exit_code == 0


def test_full_delegation_fails_by_name_whatever_the_base_has():
    required = {"written": {"full_delegation": True}, "accepted": Acceptance(up_to_pct=100, reason="no")}
    case = judged(side("a", call("fmod", 4)), side("b", call("fmod", 4)), **required)
    assert (case.exit_code, case.reason) == (1, "full delegation is required, and `fmod` runs outside Vulkan")
    assert case.findings[0].source.line == 4
    assert judged(side("a"), side("b"), **required).exit_code == 0
    on_xnnpack = records.side("a", (), model={"portable_operators": {"erf.out": 1}})
    case = records.judged(records.planned(**required), records.result(on_xnnpack, on_xnnpack))
    assert (case.exit_code, "`erf.out` runs outside XNNPACK" in case.reason) == (1, True)


def test_a_placement_is_a_baseline_for_any_machine_and_never_one_for_a_time():
    stored = baselines.from_result(records.plan(records.planned()), result(None, side("a")))
    alone = {"sides": ("head",), "history": (stored,)}
    assert judged(None, side("b", call("atanh")), **alone).reason == "`atanh` fell off Vulkan at `m.py:1`"
    assert judged(None, side("b"), **alone).verdict == "unchanged"
    timed = records.judged(records.planned(**alone), records.result(None, side("b", measured=None)))
    assert (timed.verdict, "nothing was timed" in timed.reason) == ("incomparable", True)
    alone["history"] = (records.baseline(side("a", measured=None)),)
    assert judged(None, side("b"), **alone).verdict == "incomparable"


def test_a_timed_case_has_the_same_gates_and_no_word_of_xnnpack():
    inside = records.operator("conv2d", 5e5)
    outside = [
        records.operator(name, 3e5, kind="portable", instruction=place, **call(name).source.model_dump())
        for place, name in enumerate(("addmm.out", "native_layer_norm.out", "atanh.out"), 1)
    ]
    calls = [call(each.name) for each in outside]
    base = side("a", *calls[:2], measured=None, operators=(inside, *outside[:2]))
    head = side("b", *calls, partitions=2, measured=None, operators=(inside, *outside))
    comparison = telling.comparison(records.plan(records.planned()), {"m": records.result(base, head)})
    (case,) = comparison.cases
    assert (case.outcome, case.exit_code, case.findings[0].cost > 0) == ("measured", 1, True)
    assert {each.kind for each in case.findings} >= {"left-delegate", "split", "matrix-outside", "outside-delegate"}
    assert all("Vulkan" in each.detail and "Vulkan" in each.remedy for each in case.findings)
    assert "XNNPACK" not in markdown.render(comparison) + html.render(comparison)


def test_the_views_list_what_is_on_the_cpu_and_keep_its_names_as_text():
    outside = [call("a|<b>", 1), *(call("fmod", line) for line in range(2, 31))]
    comparison = telling.comparison(records.plan(records.planned()), {"m": result(side("a"), side("b", *outside))})
    text, page = markdown.render(comparison), html.render(comparison)
    assert "| `fmod`<br>new | `block` at `m.py:2` | 1 |" in text
    assert ("10 more, in report.html" in text, "m.py:30" in page, "a|<b>" in page) == (True, True, False)
