"""The action's steps one at a time, for the inputs that the slower tests under act do not vary."""

import os
import re
import subprocess
import sys
import venv
from pathlib import Path

import pytest
from ruamel.yaml import YAML

from tests.rig.step_files import read_outputs
from tests.rig.tools import LOCKS, PROJECT, offline_pip

ACTION = YAML(typ="safe").load(PROJECT / "action" / "action.yml")
STEPS = {step["id"]: step for step in ACTION["runs"]["steps"] if "id" in step}
JOB_STEPS = YAML(typ="safe").load(PROJECT / "action/job/action.yml")["runs"]["steps"]
# A shell cannot trap a signal that it was started to ignore, as it is when the tests run in the background.
BASH = ["env", "--default-signal=INT", "bash", "--noprofile", "--norc", "-eo", "pipefail", "-c"]


def run_step(step_id, temp, inputs, env=None):
    """Run a step's script as the runner does. `inputs` also holds the earlier steps' outputs."""
    values = {name: spec["default"] for name, spec in ACTION["inputs"].items()} | inputs
    step_env = {name: str(values[text.split()[1].split(".")[-1]]) for name, text in STEPS[step_id]["env"].items()}
    (temp / "outputs").write_text("")
    runner_env = {"RUNNER_TEMP": temp, "GITHUB_OUTPUT": temp / "outputs", "GITHUB_ACTION_PATH": PROJECT / "action"}
    done = subprocess.run(
        [*BASH, STEPS[step_id]["run"]],
        cwd=temp,
        env={"PATH": os.environ["PATH"], "HOME": temp} | runner_env | step_env | (env or {}),
        capture_output=True,
        text=True,
        timeout=600,
    )
    return done, read_outputs(temp / "outputs")


def run_check(temp, script, inputs=None, env=None):
    """Run the check step with `script` in the place of ci_prof."""
    program = temp / "program"
    program.write_text(f"#!/bin/sh\n{script}\n")
    program.chmod(0o755)
    known = {"own-python": program, "export-python": "/job python", "run-folder": temp / "run folder"}
    known |= {"skipped": "", "recalled": ""} | (inputs or {})
    run_step("options", temp, known)
    return run_step("check", temp, known, env)


@pytest.fixture(scope="module")
def job(tmp_path_factory):
    """A job's temporary folder, with an interpreter that has no packages."""
    temp = tmp_path_factory.mktemp("job temp")
    venv.create(temp / "bare", symlinks=True)
    return temp


@pytest.mark.parametrize(
    ("inputs", "options"),
    [
        ({}, []),
        ({"only": "a*\n\n  *  \n", "report-only": "true"}, ["--only=a*", "--only=*", "--report-only"]),
        (
            {"config": "my $(id).yaml", "base": "v1", "threshold": "5", "budget": "2m"},
            ["--config=my $(id).yaml", "--base=v1", "--threshold=5", "--budget=2m"],
        ),
        (
            {"config-suite": "quick", "suite": "mine", "target": "adb", "isa": "sme2,neon", "serial": "R5"},
            ["--suite=quick", "--target=adb", "--isa=sme2,neon", "--serial=R5"],
        ),
        ({"remote-device": "phone:5555"}, ["--remote-device=phone:5555"]),
    ],
)
def test_inputs_reach_the_check_as_typed(tmp_path, inputs, options):
    run_check(tmp_path, r'printf "%s\n" "$@" > arguments', inputs)
    fixed = [
        "-I",
        "-m",
        "ci_prof",
        "check",
        "--github",
        "--python",
        "/job python",
        "--output",
        f"{tmp_path}/run folder",
    ]
    assert (tmp_path / "arguments").read_text().splitlines() == [*fixed, *options]


@pytest.mark.parametrize("code", [0, 1, 2, 3, 137])
def test_the_check_step_ends_with_the_checks_exit_code(tmp_path, code):
    done, outputs = run_check(tmp_path, f"exit {code}")
    assert (done.returncode, outputs) == (code, {"exit-code": str(code)})


# It signals the step's shell alone, as GitHub's runner does, and takes a moment to tidy up.
CANCELLED = (
    "trap 'sleep 0.1; touch tidied; exit 143' INT TERM; kill -INT $SHELL_PID; for _ in $(seq 99); do sleep 0.1; done"
)


def test_a_cancelled_check_is_told_and_gets_the_time_to_tidy_up(tmp_path):
    done, outputs = run_check(tmp_path, CANCELLED.replace("$SHELL_PID", "$PPID"))
    assert (done.returncode, outputs, (tmp_path / "tidied").exists()) == (130, {}, True)


