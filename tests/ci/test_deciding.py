import json
import os
import re

import pytest

from ci_prof.ci import deciding, recording, shards
from ci_prof.ci.workspace import Workspace
from ci_prof.errors import ConfigError, InputError
from ci_prof.records.plan import TargetSpec
from tests.rig import git_remote
from tests.rig.fake_github import PULL_REQUEST
from tests.rig.step_files import read_outputs
from tests.rig.tools import program
from tests.support import records

MODELS = {"models": {"m": "pte:m.pte", "n": "pte:m.pte"}}


@pytest.fixture
def decide(repository, monkeypatch, tmp_path):
    def run(flow, folder=repository.path):
        monkeypatch.chdir(folder)
        deciding.decide(flow, None, None, workspace := Workspace(tmp_path / "ci_prof"))
        return workspace.request() if workspace.request_file.exists() else None

    return run


@pytest.mark.parametrize(
    ("changed", "checked"),
    [("src/a/b.py", True), ("src/notes.md", False), ("other.py", False), ("ci_prof.yaml", True)],
)
def test_the_bases_path_filters_come_before_the_export(repository, decide, event, changed, checked):
    config = json.dumps(MODELS | {"suites": {"pull-request": {"paths": "src/**", "ignore-paths": "**/*.md"}}})
    repository.change({"ci_prof.yaml": config, "src/model.py": ""}, {changed: config.replace("**/*.md", "**")})
    event("merge_group", merge_group={"base_sha": repository.git("rev-parse", "main")})
    assert bool(decide("pull-request")) == checked


def test_a_submodules_new_commit_passes_no_path_filter(repository, decide, event):
    config = json.dumps(MODELS | {"suites": {"pull-request": {"paths": ["src/**", "**/*.py"]}}})
    base = repository.commit({"ci_prof.yaml": config, "src/model.py": ""})
    repository.git("update-index", "--add", "--cacheinfo", f"160000,{base},lib")
    repository.git("commit", "--message", "Add a submodule")
    event("merge_group", merge_group={"base_sha": base})
    assert decide("pull-request")


def test_devices_can_be_kept_for_dispatch_and_torch_is_asked_for_only_to_export(repository, decide, event, tmp_path):
    config = {"models": {"m": "zoo:linear"}, "suites": {"pull-request": {"devices": "dispatch"}}}
    repository.change({"ci_prof.yaml": json.dumps(config)}, {"ci_prof.yaml": json.dumps(MODELS)})
    event("pull_request", **git_remote.open_pull_request(repository.path))
    assert "only on request" in decide("pull-request").withheld
    assert read_outputs(tmp_path / "outputs")["export"] == "true"
    event("push")
    decide("baselines")
    assert read_outputs(tmp_path / "outputs")["export"] == "false"


@pytest.mark.parametrize(
    ("ref", "commit", "message"),
    [
        ("change", "change", "on the default branch"),
        ("main", "change~", "is not the head"),
        ("main", None, "whole hash"),
    ],
)
def test_a_dispatch_runs_only_the_named_commit_from_the_default_branch(
    repository, decide, event, tmp_path, ref, commit, message
):
    repository.change({"ci_prof.yaml": json.dumps(MODELS)}, {})
    repository.commit({"pushed after the review": ""})
    git_remote.open_pull_request(repository.path)
    inputs = {"pull-request": PULL_REQUEST, "commit": repository.git("rev-parse", commit) if commit else "abc1234"}
    event("workflow_dispatch", f"refs/heads/{ref}", inputs=inputs)
    with pytest.raises(InputError, match=message):
        decide("pull-request", git_remote.check_out(repository.path, "main", tmp_path / "clone"))


def test_a_sweeps_inputs_narrow_it(repository, decide, event):
    repository.commit({"ci_prof.yaml": json.dumps(MODELS)})
    event("workflow_dispatch", inputs={"models": "n", "threads": "1, 4", "isa": "neon"})
    assert decide("nightly").only == ("n.neon", "n.neon.t4")


def test_no_other_branch_records_baselines(event, tmp_path):
    event("push", "refs/heads/change")
    with pytest.raises(InputError, match="default branch alone"):
        recording.after_push(Workspace(tmp_path))


