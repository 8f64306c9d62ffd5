import subprocess
import sys
from pathlib import Path

import pytest
from ruamel.yaml import YAML

from ci_prof.ci import installing
from tests.rig.tools import PROJECT, program

ELSEWHERE = f"someone/ci_prof/action@{'a' * 40}"


def test_the_projects_own_workflows_are_what_init_writes():
    for name, text in installing.workflows("./action", "main", "configs/kleidiai.yaml").items():
        assert (PROJECT / ".github/workflows" / name).read_text() == text, "run `make generated`"


@pytest.mark.parametrize("arguments", [(), ("--action", ELSEWHERE, "--config", "on: device/é #1.yaml")])
def test_the_linters_find_nothing_in_a_users_workflows(repository, arguments):
    if not arguments:
        repository.write(
            {"ci_prof.yaml": "models: {m: {pte: m.pte, needs: HF_TOKEN}}\nexport_runs_on: [self-hosted, it's]"}
        )
    repository.run("init", *arguments, code=0)
    for command in ([program("actionlint")], [Path(sys.executable).with_name("zizmor"), "--offline", ".github"]):
        done = subprocess.run(command, cwd=repository.path, capture_output=True, text=True, timeout=60)
        assert done.returncode == 0, done.stdout + done.stderr


def test_what_act_cannot_show_holds_in_the_text():
    flows = {
        name[8:-4]: YAML(typ="safe").load(text) for name, text in installing.workflows(ELSEWHERE, "main", "c").items()
    }
    assert "concurrency" not in flows["baselines"]
    assert flows["pull-request"]["concurrency"]["cancel-in-progress"]
    assert flows["pull-request"]["jobs"]["verdict"]["if"] == "always()"
    for flow in flows.values():
        assert "pull_request_target" not in flow["on"]
        assert not any("device" in job.get("needs", ()) for job in flow["jobs"].values())
        for name in {"prepare", "hosted", "device"} & flow["jobs"].keys():
            assert flow["jobs"][name]["permissions"] == {"contents": "read"}
    assert "checkout" not in str(flows["pull-request"]["jobs"]["device"])


def test_an_upgrade_keeps_the_earlier_choices_and_playbooks_leave_the_workflows_alone(repository):
    repository.run("init", "--action", ELSEWHERE, "--default-branch", "trunk+", "--config", "ml/perf.yaml", code=0)
    assert repository.run("init", "--force", "--json", code=0).json["written"] == []
    repository.write({".github/workflows/ci_prof-nightly.yml": "mine"})
    assert all(".agents" in name for name in repository.run("init", "--skills", "--json", code=0).json["written"])
    repository.run("init", "--force", "--action", "./.github/ci_prof", code=0)
    assert list(repository.path.glob(".github/ci_prof/*.whl"))


def test_init_loses_nothing_and_upgrades_on_request(repository):
    repository.git("switch", "-c", "master")
    repository.commit({})
    repository.git("switch", "-c", "adding")
    assert "runner group" in repository.run("init", code=0).stdout
    assert repository.run("plan", "--json", code=0).case["id"] == "example.emulated"
    assert repository.run("init", "--json", code=0).json["written"] == []
    workflow = repository.path / ".github/workflows/ci_prof-baselines.yml"
    assert 'branches: ["master"]' in workflow.read_text()

    repository.write(
        {
            workflow: "mine",
            "ci_prof.yaml": "models: {mine: zoo:linear}",
            ".github/ci_prof/ci_prof-0.0-py3-none-any.whl": "old",
        }
    )
    before = repository.state()
    assert "--force" in repository.run("init", code=2).stderr
    assert "whole hash" in repository.run("init", "--force", "--action", "a/b/action@v1", code=2).stderr
    assert repository.state() == before
    assert repository.run("init", "--force", "--json", code=0).json["written"] == [
        str(workflow.relative_to(repository.path))
    ]
    assert len(list(repository.path.glob(".github/ci_prof/*.whl"))) == 1
