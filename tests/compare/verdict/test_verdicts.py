import math

import pytest

from ci_prof.compare.verdict import metrics
from ci_prof.compare.verdict.statistics import Estimate
from ci_prof.records.artifacts import InputFacts
from ci_prof.records.base import Failure
from ci_prof.records.results import Agreement
from ci_prof.report import telling, wording
from tests.support import records
from tests.support.records import baseline, judged, launches, planned, result, side

BASE = side("base")
CRASH = Failure(kind="runner-crashed", message="It crashed.", exit_code=3)


@pytest.mark.parametrize(
    ("low", "change", "high", "verdict"),
    [
        (0.1, 2.1, 4, "regressed"),
        (-0.1, 5, 9, "inconclusive"),
        (1, 1.9, 3, "inconclusive"),
        (0.5, 1, 1.9, "unchanged"),
        (-2.5, 0, 1, "inconclusive"),
        (-5, -3, -0.1, "improved"),
    ],
)
def test_a_verdict_needs_both_significance_and_size(low, change, high, verdict):
    low, change, high = (math.log1p(percent / 100) for percent in (low, change, high))
    assert metrics.verdict(Estimate(change, (low, high)), threshold_pct=2) == verdict


def test_an_inconclusive_case_says_what_could_have_been_detected_and_fails_only_on_request():
    noisy = result(BASE, side("head", launches(1e6, spread=0.1)))
    case = judged(planned(), noisy)
    assert (case.verdict, case.exit_code) == ("inconclusive", 0)
    assert f"a slowdown of {case.detectable_pct:.1f}% or more would have been detected" in case.reason
    assert judged(planned(), noisy, fail_on=("inconclusive",)).exit_code == 1


def test_one_launch_over_the_gate_gives_no_verdict_and_no_pass():
    case = judged(planned(), result(side("base", launches(1e6, 1, 0)), side("head", launches(2e6, 1, 0))))
    assert (case.verdict, case.state, case.interval_pct) == ("inconclusive", "short-budget", None)
    assert (case.change_pct, case.exit_code) == (pytest.approx(100), 3)


def test_more_cases_widen_each_interval():
    measured = result(BASE, side("head", launches(1e6, phase=3)))
    alone, among_many = (judged(planned(cases=cases), measured).interval_pct for cases in (1, 200))
    assert among_many[1] - among_many[0] > alone[1] - alone[0]


@pytest.mark.parametrize(
    ("head", "reason"),
    [
        (side("head", launches(1e6, load_ns=80e6)), "load time +60.0%"),
        (side("head", launches(1e6, peak_memory_bytes=120e6)), "peak memory +20.0%"),
        (side("head", model={"size_bytes": 1_050_000}), "model size +5.0%"),
        (side("head", model={"planned_memory_bytes": 2 * 10**7}), "planned memory +100%"),
        (side("head", model={"portable_operators": {"sin.out": 2}}), "2 more operators outside the delegate"),
        (side("head", launches(0.5e6), model={"size_bytes": 2 * 10**6}), "model size +100%"),
    ],
)
def test_each_gate_fails_a_case_alone_and_can_be_switched_off(head, reason):
    case = judged(planned(), result(BASE, head))
    assert (case.verdict, case.reason, case.exit_code) == ("regressed", reason, 1)
    (failed,) = (metric.name for metric in case.metrics if metric.verdict == "regressed")
    assert judged(planned(written={failed: "off"}), result(BASE, head)).exit_code == 0


def test_a_large_percentage_of_next_to_nothing_is_under_the_floor():
    small = [side(name, launches(1e6, load_ns=load), model={"size_bytes": size}) for name, load, size in
             (("base", 1e6, 2000), ("head", 3e6, 3000))]  # fmt: skip
    case = judged(planned(), result(*small))
    assert case.verdict == "unchanged"
    assert wording.metric_row(case.metric("size")).gate.startswith("floor +")


STEADY = side("base", launches(1e6, tail_ns=1.1e6, inferences=50))