def test_a_step_keeps_its_error_for_the_comment_and_the_runner_takes_none_of_it_for_a_command(
    repository, event, tmp_path
):
    repository.commit({"ci_prof.yaml": "'##[add-mask]x': 1"})
    event("push")
    said = repository.run("ci", "plan", "baselines", env={"GITHUB_ACTIONS": "true"}, code=2)
    assert re.fullmatch(r"::stop-commands::(\w{32})\n.*add-mask.*\n::\1::\n", said.stdout + said.stderr)
    assert "add-mask" in (tmp_path / "ci_prof/results/report.md").read_text()


def test_shards_stay_within_githubs_matrix_and_lose_no_case():
    def planned(number):
        each = records.planned(f"m{number}")
        return each.replace(case=each.case.replace(target=f"t{number % 3}"))

    assigned = shards.assign(cases := list(map(planned, range(2000))), 1)
    assert len(assigned) == len(cases)
    assert 200 < len(set(assigned.values())) <= shards.MAX_JOBS
    assert all(assigned[each.case.id].startswith(each.case.target) for each in cases)


@pytest.mark.parametrize(
    ("labels", "hosted", "platform"),
    [
        ((), True, "linux-x86_64"),
        (("ubuntu-24.04-arm",), True, "linux-aarch64"),
        (("macos-15",), True, "darwin-arm64"),
        (("macos-15-xlarge",), True, "darwin-arm64"),
        (("ubuntu-lab",), False, "linux-aarch64"),
        (("self-hosted", "X64"), False, "linux-x86_64"),
    ],
)
def test_labels_tell_whose_machine_it_is_and_what_to_build_for(labels, hosted, platform):
    target = TargetSpec(runs_on=labels)
    assert (shards.is_hosted(target), shards.placed("t", target).platform) == (hosted, platform)


@pytest.mark.parametrize("labels", ["macos-15-intel", "macos-latest-large", "macos-13", "self-hosted macOS X64"])
def test_an_intel_mac_is_refused_and_not_taken_for_arm(labels):
    with pytest.raises(ConfigError, match="Intel"):
        shards.placed("t", TargetSpec(runs_on=tuple(labels.split())))


@pytest.mark.parametrize(("model", "uses_cache"), [({}, True), ({"needs": "TOKEN"}, False)])
def test_a_config_with_secrets_uses_no_actions_cache(repository, decide, event, model, uses_cache):
    repository.commit({"ci_prof.yaml": json.dumps({"models": {"m": {"pte": "m.pte"} | model}})})
    event("push")
    assert decide("baselines").uses_cache == uses_cache


def test_a_sweep_fetches_the_history_that_a_shallow_clone_lacks(repository, decide, event, tmp_path):
    first = repository.commit({"ci_prof.yaml": json.dumps(MODELS)})
    repository.commit({})
    event("schedule")
    decide("nightly", clone := git_remote.check_out(repository.path, "main", tmp_path / "clone"))
    assert first in git_remote.git(clone, "rev-list", "HEAD")


@pytest.mark.slow
def test_lfs_files_are_fetched_after_the_filter_and_only_those_that_are_included(
    repository, decide, event, tmp_path, monkeypatch
):
    monkeypatch.setenv("PATH", f"{program('git-lfs').parent}:{os.environ['PATH']}")
    repository.git("lfs", "install", "--local")
    repository.git("lfs", "track", "*.pte", "*.mp4")
    repository.change({"ci_prof.yaml": json.dumps(MODELS), "m.pte": "old", "film.mp4": "long"}, {"m.pte": "new"})
    event("pull_request", **git_remote.open_pull_request(repository.path))
    clone = git_remote.check_out(repository.path, git_remote.MERGE_REF, tmp_path / "clone", depth=2)
    git_remote.git(clone, "lfs", "install", "--local")
    git_remote.git(clone, "config", "lfs.fetchinclude", "*.pte")

    def fetched():
        return sorted(path.read_text() for path in clone.glob(".git/lfs/objects/*/*/*"))

    monkeypatch.chdir(clone)
    deciding.filter_change(None, None, Workspace(tmp_path / "ci_prof"))
    assert (read_outputs(tmp_path / "outputs"), fetched()) == ({"relevant": "true"}, [])
    decide("pull-request", clone)
    assert (fetched(), (clone / "m.pte").read_text()) == (["new", "old"], "new")