@pytest.mark.parametrize(
    "step", [step for step in JOB_STEPS if "ci_prof ci" in step.get("run", "")], ids=lambda step: step["name"]
)
def test_a_cancelled_job_tells_ci_prof(tmp_path, step):
    (tmp_path / "ci_prof").write_text(f"#!/bin/sh\n{CANCELLED}")
    (tmp_path / "ci_prof").chmod(0o755)
    # From a file, since `bash -c` replaces itself unasked.
    (tmp_path / "step.sh").write_text(f"export SHELL_PID=$$\n{step['run']}")
    subprocess.run([*BASH[:-1], "step.sh"], cwd=tmp_path, env={"PATH": f"{tmp_path}:{os.environ['PATH']}"}, timeout=60)
    assert (tmp_path / "tidied").exists()


@pytest.mark.parametrize(
    ("change", "installed"),
    [({}, "base's"), ({"copy/job/action.yml": "new steps"}, "pull request's")],
    ids=["the wheel alone", "an upgrade"],
)
def test_a_pull_request_cannot_swap_the_wheel_that_the_jobs_install(repository, tmp_path, change, installed):
    copy = {"copy/job/start.sh": PROJECT / "action/job/start.sh", "copy/job/action.yml": "steps"}
    copy |= {"copy/install.sh": 'cat "$(dirname "$0")"/*.whl', "copy/ci_prof-1.whl": "base's"}
    repository.change(copy, {"copy/ci_prof-1.whl": "pull request's"} | change)
    env = {"GITHUB_EVENT_NAME": "pull_request", "GITHUB_RUN_ATTEMPT": "1", "GITHUB_TOKEN": "", "GITHUB_SERVER_URL": "x"}
    env |= {"PATH": os.environ["PATH"], "RUNNER_TEMP": tmp_path, "GITHUB_OUTPUT": tmp_path / "outputs"}
    done = subprocess.run(
        ["bash", repository.path / "copy/job/start.sh"], env=env, capture_output=True, text=True, timeout=60
    )
    assert done.stdout.splitlines()[-1] == installed, done.stderr


def test_the_check_is_given_no_token(tmp_path):
    done, _ = run_check(tmp_path, "env", {"github-token": "secret"}, env={"GITHUB_TOKEN": "secret"})
    assert "RUN_FOLDER=" in done.stdout
    assert "secret" not in done.stdout


def test_workflow_commands_are_off_while_the_check_prints(tmp_path):
    done, _ = run_check(tmp_path, "printf '::error::from a model' >&2; exit 3")
    assert re.fullmatch(r"::stop-commands::([0-9a-f]{32})\n::error::from a model\n::\1::\n", done.stdout)


@pytest.mark.parametrize(
    ("inputs", "message"),
    [
        ({"report-only": "yes"}, "report-only is 'yes'"),
        ({"comment": ""}, "comment is ''"),
        ({"install-executorch": "no"}, "install-executorch is 'no'"),
        ({"python": "python0"}, "Cannot find 'python0'"),
    ],
)
def test_a_bad_input_stops_the_action_before_it_installs(tmp_path, inputs, message):
    done, outputs = run_step("install", tmp_path, inputs)
    assert (done.returncode, outputs) == (2, {})
    assert message in done.stdout


@pytest.mark.slow
def test_the_core_installs_without_torch_and_a_second_use_gets_a_new_run_folder(job, tool_cache):
    env = offline_pip() | {"RUNNER_TOOL_CACHE": tool_cache}
    inputs = {"python": "bare/bin/python", "install-executorch": "false"}
    done, first = run_step("install", job, inputs, env)
    assert done.returncode == 0, done.stdout + done.stderr
    packages = {path.name for path in Path(first["own-python"]).parents[1].glob("lib/*/site-packages/*")}
    assert "ci_prof" in packages
    assert not packages & {"torch", "executorch"}
    assert first["export-python"] == str(job / "bare/bin/python")

    done, second = run_step("install", job, {"python": sys.executable}, env)
    assert "Installing" not in done.stdout
    assert (second["own-python"], second["export-python"]) == (first["own-python"], sys.executable)
    assert second["run-folder"] != first["run-folder"]


@pytest.mark.slow
def test_a_job_without_executorch_asks_pip_for_it_and_explains_a_failure(job):
    done, outputs = run_step(
        "install",
        job,
        {"python": "bare/bin/python", "install-only": "true"},
        offline_pip() | {"GITHUB_PATH": os.devnull},
    )
    assert (done.returncode, outputs) == (3, {})
    assert re.search(r"No matching distribution found for (\S+)", done.stderr)[1] in (LOCKS / "export.txt").read_text()
    assert "install-executorch: false" in done.stdout


@pytest.mark.parametrize(("heading", "names"), [("Inputs", ACTION["inputs"]), ("Outputs", ACTION["outputs"])])
def test_the_manual_lists_every_input_and_output(heading, names):
    section = (PROJECT / "docs/reference/action.md").read_text().split(f"## {heading}\n")[1].split("\n## ")[0]
    assert re.findall(r"^\| `([\w-]+)`", section, re.MULTILINE) == list(names)
