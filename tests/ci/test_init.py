import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from ruamel.yaml import YAML

from ci_prof.ci import workflow_texts
from ci_prof.ci.workflow_sets import WorkflowSet
from ci_prof.errors import SetupError
from tests.rig.tools import PROJECT, program
from tests.support.cli import FIXTURES

ELSEWHERE = f"someone/ci_prof/action@{'a' * 40}"


def test_the_projects_own_workflows_are_what_init_writes():
    for name, text in workflow_texts.whole(
        WorkflowSet(action="./action", config="configs/kleidiai.yaml"), None
    ).items():
        assert (PROJECT / name).read_text() == text, "run `make generated`"


@pytest.mark.parametrize(
    "arguments",
    [(), ("--minimal", "--runs-on", "self-hosted,x64"), ("--action", ELSEWHERE, "--config", "on: device/é #1.yaml")],
)
def test_the_linters_find_nothing_in_a_users_workflows(repository, arguments):
    if "--config" not in arguments:
        config = "models: {m: {pte: m.pte, needs: HF_TOKEN}}\nexport_runs_on: [self-hosted, it's]\n"
        repository.write({"ci_prof.yaml": config + "targets: {board: {kind: ssh, acquire: ./start, key-from: KEY}}"})
    said = repository.run("init", *arguments, code=0).stdout
    assert all(command in said for command in ("`ci_prof lab hook`", "`ci_prof doctor --github`"))
    for command in ([program("actionlint")], [Path(sys.executable).with_name("zizmor"), "--offline", ".github"]):
        done = subprocess.run(command, cwd=repository.path, capture_output=True, text=True, timeout=60)
        assert done.returncode == 0, done.stdout + done.stderr


def test_what_act_cannot_show_holds_in_the_text():
    texts = workflow_texts.whole(WorkflowSet(action=ELSEWHERE, read_only_cache=True), None)
    flows = {Path(name).stem.removeprefix("ci_prof-"): YAML(typ="safe").load(text) for name, text in texts.items()}
    check = flows["pull-request"]
    assert not any("concurrency" in flows[name] for name in ("baselines", "nightly"))
    assert (check["concurrency"]["cancel-in-progress"], check["cache-mode"]) == (True, "read")
    assert "edited" in check["on"]["pull_request"]["types"]
    assert check["jobs"]["verdict"]["if"] == "always() && github.event.pull_request.state != 'closed'"
    assert check["jobs"]["cancel-stragglers"]["if"].startswith("failure() &&")
    assert not any("device" in job.get("needs", ()) for job in check["jobs"].values())
    for flow in flows.values():
        assert "pull_request_target" not in flow["on"]
        assert flow["permissions"] == {"contents": "read"}
        assert not any("permissions" in flow["jobs"].get(name, ()) for name in ("prepare", "hosted", "device"))
    assert "checkout" not in str(check["jobs"]["device"])


def workflows_in(repository):
    return {path.stem: YAML(typ="safe").load(path) for path in repository.path.glob(".github/workflows/*")}


def test_a_releases_workflows_are_upgraded_and_the_users_set_up_outlasts_every_upgrade(repository):
    shutil.copytree(FIXTURES / "workflows/b38785e", repository.path / ".github/workflows")
    assert "--force" in repository.run("init", code=2).stderr
    repository.run("init", "--force", code=0)
    for name, text in workflow_texts.whole(WorkflowSet(action=ELSEWHERE), None).items():
        assert (repository.path / name).read_text() == text
    repository.write({(setup := f"{workflow_texts.SETUP}/action.yml"): "mine"})
    repository.run("init", "--force", "--action", "./.github/ci_prof", code=0)
    assert (repository.path / setup).read_text() == "mine"


def test_a_second_config_or_suite_is_one_more_init_and_shares_no_name(repository):
    repository.write({"ci_prof.yaml": "models: {m: pte:m.pte}\nsuites: {large: {}}"})
    repository.run("init", "--action", ELSEWHERE, code=0)
    assert "`ci_prof (speech)`" in repository.run("init", "--config", "speech/ci_prof.yaml", code=0).stdout
    repository.run("init", "--suite", "large", code=0)
    flows = workflows_in(repository)
    checks = {flow["jobs"]["verdict"]["name"]: flow["env"] for flow in flows.values() if "verdict" in flow["jobs"]}
    assert checks == {
        "ci_prof": {"CI_PROF_CONFIG": "ci_prof.yaml"},
        "ci_prof (speech)": {"CI_PROF_CONFIG": "speech/ci_prof.yaml", "CI_PROF_NAME": "speech"},
        "ci_prof (large)": {"CI_PROF_CONFIG": "ci_prof.yaml", "CI_PROF_NAME": "large", "CI_PROF_SUITE": "large"},
    }
    assert len({flow["name"] for flow in flows.values()}) == len(flows) == 11
    assert flows["ci_prof-speech-comment"]["on"]["workflow_run"]["workflows"] == ["ci_prof speech pull request"]
    assert "data_branch: ci_prof-data-speech" in (repository.path / "speech/ci_prof.yaml").read_text()

    written = repository.run("init", "--force", "--action", ELSEWHERE.replace("aaaa", "bbbb"), "--json", code=0).json
    assert len(written["written"]) == 11
    assert workflows_in(repository).keys() == flows.keys()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("--config", "twin.yaml"), "another `data_branch`"),
        (("--suite", "lrage"), "Did you mean 'large'"),
        (("--suite", "large", "--name", "a b"), "is not valid"),
        (("--minimal",), "runs this check already"),
        (("--runs-on", "mine"), "is for --minimal"),
    ],
)
def test_init_refuses_what_would_clash_and_writes_nothing(repository, arguments, message):
    repository.commit(dict.fromkeys(("ci_prof.yaml", "twin.yaml"), "models: {m: pte:m.pte}\nsuites: {large: {}}"))
    repository.run("init", "--action", ELSEWHERE, code=0)
    before = repository.state()
    assert message in repository.run("init", *arguments, code=2).stderr
    assert repository.state() == before