@pytest.mark.parametrize(
    ("gate", "figures", "words"),
    [
        ("tail_latency", {"tail_ns": 9.9e6}, "tail latency (p95) +800%"),
        ("first_inference", {"tail_ns": 1.1e6, "first_inference_ns": 20e6}, "first inference +900%"),
    ],
)
def test_a_large_rise_in_the_tail_or_the_first_inference_is_told_and_can_be_gated(gate, figures, words):
    measured = result(STEADY, side("head", launches(1e6, inferences=50, **figures)))
    told, gated = (judged(planned(written=written), measured) for written in ({}, {gate: "50%"}))
    assert (told.exit_code, told.notes[0].lower().startswith(words), f"gates.{gate}" in told.notes[0]) == (0, 1, 1)
    assert (gated.exit_code, gated.reason) == (1, words)


@pytest.mark.parametrize(("latency_ns", "tail_ns"), [(1e6, 1.4e6), (3e6, 3.3e6)])
def test_a_rise_in_the_tail_is_not_told_if_it_is_small_or_follows_the_latency(latency_ns, tail_ns):
    case = judged(planned(), result(STEADY, side("head", launches(latency_ns, tail_ns=tail_ns, inferences=50))))
    assert not any("tail" in note.lower() for note in case.notes)


def test_a_tail_that_was_stored_as_one_figure_a_side_is_still_shown():
    case = judged(planned(), result(BASE.replace(tail_latency_ns=3e6), side("head", tail_latency_ns=9e6)))
    assert (case.verdict, case.metric("tail_latency").change_pct) == ("unchanged", pytest.approx(200))


def fed(name, rows, latency_ns, guessed=False):
    given = InputFacts(name="x", dtype="float32", shape=(rows, 8), guessed=guessed)
    return side(name, launches(latency_ns), model={"inputs": (given,)})


@pytest.mark.parametrize(
    ("base", "head", "verdict", "code"),
    [
        (fed("a", 64, 1e6), fed("b", 1, 1e5, guessed=True), "incomparable", 3),
        # The change that chooses the size must be able to pass.
        (fed("a", 1, 1e5, guessed=True), fed("b", 64, 1e6), "incomparable", 0),
        (fed("a", 1, 1e5, guessed=True), fed("b", 1, 1e6, guessed=True), "regressed", 1),
        (fed("a", 64, 1e6), fed("b", 128, 2e6), "regressed", 1),
    ],
)
def test_times_compare_unless_the_inputs_differ_in_a_size_that_nobody_chose(base, head, verdict, code):
    case = judged(planned(), result(base, head), fail_on=("other-inputs",))
    assert (case.verdict, case.exit_code) == (verdict, code)
    assert [own[0].shape for own in case.inputs.values()] == [base.model.inputs[0].shape, head.model.inputs[0].shape]


def test_operators_cannot_fall_out_of_a_delegate_that_is_not_there():
    base, head = (side(n, model={"delegate_calls": 0, "portable_operators": {"add.out": c}}) for n, c in ("a1", "b2"))
    assert judged(planned(), result(base, head)).verdict == "unchanged"


@pytest.mark.parametrize(
    ("latency_ns", "spread", "verdict"),
    [(31e6, 0.002, "regressed"), (30.1e6, 0.1, "inconclusive"), (29e6, 0.002, "unchanged")],
)
def test_a_limit_holds_whatever_the_base_has_and_noise_alone_does_not_break_it(latency_ns, spread, verdict):
    measured = launches(latency_ns, count=33, spread=spread)
    case = judged(planned(written={"latency": "30ms"}), result(side("a", measured), side("b", measured)))
    assert (case.verdict, case.exit_code) == (verdict, {"regressed": 1, "inconclusive": 3, "unchanged": 0}[verdict])


def test_limits_hold_for_a_new_model_too():
    new = planned(sides=("head",), added=True, written={"latency": "0.5ms", "size": "999kB"})
    assert judged(new, result(None, side("head"))).reason == (
        "latency 1.00 ms is over its limit of 500 µs; model size 1.00 MB is over its limit of 999 kB"
    )


