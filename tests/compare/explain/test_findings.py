import pytest

from ci_prof.records.results import Node, Observation
from ci_prof.report import telling
from tests.support import records
from tests.support.records import judged, launches, operator, planned, result, side

LINEAR, TRANSPOSE = "Fully Connected (NC, F32) GEMM", "Transpose (ND, X32)"
SME2 = "kai_run_matmul_clamp_f32_f32p2vlx1_f32p2vlx1biasf32_sme2_mopa"


def timed(name, *operators, **others):
    return side(name, launches(sum(each.launches_ns[0] for each in operators)), operators=operators, **others)


def found(base, head):
    return {each.kind: each for each in judged(planned(), result(base, head)).findings}


def test_an_operator_that_left_splits_the_delegate_and_its_transposes_take_over():
    base = timed("a", operator(LINEAR, 3000), operator("Add (ND)", 100), operator(TRANSPOSE, 900))
    left = operator("add.out", 1000, kind="portable", instruction=1, module="block", file="m.py", line=3)
    transposes = [operator(TRANSPOSE, 2000)] * 3
    findings = found(
        base,
        timed(
            "b",
            operator(LINEAR, 3000),
            left,
            *transposes,
            model={"delegate_calls": 2, "portable_operators": {"add.out": 1}},
        ),
    )
    assert {kind: each.detail for kind, each in findings.items()} == {
        "left-delegate": "`add.out` left the delegate, and takes 1.00 µs, 10% of a traced inference.",
        "split": "The delegate went from 1 to 2 partitions, which added 2 transposes and 5.10 µs, "
        "51% of a traced inference.",
        "data-movement": f"Data movement now dominates: 6.00 µs, 60% of a traced inference, up from 22%. "
        f"The largest is `{TRANSPOSE}`.",
    }
    assert findings["left-delegate"].source.line == 3
    assert all(each.new and each.remedy for each in findings.values())


def test_what_the_base_has_too_is_advice_and_a_healthy_model_gets_none():
    moving = operator(LINEAR, 1000), operator(TRANSPOSE, 2000)
    assert not found(timed("a", *moving), timed("b", *moving))["data-movement"].new
    assert found(timed("a", moving[0]), timed("b", moving[0])) == {}


def observed(*kernels):
    nodes = (Node(name=LINEAR, kind="delegated", category="GEMM", kernels={SME2: 1} if has else {}) for has in kernels)
    return Observation(isa="sme2", counted=False, nodes=tuple(nodes))


def test_on_hardware_a_kernel_without_sme2_is_weighed_by_its_time():
    operators = operator(LINEAR, 1000), operator(LINEAR, 3000)
    head = timed("b", *operators, observation=observed(True, False))
    assert found(timed("a", *operators, observation=observed(True, True)), head)["lost-sme2"].detail == (
        "SME2 is lost in 1 operator, now at 3.00 µs, 75% of a traced inference."
    )
    assert "At best, SME2 there makes the model 4.0 times as fast" in found(None, head)["sme2-headroom"].detail


@pytest.mark.parametrize(
    ("latency_ns", "threads", "remedy"), [(400, 4, None), (900, 4, "too small"), (900, 8, "only 4 cores")]
)
def test_threads_that_do_not_scale_are_named_with_a_likely_reason(latency_ns, threads, remedy):
    one, many = planned("m"), planned("many")
    many = many.replace(case=many.case.replace(model="m", threads=threads))
    results = {"m": result(None, side("a", launches(1000))), "many": result(None, side("a", launches(latency_ns)))}
    findings = [each for case in telling.comparison(records.plan(one, many), results).cases for each in case.findings]
    assert [remedy in each.remedy for each in findings] == [True] * bool(remedy)


@pytest.mark.parametrize(("new_ns", "is_told"), [(5, False), (500, True)])
def test_a_change_that_delegates_more_is_blamed_only_for_a_new_call_that_costs_something(new_ns, is_told):
    old = [operator("sin.out", 1000, kind="portable", instruction=at) for at in (1, 2)]
    base = timed("a", operator(LINEAR, 3000), *old, model={"portable_operators": {"sin.out": 2}})
    new = operator("arange.out", new_ns, kind="portable", instruction=1)
    head = timed("b", operator(LINEAR, 3000), new, model={"portable_operators": {"arange.out": 1}})
    assert ("left-delegate" in found(base, head)) == is_told