def test_the_minimal_workflow_is_the_users_and_gives_way_to_the_full_ones_on_request(repository):
    targets = "targets: {phone: {kind: adb, runs-on: lab}, emulated: {kind: qemu}}"
    repository.write({"ci_prof.yaml": f"models: {{m: pte:m.pte}}\n{targets}"})
    assert "emulated alone" in repository.run("init", "--minimal", "--action", ELSEWHERE, code=0).stdout
    workflow = repository.path / ".github/workflows/ci_prof.yml"
    workflow.write_text(mine := workflow.read_text() + "      - run: make notify\n")
    repository.run("init", "--force", "--action", ELSEWHERE.replace("aaaa", "bbbb"), code=0)
    assert workflow.read_text() == mine.replace("aaaa", "bbbb")
    assert workflows_in(repository)["ci_prof"]["jobs"]["check"]["steps"][2]["with"]["target"] == "emulated"
    assert "edits to it would be lost" in repository.run("init", "--full", "--force", code=2).stderr
    repository.commit({})
    assert "--read-only-cache" in repository.run("init", "--full", "--force", code=0).stdout
    assert (workflow.exists(), len(workflows_in(repository))) == (False, 4)


def test_a_minimal_workflow_without_inputs_is_still_the_users(repository):
    repository.run("init", "--minimal", "--action", ELSEWHERE, code=0)
    workflow = repository.path / ".github/workflows/ci_prof.yml"
    workflow.write_text(mine := workflow.read_text().rpartition("        with:\n")[0])
    for flags in ((), ("--minimal",)):
        assert repository.run("init", "--force", *flags, "--json", code=0).json["written"] == []
    assert workflow.read_text() == mine


def test_what_the_minimal_workflows_one_target_leaves_unchecked_is_named(repository):
    config = "models: {m: {pte: m.pte, targets: phone}}\ntargets: {phone: {kind: adb, runs-on: lab}, arm: {kind: qemu}}"
    repository.commit({"ci_prof.yaml": config, "m.pte": ""})
    said = repository.run("init", "--minimal", "--action", ELSEWHERE, code=0).stdout
    assert "not on phone" in said
    assert "never checks m." in said
    assert "Add it to a model's `targets`" in repository.run("plan", "--target", "arm", code=2).stderr
    repository.write({"ci_prof.yaml": config.replace("arm:", "renamed:")})
    assert "arm, which the config does not have" in repository.run("init", code=0).stdout


def test_a_ci_prof_that_is_not_installed_says_so(monkeypatch):
    monkeypatch.setattr(sys, "path", [])
    with pytest.raises(SetupError, match="pip install"):
        workflow_texts.setup()


@pytest.mark.parametrize(("host", "is_told"), [("git.example.com", True), ("github.com", False)])
def test_enterprise_server_is_pointed_to_the_workflow_that_it_can_run(repository, host, is_told):
    repository.git("remote", "add", "origin", f"git@{host}:octo/app.git")
    assert ("--minimal --runs-on" in repository.run("init", "--action", ELSEWHERE, code=0).stdout) == is_told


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
    repository.run("init", code=0)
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


@pytest.mark.parametrize(("pattern", "hidden"), [("ci_prof/", ".github/ci_prof"), ("*.yaml", "ci_prof.yaml")])
def test_init_says_how_to_add_the_files_that_git_ignores(repository, pattern, hidden):
    repository.write({".gitignore": f"*.whl\n{pattern}\n"})
    assert f"`git add --force {hidden}`" in repository.run("init", "--minimal", code=0).stdout
    repository.git("add", "--force", hidden)
    assert "Git ignores" not in repository.run("init", code=0).stdout


def test_init_in_a_second_apps_folder_says_that_it_added_no_check(repository):
    repository.write({"vision/app.py": "", "speech/app.py": ""})
    vision, speech = repository.path / "vision", repository.path / "speech"
    assert "No check was added" not in repository.run("init", "--minimal", cwd=vision, code=0).stdout
    assert "`ci_prof init --config ci_prof.yaml` here" in repository.run("init", cwd=speech, code=0).stdout
    repository.run("init", "--config", "ci_prof.yaml", cwd=speech, code=0)
    assert "speech/ci_prof.yaml" in (repository.path / ".github/workflows/ci_prof-speech.yml").read_text()