def with_outputs(name, error_pct=None, reference="same", **others):
    if error_pct is None:
        return side(name, **others)
    return side(
        name, model={"reference_digest": reference}, reference_agreement=Agreement(error_pct=error_pct), **others
    )


@pytest.mark.parametrize(
    ("base", "head", "between", "written", "verdict"),
    [
        (with_outputs("a", 0), with_outputs("b", 5), 5, {}, "regressed"),
        (with_outputs("a", 0), with_outputs("b", 5), 5, {"outputs": "6%"}, "unchanged"),
        (with_outputs("a", 0), with_outputs("b", 5), 5, {"outputs": "off"}, "unchanged"),
        # Both are near the reference on its one input, and far apart on a sample.
        (with_outputs("a", 0), with_outputs("b", 0.001), 83, {}, "regressed"),
        (with_outputs("a", 4), with_outputs("b", 4), 99, {"outputs": "15%"}, "regressed"),
        (with_outputs("a", 4), with_outputs("b", 4), 30, {"outputs": "15%"}, "unchanged"),
        # The base was as far off, or the change mends it.
        (with_outputs("a", 5), with_outputs("b", 5.1), 0, {}, "unchanged"),
        (with_outputs("a", 5), with_outputs("b", 50), 45, {}, "regressed"),
        (with_outputs("a", 50), with_outputs("b", 0), 50, {}, "unchanged"),
        # Retrained, with reference outputs to show it.
        (with_outputs("a", 0), with_outputs("b", 0, "new"), 90, {}, "unchanged"),
        (with_outputs("a", 0), with_outputs("b", 0, "new"), 90, {"base_outputs": "always"}, "regressed"),
        # With no reference, only the base can vouch for the outputs.
        (with_outputs("a"), with_outputs("b"), 90, {}, "regressed"),
        (with_outputs("a"), with_outputs("b"), 90, {"base_outputs": "off"}, "unchanged"),
        # A reference that both sides miss by far vouches for neither.
        (with_outputs("a", 140), with_outputs("b", 100), 100, {}, "regressed"),
        # One NaN in the base excuses one in head, and nothing else.
        (with_outputs("a", non_finite_outputs=1), with_outputs("b", non_finite_outputs=1), 0, {}, "unchanged"),
        (with_outputs("a", non_finite_outputs=1), with_outputs("b", non_finite_outputs=1), 90, {}, "regressed"),
        (with_outputs("a", non_finite_outputs=1), with_outputs("b", non_finite_outputs=2), 0, {}, "regressed"),
    ],
)
def test_outputs_fail_a_case_when_this_change_made_them_wrong(base, head, between, written, verdict):
    measured = result(base, head, base_agreement=Agreement(error_pct=between))
    assert judged(planned(written=written), measured).verdict == verdict


def stored(head, *history, **policy):
    return judged(planned(sides=("head",), history=history), result(None, head), **policy)


JOBS = [baseline(side("old", launches(1e6 + 1000 * day)), day) for day in range(6)]
SLOWER = side("new", launches(1.5e6))


def test_stored_states_are_visible_and_fail_only_on_request():
    elsewhere = [job.replace(environment=records.ENVIRONMENT.replace(device="Other CPU")) for job in JOBS]
    updated = [job.replace(environment=records.ENVIRONMENT.replace(os="Linux 5.4")) for job in JOBS]
    other_runner = SLOWER.replace(runner=records.RUNNER.replace(digest="x", runtime_version="1.6.0"))
    for head, history, verdict, state, words in [
        (SLOWER, [], "no-baseline", None, "baseline save"),
        (SLOWER, JOBS[:2], "inconclusive", "short-history", "latency +49.9%, but there are too few baselines"),
        (SLOWER, elsewhere, "incomparable", "other-environment", "another device (Other CPU"),
        (SLOWER, updated, "incomparable", "other-environment", "another OS (Linux 5.4)"),
        (other_runner, JOBS, "incomparable", "other-environment", "another runner (ExecuTorch 1.5.1)"),
    ]:
        case = stored(head, *history)
        assert (case.verdict, case.state, case.exit_code, case.interval_pct) == (verdict, state, 0, None)
        assert words in case.reason
        assert stored(head, *history, fail_on=(state or verdict,)).exit_code == 1
    assert stored(SLOWER, *JOBS).verdict == "regressed"
    assert stored(SLOWER, *JOBS).notes[0].startswith("Outputs were not compared")


