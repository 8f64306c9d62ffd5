"""How a workflow's secrets get to an ssh or rented target, and to nothing else."""

import json
import os

import pytest
from ruamel.yaml import YAML

from ci_prof.ci import shards, workflow_texts
from ci_prof.ci.workflow_sets import WorkflowSet
from ci_prof.config import loader
from ci_prof.errors import ConfigError, InputError
from ci_prof.pipeline import credentials
from ci_prof.records.base import Failure
from ci_prof.records.devices import Rental
from ci_prof.records.plan import TargetSpec
from ci_prof.targets.remote import rentals, target_secrets

CONFIG = """
models: {m: pte:m.pte}
targets:
  board: {kind: ssh, host: board.example, key-from: BOARD_KEY}
  cloud: {kind: adb, acquire: ./rent.sh, needs: CLOUD_TOKEN}
"""


@pytest.fixture
def take(monkeypatch):
    monkeypatch.setattr(target_secrets, "_taken", {})

    def run(text):
        monkeypatch.setenv(target_secrets.VARIABLE, text)
        target_secrets.take()

    return run


def test_acquire_gets_its_own_secret_and_no_other(take):
    key = "first\n\u2028 = second"
    take(f'BOARD_KEY={json.dumps(key, ensure_ascii=False)}\nCLOUD_TOKEN="token"\nWITHHELD=false\nMISSING=null\n')
    assert [target_secrets.value(name) for name in ("BOARD_KEY", "WITHHELD", "MISSING")] == [key, "", ""]
    assert "second" not in str(dict(os.environ))
    with rentals.kept():
        rental = Rental(acquire='echo "$CLOUD_TOKEN/${BOARD_KEY-}"', needs=("CLOUD_TOKEN",))
        assert rentals.acquire(rental, 60).address == "token/"


def test_a_workflows_secret_is_masked_and_so_is_the_host_within_it(take):
    take('ADDRESS="pi@Board.example:22"')
    said = Failure(
        kind="device-lost", message="Lost pi@Board.example:22.", evidence="board.example port 22", exit_code=3
    )
    masked = credentials.masked(said, ["ADDRESS"])
    assert (masked.message, masked.evidence) == ("Lost ***.", "*** port 22")


def test_a_secret_that_is_not_json_is_refused_and_not_shown(take):
    with pytest.raises(InputError, match=r"Line 2 .* toJSON") as caught:
        take('A="a"\nKEY=hunter2')
    assert "hunter2" not in caught.value.message


def test_only_the_device_job_is_given_them_and_never_for_a_commit_that_is_started_by_hand():
    check = WorkflowSet()
    for path, text in workflow_texts.whole(check, loader.parse(CONFIG, "config")).items():
        jobs = YAML(typ="safe").load(text)["jobs"]
        given = [name for name, job in jobs.items() if "BOARD_KEY" in str(job) or "CLOUD_TOKEN" in str(job)]
        assert given == ["device"] * (path != check.path("comment"))
        if path == check.path("pull-request"):
            checkout, step = jobs["device"]["steps"]
            assert step["with"]["target-secrets"].count("github.event_name != 'workflow_dispatch' && secrets.") == 2
            assert "sparse-checkout" not in checkout["with"]


@pytest.mark.parametrize(("inputs", "is_withheld"), [({"pull-request": "7"}, True), ({"models": "m"}, False)])
def test_a_check_that_is_started_by_hand_does_without_such_a_target_and_a_sweep_does_not(event, inputs, is_withheld):
    event("workflow_dispatch", inputs=inputs)
    target = TargetSpec(kind="adb", rental=Rental(acquire="true", needs=("TOKEN",)))
    assert bool(credentials.withheld(target)) == is_withheld


def test_a_machine_is_not_taken_for_the_runner_that_reaches_it():
    assert shards.placed("t", TargetSpec(kind="ssh", runs_on=("self-hosted", "X64"))).platform is None
    with pytest.raises(ConfigError, match="`key-from`"):
        shards.placed("t", TargetSpec(kind="ssh"))


def test_init_tells_what_a_minimal_workflow_lacks_for_a_later_target(repository):
    repository.run("init", "--minimal", "--action", f"someone/ci_prof/action@{'a' * 40}", code=0)
    repository.write({"ci_prof.yaml": CONFIG})
    assert "`BOARD_KEY=${{ toJSON(secrets.BOARD_KEY) }}`" in repository.run("init", "--force", code=0).stdout


@pytest.mark.parametrize("written", ["key-from: -----BEGIN hunter2", "host: 'pi:hunter2@board'"])
def test_a_secret_that_is_written_into_the_config_is_not_repeated(written):
    with pytest.raises(ConfigError, match=r"name of the variable|no password") as caught:
        loader.parse(f"models: {{m: zoo:mlp}}\ntargets: {{p: {{kind: ssh, {written}}}}}", "config")
    assert "hunter2" not in caught.value.message
