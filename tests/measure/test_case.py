"""The real runner and conductor."""

import json
import subprocess
from pathlib import Path

import pytest

from benchmarks.catalogue.pieces import looping
from ci_prof.commands import direct, run_folders
from ci_prof.errors import RunnerError
from ci_prof.launching.failures import SideError
from ci_prof.measure import case as measure_case
from ci_prof.measure import correctness, pacing, tracing
from ci_prof.pipeline import check
from ci_prof.pipeline.options import Options
from ci_prof.runtimes import trace_files
from ci_prof.targets.local import LocalSession
from tests.support.cli import FIXTURES, ci_prof


@pytest.fixture
def compare(models, tmp_path):
    def compared(base, head, **options):
        chosen = Options(**{"threshold_pct": 40, "budget_s": 600} | options)
        with run_folders.new_run_folder(tmp_path) as folder:
            pair = (models / f"{base}.pte", models / f"{head}.pte")
            (case,) = direct.compare_files(*pair, direct.FileOptions(), chosen, folder).cases
        return case, folder.result(case.id)

    return compared


def test_when_two_copies_do_not_fit_the_sides_alternate_and_the_report_says_so(compare, monkeypatch):
    side_counts, run = set(), LocalSession.run

    def counting(self, argv, timeout_s):
        side_counts.add(argv.count("--model"))
        return run(self, argv, timeout_s)

    monkeypatch.setattr(LocalSession, "run", counting)
    monkeypatch.setattr(LocalSession, "free_memory_bytes", lambda _: 10**7)
    case, _ = compare("fast", "slow")
    assert (case.pairing, side_counts, case.metrics[0].verdict) == ("process-pairs", {1}, "regressed")
    assert "10.0 MB is free, so they ran one after the other" in case.notes[0]


def test_a_model_that_is_quicker_than_the_clocks_does_not_stretch_its_turns(compare, monkeypatch):
    replies, run = [], LocalSession.run

    def recording(self, argv, timeout_s):
        replies.append(run(self, argv, timeout_s))
        return replies[-1]

    monkeypatch.setattr(LocalSession, "run", recording)
    compare("table", "table", budget_s=0.001, overtime=False)
    ((probe,),) = (side["turns_ns"] for side in json.loads(replies[0].stdout)["sides"])
    assert sum(probe) < pacing.PROBE.keep_ns


def test_a_side_that_fails_after_both_were_traced_leaves_its_failure_and_no_trace(compare, monkeypatch, tmp_path):
    def fail(*_):
        raise SideError("head", "inference", RunnerError("It fell over."))

    monkeypatch.setattr(correctness, "examined", fail)
    case, _ = compare("fast", "slow")
    assert (case.verdict, "It fell over" in case.reason, list(tmp_path.rglob("*.etdump"))) == ("failed", True, [])


def test_timing_is_untraced_and_the_trace_holds_no_cold_inference(compare, monkeypatch, tmp_path):
    launches, run = [], LocalSession.run

    def recording(self, argv, timeout_s):
        finished = run(self, argv, timeout_s)
        if "--calls" not in argv:
            launches.append(("--trace" in argv, json.loads(finished.stdout)["sides"]))
        return finished

    monkeypatch.setattr(LocalSession, "run", recording)
    _, result = compare("fast", "slow")
    untraced = {side["load_ns"] for traced, sides in launches if not traced for side in sides}
    assert {launch.load_ns for side in (result.base, result.head) for launch in side.launches} <= untraced
    first_traced = next(sides for traced, sides in launches if traced)
    trace = trace_files.read(tmp_path / "cases/slow/head.etdump")
    assert len(trace.latencies_ns) == len(first_traced[0]["turns_ns"])
    assert trace.load_ns > 0
    assert all(launch.peak_memory_bytes > 2e6 for launch in result.head.launches)


def test_a_budget_too_short_for_a_verdict_says_so(compare):
    case, _ = compare("fast", "retrained", budget_s=0.001, overtime=False)
    assert (case.verdict, case.state, case.interval_pct) == ("inconclusive", "short-budget", None)
    assert "allowed 1 launch and a verdict needs 9" in case.reason


def test_a_slowdown_is_decided_however_short_the_budget(compare):
    case, result = compare("fast", "slow", budget_s=0.001)
    assert (case.metric("latency").verdict, result.overtime_s > 0) == ("regressed", True)


def test_a_base_that_fails_leaves_heads_own_figures(compare):
    case, result = compare("never_valid", "fast")
    assert (case.state, case.pairing, case.change_pct, result.base) == ("base-failed", "solo", None, None)
    assert case.metrics[0].head > 0


def test_a_trace_that_outgrows_its_allowance_is_given_up_and_the_timings_stand(fetched, monkeypatch, tmp_path):
    monkeypatch.setattr(tracing, "MOST_BYTES", 5_000_000)
    looping(5000)(model := tmp_path / "loop.onnx")
    with run_folders.new_run_folder(tmp_path / "run") as folder:
        options = Options(threshold_pct=1000, budget_s=0.1)
        (case,) = direct.compare_files(model, model, direct.FileOptions(), options, folder).cases
    assert (case.launches > 0, case.operators, case.exit_code) == (True, (), 0)
    assert any("needs more than 5.00 MB" in note for note in case.notes)


def test_running_out_of_memory_in_one_case_loses_no_other(models, monkeypatch, tmp_path):
    def measure(job, sides, real=measure_case.measure):
        if job.planned.case.id == "a":
            raise MemoryError
        return real(job, sides)

    monkeypatch.setattr(measure_case, "measure", measure)
    (config := tmp_path / "ci_prof.yaml").write_text(
        json.dumps({"models": dict.fromkeys("ab", f"pte:{models}/fast.pte")})
    )
    with run_folders.new_run_folder(tmp_path / "run") as folder:
        lost, kept = check.check(Options(config=config, budget_s=0.1), folder).cases
    assert (lost.id, lost.exit_code, "out of memory" in lost.reason, kept.launches > 0) == ("a", 3, True, True)


def test_an_operator_that_keeps_memory_in_each_call_is_reported(models, tmp_path):
    config = {"models": {"leaks": f"pte:{models}/custom.pte", "sound": f"pte:{models}/fast.pte"}}
    (tmp_path / "ci_prof.yaml").write_text(json.dumps(config | {"executorch": {"link": str(FIXTURES / "twice.cpp")}}))
    cases = ci_prof("run", "--budget", "0.1", "--json", cwd=tmp_path, env={"TWICE_KEEPS": "1"}, code=0).cases
    grows = {name: any(each["kind"] == "memory-growth" for each in case["findings"]) for name, case in cases.items()}
    assert grows == {"leaks": True, "sound": False}


def test_the_conductor_follows_the_order_and_stops_the_idle_side(runner_bundle, tmp_path):
    # Each side logs its turns, with the state that the other is in.
    script = """
        echo $$ > $0.pid; echo 1; echo 1
        while read -r command _; do
          [ "$command" = turn ] && echo "$0 $(ps -o stat= -p "$(cat $1.pid)" | cut -c1)" >> turns
          echo 1
        done
    """
    sides = [word for pair in ("ab", "ba") for word in ("5", "/bin/sh", "-c", script, *pair)]
    argv = [runner_bundle / "conductor", "60000", "warm-up", "turn", "0110", *sides]
    reply = json.loads(subprocess.run(argv, cwd=tmp_path, capture_output=True, check=True).stdout)
    assert Path(tmp_path, "turns").read_text().splitlines() == ["a T", "b T", "b T", "a T"]
    assert [side["turns_ns"] for side in reply["sides"]] == [[[1], [1]]] * 2
