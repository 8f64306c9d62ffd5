import pytest

from ci_prof.records.results import Agreement
from ci_prof.report import markdown, telling
from tests.support.records import counted, emulated, judged, plan, planned, result, side

TIMED = result(side("a"), side("b"), "timed")
COUNTED = result(counted("a", 5000), counted("b", 5000), "counted")


def told(written, *results):
    kinds = {"timed": planned, "counted": emulated, "missing": emulated}
    by_id = {each.case.id if each else "missing": each for each in results}
    return telling.comparison(plan(*(kinds[name](name, written=written) for name in by_id)), by_id)


@pytest.mark.parametrize(
    ("name", "gate", "measured"),
    [("instructions", {"limit": 1}, TIMED), ("latency", "1us", COUNTED), ("first_inference", "10%", COUNTED)],
)
def test_a_gate_that_no_case_has_a_figure_for_is_said_to_have_checked_nothing(name, gate, measured):
    comparison = told({name: gate}, measured)
    assert [note.startswith(f"The gate `{name}` checked nothing") for note in comparison.notes] == [True]
    assert "checked nothing" in markdown.render(comparison)


@pytest.mark.parametrize(
    ("written", "results"),
    [
        ({}, [TIMED]),
        ({"instructions": "5%"}, [TIMED]),
        ({"instructions": {"limit": 10**9}, "latency": "1s"}, [TIMED, COUNTED]),
        ({"instructions": {"limit": 10**9}}, [TIMED, None]),
    ],
)
def test_nothing_is_said_of_a_default_gate_or_of_one_that_another_case_may_meet(written, results):
    assert told(written, *results).notes == ()


@pytest.mark.parametrize(("base_outputs", "code"), [("auto", 0), ("always", 1)])
def test_outputs_of_which_none_could_be_compared_are_not_said_to_be_checked(base_outputs, code):
    nothing = Agreement(error_pct=None, left_out=("map",))
    case = judged(planned(written={"base_outputs": base_outputs}), result(side("a"), side("b"), base_agreement=nothing))
    assert (case.exit_code, case.checked_on) == (code, None)
    assert case.outputs[0].detail == "outputs were not compared with the base's"
