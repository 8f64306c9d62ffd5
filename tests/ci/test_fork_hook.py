"""The job-started hook, on GitHub's own payloads, under a worker that, like the real one, outlasts a failed hook."""

import json
import os
import shutil
import signal
import subprocess

import pytest

from tests.support.cli import FIXTURES, ci_prof

FORK = {"full_name": "stranger/app", "fork": True}
VARIABLE = "ACTIONS_RUNNER_HOOK_JOB_STARTED"


@pytest.fixture
def runner(tmp_path):
    folder = tmp_path / "lab home" / "actions-runner"
    (folder / "bin").mkdir(parents=True)
    (folder / "config.sh").touch()
    (folder / ".env").write_text("LANG=C.UTF-8")
    (folder / "bin/Runner.Worker").symlink_to(shutil.which("bash"))
    # The hook waits for its message to be uploaded, which nothing here needs.
    (folder / "bin/sleep").symlink_to(shutil.which("true"))
    return folder


def payload(name):
    return json.loads((FIXTURES / "events" / f"{name}.json").read_text())


def run_job(runner, name, event, text=None):
    """The job has one step, with `if: always()`."""
    (runner / "event.json").write_text(json.dumps(event) if text is None else text)
    variables = dict(line.split("=", 1) for line in (runner / ".env").read_text().splitlines())
    variables |= {"GITHUB_EVENT_NAME": name, "GITHUB_EVENT_PATH": str(runner / "event.json")}
    variables |= {"GITHUB_REPOSITORY": event["repository"]["full_name"], "PATH": f"{runner}/bin:{os.environ['PATH']}"}
    job = f'bash -e "${VARIABLE}" && echo accepted; echo the step ran'
    return subprocess.run([runner / "bin/Runner.Worker", "-c", job], env=variables, capture_output=True, text=True)


def assert_refused(done, reason):
    assert (done.returncode, done.stdout) == (-signal.SIGKILL, "")
    assert reason in done.stderr


def test_the_repositorys_own_jobs_run(runner):
    ci_prof("lab", "hook", cwd=runner, code=0)
    for name in ("pull_request", "pull_request_review", "workflow_run", "push", "merge_group", "workflow_dispatch"):
        assert run_job(runner, name, payload(name)).stdout == "accepted\nthe step ran\n", name


@pytest.mark.parametrize("origin", [FORK, None], ids=["fork", "deleted fork"])
def test_no_step_of_a_forks_job_runs(runner, origin):
    ci_prof("lab", "hook", runner, code=0)
    for name, file in [
        *[(each, each) for each in ("pull_request", "pull_request_review")],
        ("pull_request_target", "pull_request"),
    ]:
        event = payload(file)
        event["pull_request"]["head"]["repo"] = origin
        assert_refused(run_job(runner, name, event), "no job of a fork")
    event = payload("workflow_run")
    event["workflow_run"]["head_repository"] = origin
    assert_refused(run_job(runner, "workflow_run", event), "no job of a fork")


def test_whatever_is_in_doubt_is_refused(runner):
    ci_prof("lab", "hook", runner, code=0)
    assert_refused(run_job(runner, "issue_comment", payload("issue_comment")), "a stranger may cause it")
    assert_refused(run_job(runner, "pull_request", payload("pull_request"), text="{"), "JSONDecodeError")
    (runner / "bin/python3").symlink_to(shutil.which("false"))
    assert_refused(run_job(runner, "push", payload("push")), "")


def test_the_runners_other_settings_stay_and_a_second_run_changes_nothing(runner):
    for _ in range(2):
        script = ci_prof("lab", "hook", runner, "--json", code=0).json["hook"]
    assert (runner / ".env").read_text() == f"LANG=C.UTF-8\n{VARIABLE}={script}\n"


def test_another_hook_stays_and_is_told_to_call_ours(runner, tmp_path):
    theirs = tmp_path / "theirs.sh"
    theirs.write_text("true\n")
    # ps pads a short process id, and this one pads them all.
    (runner / "bin/ps").write_text(f"#!/bin/sh\n{shutil.which('ps')} \"$@\" | sed 's/^[0-9]/ &/'\n")
    (runner / "bin/ps").chmod(0o755)
    (runner / ".env").write_text(f"{VARIABLE}={theirs}\n")
    call = ci_prof("lab", "hook", runner, code=2).stderr.split("`")[1]
    theirs.write_text(f"# {call}\ntrue\n")
    assert "not refused yet" in ci_prof("lab", "hook", runner, code=2).stderr
    theirs.write_text(f"{call}\ntrue\n")
    ci_prof("lab", "hook", runner, code=0)
    assert (runner / ".env").read_text() == f"{VARIABLE}={theirs}\n"
    assert_refused(run_job(runner, "issue_comment", payload("issue_comment")), "a stranger may cause it")


def test_a_place_that_would_not_work_or_would_lose_a_file_is_refused(runner, tmp_path):
    (tmp_path / "mine.sh").write_text("mine")
    assert "no config.sh" in ci_prof("lab", "hook", tmp_path, code=2).stderr
    for output, said in [(runner / "a.sh", "outside"), (tmp_path / "a", ".sh"), (tmp_path / "mine.sh", "exists")]:
        assert said in ci_prof("lab", "hook", runner, "--output", output, code=2).stderr
    assert (runner / ".env").read_text() == "LANG=C.UTF-8"
