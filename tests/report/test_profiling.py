import pytest

from ci_prof.records.artifacts import WeightSizes
from ci_prof.records.base import Failure
from ci_prof.report import markdown, modules, profiling, telling
from tests.report.test_markdown import structure
from tests.support import records
from tests.support.records import launches, operator, planned, result, side

LINEAR = "Fully Connected (NC, F32) GEMM"


def alone(name="encoder.layer.0", **more_results):
    own = (
        operator(LINEAR, 6e6, module=name).replace(trait="float-weights"),
        operator("where.self_out", 1e6, kind="portable", module=name).replace(trait="softmax-guard"),
        operator(name, 3e6, kind="portable", module=name, file=name, line=1),
    )
    model = {"weights": WeightSizes(in_place_bytes=30_000_000, packed_bytes=40_000_000)}
    results = {"m": result(None, side("a", launches(10e6), operators=own, model=model)), **more_results}
    plan = records.plan(*(planned(each, sides=("head",)) for each in results))
    return telling.comparison(plan.replace(base=None, reproduce=("run",)), results)


def test_a_run_without_a_base_opens_with_the_answer_and_says_that_nothing_was_compared():
    comparison = alone()
    report = markdown.render(comparison)
    assert report.startswith("### m takes 10.0 ms; 60% is in linear layers\n")
    assert "30.0 MB for weights, 40.0 MB for packed weights, 10.0 MB for the plan and 20.0 MB for the rest" in report
    assert "40% of the time is outside the delegate" in report
    assert report.index("1. `encoder.layer.0` runs outside") < report.index("2. Attention's safe softmax takes 1.00 ms")
    assert "Nothing was compared" in report
    assert (comparison.verdict, comparison.exit_code) == ("no-baseline", 0)


def test_a_failure_comes_before_the_profile():
    failure = Failure(kind="export-failed", message="The export failed.", exit_code=3)
    report = markdown.render(alone(broken=result(None, None, head_failure=failure)))
    assert report.startswith("### ❌ Failed: 1 of 2 cases")
    assert report.index("The export failed.") < report.index("m takes 10.0 ms")


def test_a_case_with_a_baseline_is_a_comparison():
    stored = planned(sides=("head",), history=(records.baseline(side("a")),))
    assert not profiling.applies(
        telling.comparison(records.plan(stored).replace(base=None), {"m": result(None, side("b"))})
    )


def test_users_text_stays_text_in_a_profile(hostile):
    assert structure(markdown.render(alone(f"{hostile}|*a*`")))[0] == structure(markdown.render(alone()))[0]


@pytest.mark.parametrize(
    ("source", "path"),
    [
        ({"module": "encoder.layer.0"}, ["encoder", "layer", "0"]),
        ({"module": "/encoder/layer.0/dense/MatMul"}, ["encoder", "layer", "0", "dense"]),
        ({"module": "/embeddings/LayerNorm/Mul/LayerNormFusion/"}, ["embeddings", "LayerNorm"]),
        ({"partition": ("encoder.layer.0.query", "encoder.layer.1.query")}, ["encoder", "layer"]),
    ],
)
def test_an_operator_goes_under_the_innermost_module_that_is_sure(source, path):
    case = records.judged(planned(), result(None, side("a", operators=(operator(LINEAR, 1, **source),))))
    assert modules.path_of(case.operators[0]) == path