def test_the_newest_baseline_is_the_accepted_level():
    accepted = baseline(side("accepted", launches(1.5e6)), day=9)
    assert stored(SLOWER, *JOBS, accepted).verdict == "unchanged"
    # Where only an older model was measured, it is no stand-in.
    only_elsewhere = accepted.replace(environment=records.ENVIRONMENT.replace(cores=64))
    assert stored(SLOWER, *JOBS, only_elsewhere).verdict == "incomparable"


def test_exact_gates_need_neither_history_nor_the_same_machine():
    elsewhere = JOBS[0].replace(environment=records.ENVIRONMENT.replace(device="Other CPU"))
    assert stored(side("new", model={"size_bytes": 2 * 10**6}), elsewhere).reason == "model size +100%"


def test_a_slow_day_is_not_blamed_on_the_very_files_of_the_baseline():
    case = stored(side("old", launches(1.5e6)), *JOBS)
    assert (case.verdict, case.state) == ("unchanged", "identical")


def test_a_regression_outranks_a_failure_and_report_only_never_fails():
    cases = [planned(name) for name in ("fine", "lost", "crashed", "slower")]
    results = {
        "fine": result(BASE, side("b")),
        "crashed": result(None, None, head_failure=CRASH),
        "slower": result(BASE, SLOWER),
    }
    whole = telling.comparison(records.plan(*cases), results)
    assert [(case.id, case.exit_code) for case in whole.cases] == [
        ("slower", 1),
        ("crashed", 3),
        ("lost", 3),
        ("fine", 0),
    ]
    assert (whole.verdict, whole.exit_code) == ("regressed", 1)
    assert telling.comparison(records.plan(*cases[:2]), results).exit_code == 3
    watched = telling.comparison(records.plan(*cases, report_only=True), results)
    assert (watched.verdict, watched.exit_code) == ("regressed", 0)


def test_a_failed_base_fails_the_check_unless_the_config_allows_it():
    measured = result(None, side("head"), base_failure=CRASH)
    assert [judged(planned(), measured, fail_on=states).exit_code for states in (("base-failed",), ())] == [3, 0]


def test_a_result_without_launches_passes_only_if_the_sides_are_identical():
    verdicts = [judged(planned(), result(base, side("a", ()))).verdict for base in (side("a", ()), side("b", ()), None)]
    assert verdicts == ["unchanged", "failed", "failed"]


def test_outputs_that_must_match_and_cannot_be_compared_do_not_pass():
    assert "inputs differ" in judged(planned(written={"base_outputs": "always"}), result(BASE, side("head"))).reason


def test_a_stored_limit_allows_for_how_much_jobs_vary():
    history = tuple(baseline(side("old", launches(28e6 * (1 + 0.04 * (day % 3 - 1)))), day) for day in range(9))
    case = planned(sides=("head",), history=history, written={"latency": {"change": "off", "limit": "30ms"}})
    verdicts = [judged(case, result(None, side("new", launches(time)))).verdict for time in (31e6, 40e6)]
    assert verdicts == ["inconclusive", "regressed"]


@pytest.mark.parametrize(("runner", "verdict"), [("runner", "regressed"), ("another", "incomparable")])
def test_a_stored_count_compares_only_with_the_same_runners(runner, verdict):
    stored_job = baseline(records.counted("old", 100_000))
    head = records.counted("new", 200_000).replace(runner=records.RUNNER.replace(digest=runner))
    case = records.emulated(sides=("head",), history=(stored_job,))
    assert judged(case, result(None, head)).verdict == verdict
