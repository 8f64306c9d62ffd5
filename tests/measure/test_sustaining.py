"""Sustained runs: their pacing, their figures, their gate and their reports."""

import json

import pytest

from ci_prof.config import loader
from ci_prof.errors import ConfigError
from ci_prof.measure import sustaining
from ci_prof.records.sustained import Moment
from ci_prof.report import html, markdown, telling
from tests.support import records
from tests.support.cli import ci_prof


def run(settled_ms, first_ms=10, seconds=120):
    """It throttles halfway."""
    states = [(first_ms, 40, 3000000)] * 30 + [(settled_ms, 70, 2000000)] * 30
    moments = [
        Moment(at_s=2 * at + 2, latency_ns=ms * 1e6, hottest_c=degrees, clock_khz=khz)
        for at, (ms, degrees, khz) in enumerate(states)
    ]
    return sustaining.summarised(moments, seconds)


def side(name, *settled_ms, **others):
    return records.side(name, sustained=tuple(run(ms, **others) for ms in settled_ms))


@pytest.mark.parametrize(("latency_ns", "steps"), [(1e3, 1), (1e7, 1), (9e8, 1), (2e7, 64), (1e4, 7)])
def test_the_moments_fill_the_duration_with_whole_passes_and_few_samples(latency_ns, steps):
    turn, count = sustaining.pace(120, latency_ns, steps)
    kept = max(turn.keep_count, turn.keep_ns / latency_ns)
    assert count * (turn.settle_ns + kept * latency_ns) == pytest.approx(120e9)
    assert (kept <= sustaining.MOST_KEPT, turn.keep_count % steps) == (True, 0)


def test_a_run_that_keeps_slowing_has_not_settled():
    rising = sustaining.summarised([Moment(at_s=at, latency_ns=100 + at) for at in range(60)], 60)
    assert (rising.first_ns, rising.settled_ns, rising.has_settled) == (101, 152, False)
    assert (run(15).first_ns, run(15).settled_ns, run(15).has_settled) == (10e6, 15e6, True)


@pytest.mark.parametrize(
    ("gate", "base", "head", "verdict", "code"),
    [
        ("10%", [15], [15.5], "unchanged", 0),
        ("10%", [15, 15, 16], [20, 21, 20], "regressed", 1),
        ("10%", [15, 15, 22], [20, 21, 20], "inconclusive", 3),
        ("10%", [15], [20], "inconclusive", 3),
        ("10%", [20], [15], "unchanged", 0),
        ("off", [15], [30], "unchanged", 0),
        ("18ms", None, [20, 21, 20], "regressed", 1),
        ("18ms", None, [20, 17, 20], "inconclusive", 3),
        ("18ms", None, [17], "no-baseline", 0),
    ],
)
def test_a_gate_fails_only_on_runs_that_agree_and_a_doubt_does_not_pass(gate, base, head, verdict, code):
    planned = records.planned(written={"settled_latency": gate}, sides=("base", "head") if base else ("head",))
    case = records.judged(planned, records.result(base and side("old", *base), side("new", *head)))
    assert (case.verdict, case.exit_code) == (verdict, code)


@pytest.mark.parametrize(("runs", "code"), [([17], 0), ([20, 21, 20], 1), ([20, 17, 20], 3)])
def test_a_limit_holds_in_a_sweep_where_nothing_has_changed(runs, code):
    result = records.result(records.side("same", ()), side("same", *runs))
    case = records.judged(records.planned(written={"settled_latency": "18ms"}), result)
    assert (case.outcome, case.exit_code, len(case.sustained["head"])) == ("identical", code, len(runs))


@pytest.mark.parametrize(("seconds", "verdict"), [(120, "regressed"), (30, None)])
def test_stored_runs_compare_if_they_were_as_long(seconds, verdict):
    history = tuple(records.baseline(side("old", 15 + day / 100, seconds=seconds), day) for day in range(6))
    planned = records.planned(written={"settled_latency": "10%"}, sides=("head",), history=history)
    assert records.judged(planned, records.result(None, side("new", 20))).metric("settled_latency").verdict == verdict


def test_the_comment_and_the_page_show_it_even_for_a_case_that_is_unchanged():
    results = {"m": records.result(side("old", 15), side("new", 15))}
    comparison = telling.comparison(records.plan(records.planned()), results)
    bars = "▁▁▁▁▁▁██████"
    row = f"| `m` | head, 120 s | 10.0 ms | 15.0 ms | +50.0% | {bars} |"
    row += f" 40 °C {bars} 70 °C | 3.00 GHz {bars[::-1]} 2.00 GHz |"
    assert row in markdown.render(comparison)
    assert all(f"{name} over time" in html.render(comparison) for name in ("Latency", "Hottest sensor", "Clock"))


def test_a_suite_asks_for_it_a_change_cannot_take_it_away_and_runs_over_the_gate_are_repeated(repository, models):
    config = {"models": {"m": {"pte": "m.pte"}}, "measure": {"budget": "0.1s"}}
    asking = config | {
        "gates": {"latency": "off", "settled_latency": "1ns"},
        "suites": {"nightly": {"sustained": "1s"}},
    }
    repository.change(
        {"ci_prof.yaml": json.dumps(asking), "m.pte": models / "fast.pte"}, {"ci_prof.yaml": json.dumps(config)}
    )
    for suite, seconds in (("nightly", 1), ("pull-request", None)):
        (planned,) = repository.run("plan", "--base", "main", "--suite", suite, "--json").json["cases"]
        assert planned["measuring"]["sustained_s"] == seconds
    repository.git("checkout", "main")
    case = repository.run("run", "--suite", "nightly", "--json").case
    assert (case["verdict"], len(case["sustained"]["head"])) == ("regressed", 3)
    assert "settled latency" in case["reason"]


@pytest.mark.parametrize("written", ["10ms", "2h", "soon"])
def test_a_duration_out_of_range_is_refused(written, tmp_path):
    (tmp_path / "ci_prof.yaml").write_text(f"models: {{m: {{zoo: linear, sustained: {written}}}}}")
    assert "models.m.sustained" in ci_prof("plan", cwd=tmp_path, code=2).stderr


@pytest.mark.parametrize(
    ("idle", "remedy"),
    [
        ("models: {a: {zoo: mlp%s}}\ngates: {settled_latency: 9%%}", ", sustained: 1s"),
        ("models: {a: {zoo: mlp, gates: {settled_latency: %s}}, b: {zoo: conv, sustained: 1s}}", "off"),
        (
            "models: {a: zoo:mlp, b: zoo:conv}\noverrides: [{cases: a, gates: {settled_latency: 9ms}}]\n"
            "suites: {nightly: {sustained: 1s, cases: [b%s]}}",
            ", a",
        ),
    ],
)
def test_a_gate_that_no_run_would_measure_is_refused(idle, remedy):
    with pytest.raises(ConfigError, match=r"gates\.settled_latency: only a `sustained` run"):
        loader.parse(idle % ("9ms" if remedy == "off" else ""), "config")
    assert loader.parse(idle % remedy, "config").models
