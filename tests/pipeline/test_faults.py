"""Runners that crash or hang, and interrupts."""

import os
import signal
import subprocess

import pytest

from tests.support.cli import COMMAND, ci_prof, processes_mentioning, wait_until

# Nothing is inside a threshold of zero, and the runs below are ended long before their budget.
ENDLESS = ["--threshold", "0", "--budget", "1h"]


def start(*arguments, **options):
    argv = [*COMMAND, *map(str, arguments)]
    return subprocess.Popen(argv, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True, **options)


def runners_in(folder):
    """The conductor's command line holds its runners' too."""
    return sorted(set(processes_mentioning(f"{folder}/runners")) - set(processes_mentioning("/conductor ")))


def assert_no_number(case, kind):
    assert (case["verdict"], case["failure"]["kind"]) == ("failed", kind)
    assert (case["change_pct"], case["interval_pct"], case["metrics"]) == (None, None, [])


def test_a_runner_that_hangs_is_ended(models, tmp_path):
    pair = (models / "fast.pte", models / "heavy.pte")
    case = ci_prof("compare", *pair, "--timeout", "30ms", "--json", "--output", tmp_path, code=3).case
    assert_no_number(case, "runner-hung")
    assert "no answer in 0.03 s" in case["reason"]
    assert not processes_mentioning(f"{tmp_path}/runners")


def test_a_model_that_rejects_its_inputs_fails_with_executorchs_reason(models):
    case = ci_prof("compare", models / "fast.pte", models / "never_valid.pte", "--json", code=3).case
    assert_no_number(case, "runner-failed")
    assert "Its inputs were generated" in case["reason"]
    assert "embedding" in case["failure"]["evidence"]


def test_a_runner_that_crashes_yields_no_number(models, tmp_path):
    running = start("compare", models / "heavy.pte", models / "heavy.pte", *ENDLESS, "--json", "--output", tmp_path)

    def crash_runners():
        for pid in runners_in(tmp_path):
            subprocess.run(["kill", "-SEGV", str(pid)], capture_output=True)
        return running.poll() is not None

    assert wait_until(crash_runners)
    running.communicate()
    case = ci_prof("report", tmp_path, "--json", code=3).case
    assert running.returncode == 3
    assert_no_number(case, "runner-crashed")
    assert "was killed by SIGSEGV" in case["reason"]
    assert [path.name for path in (tmp_path / "cases/heavy").iterdir()] == ["result.json"]


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupt_while_measuring_leaves_no_process_and_no_result(models, tmp_path, number):
    running = start("compare", models / "heavy.pte", models / "heavy.pte", *ENDLESS, "--output", tmp_path / "run")
    assert wait_until(lambda: len(runners_in(tmp_path / "run")) == 2)
    running.send_signal(number)
    stdout, stderr = running.communicate()
    assert (running.returncode, stdout) == (128 + number, "")
    assert stderr.splitlines()[-1].startswith("Error: Interrupted.")
    assert wait_until(lambda: not processes_mentioning(f"{tmp_path}/run/runners"))
    assert not (tmp_path / "run").exists()


def test_runners_end_even_when_ci_prof_is_killed_outright(models, tmp_path):
    running = start("compare", models / "heavy.pte", models / "heavy.pte", *ENDLESS, "--output", tmp_path)
    assert wait_until(lambda: len(runners_in(tmp_path)) == 2)
    running.kill()
    running.communicate()
    assert wait_until(lambda: not processes_mentioning(f"{tmp_path}/runners"))
    assert ci_prof("report", tmp_path, "--json", code=3).case["failure"]["kind"] == "no-result"


def test_an_interrupt_while_exporting_the_base_leaves_no_worktree(repository, models, tmp_path):
    marker, scratch = tmp_path / "base-began", tmp_path / "tmp"
    scratch.mkdir()
    script = f'[ $CI_PROF_SIDE = head ] || sh -c "touch {marker}; sleep 600; :"\ncp {models}/fast.pte $CI_PROF_OUTPUT'
    repository.change({"ci_prof.yaml": "models: {m: {command: sh export.sh}}", "export.sh": script}, {"new": "file"})
    before = repository.state()
    env = os.environ | {"TMPDIR": str(scratch)}
    running = start("check", "--base", "main", "--output", tmp_path / "run", cwd=repository.path, env=env)
    assert wait_until(marker.exists)
    running.send_signal(signal.SIGINT)
    running.communicate()
    assert running.returncode == 130
    assert repository.state() == before
    assert wait_until(lambda: not processes_mentioning(marker))
    assert not list(scratch.iterdir())
    assert not (tmp_path / "run").exists()
