"""`doctor --github`, against a server that holds its replies to GitHub's own description."""

import pytest

from ci_prof.ci import audit
from tests.rig.fake_settings import FakeSettings, merge_queue, requiring
from tests.rig.github_server import REPOSITORY
from tests.support.cli import ci_prof
from tests.support.repository import Repository

CONFIG = """
models: {m: {zoo: mlp, needs: [HF_TOKEN]}}
targets: {phone: {kind: adb, runs-on: [self-hosted, android]}}
"""
LAB = ("online", "Self-Hosted", "android", "ARM64")
FORKS_RUN = {"run_workflows_from_fork_pull_requests": True}


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    repository = Repository.create(tmp_path_factory.mktemp("audited") / "app")
    repository.commit({"ci_prof.yaml": CONFIG})
    repository.git("remote", "add", "origin", f"git@github.com:{REPOSITORY}.git")
    ci_prof("init", "--action", f"vendor/ci_prof/action@{'a' * 40}", cwd=repository.path, code=0)
    return repository.path


@pytest.fixture
def settings(project, monkeypatch):
    others = [f".github/workflows/a{number}.yml" for number in range(120)]
    server = FakeSettings([*others, *(str(each.relative_to(project)) for each in project.glob(".github/workflows/*"))])
    server.secrets, server.runners = ["HF_TOKEN"], {"lab": LAB}
    with server.serving():
        monkeypatch.setenv("GITHUB_API_URL", server.api_url)
        monkeypatch.setenv("GITHUB_TOKEN", "personal-token")
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.chdir(project)
        yield server


def remarks(status):
    return {each.name: each.detail for each in audit.examine(None, None) if each.status == status}


def selected(**allowed):
    return {"permissions": {"enabled": True, "allowed_actions": "selected"}, "selected": allowed}


@pytest.mark.parametrize(
    "changes",
    [
        {},
        {"private": True},
        {"rules": {}, "protected": {"main": ["ci_prof", "lint"]}},
        {"rules": {"main": [requiring("ci_prof"), merge_queue(60)], "ci_prof-data": [{"type": "deletion"}]}},
        {"owner_type": "Organization", "secrets": [], "organisation_secrets": ["HF_TOKEN"]},
        {"runners": {"old": ("offline", *LAB[1:]), "lab": LAB}},
        selected(github_owned_allowed=True, patterns_allowed=["vendor/*"]),
    ],
)
def test_sound_settings_pass(settings, changes):
    vars(settings).update(changes)
    assert len(remarks("ok")) == 8


@pytest.mark.parametrize(
    ("changes", "check", "said"),
    [
        ({"archived": True}, "actions", "archived"),
        ({"permissions": {"enabled": False}}, "actions", "Actions are disabled"),
        ({"permissions": {"enabled": True, "allowed_actions": "local_only"}}, "actions", "actions/checkout"),
        (selected(github_owned_allowed=True), "actions", "not allowed: vendor/ci_prof/action/job."),
        (selected(patterns_allowed=["*", "!actions/cache/*"]), "actions", "actions/cache/restore, actions/cache/save."),
        ({"workflows": {}}, "workflows", "Merge it into main"),
        ({"workflows": {".github/workflows/ci_prof-nightly.yml": "disabled_inactivity"}}, "workflows", "60 days"),
        ({"rules": {}}, "required check", "merged although `ci_prof` fails"),
        ({"protected": {"main": ["device (phone-1)"]}}, "required check", "`device (phone-1)` is required"),
        ({"rules": {"main": [requiring("ci_prof"), merge_queue(30)]}}, "merge queue", "30 minutes"),
        (
            {"rules": {"main": [requiring("ci_prof")], "ci_prof-data": [{"type": "creation"}]}},
            "data branch",
            "creation",
        ),
        ({"protected": {"ci_prof-data": []}}, "data branch", "covers ci_prof-data"),
        ({"secrets": ["OTHER"]}, "secrets", "no secret HF_TOKEN"),
        ({"runners": {"lab": LAB[:2]}}, "runners", "the target phone: self-hosted, android"),
        ({"runners": {"lab": ("offline", *LAB[1:])}}, "runners", "lab, for the target phone, is offline"),
        ({"approval": "first_time_contributors"}, "forks", "without approval"),
        ({"private": True, "private_forks": FORKS_RUN}, "forks", "without approval"),
        ({"private": True, "private_forks": FORKS_RUN | {"send_secrets_and_variables": True}}, "forks", "secrets"),
    ],
)
def test_each_fault_is_named_alone(settings, changes, check, said):
    vars(settings).update(changes)
    found = remarks("broken")
    assert list(found) == [check]
    assert said in found[check]


def test_a_minimal_workflow_is_judged_by_its_own_config_runner_and_secrets(settings, repository, monkeypatch):
    repository.commit({"ml/perf.yaml": CONFIG.replace("{phone", "{emulated: {kind: qemu}, phone")})
    repository.git("remote", "add", "origin", f"git@github.com:{REPOSITORY}.git")
    repository.run("init", "--minimal", "--config", "ml/perf.yaml", code=0)
    monkeypatch.chdir(repository.path)
    settings.workflows, settings.runners = {".github/workflows/ci_prof.yml": "active"}, {}
    settings.rules = {"main": [requiring("ci_prof"), merge_queue(5)], "ci_prof-data": [{"type": "creation"}]}
    assert len(remarks("ok")) == 8

    workflow = repository.path / ".github/workflows/ci_prof.yml"
    workflow.write_text(workflow.read_text().replace("ubuntu-latest", "mine").replace("secrets.HF_TOKEN", "vars.X"))
    found = remarks("broken")
    assert list(found) == ["secrets", "runners"]
    assert "does not pass the secret HF_TOKEN" in found["secrets"]


def test_what_the_token_cannot_see_is_unknown_and_does_not_pass(settings, monkeypatch):
    monkeypatch.setenv("GITHUB_TOKEN", "read-only-token")
    assert list(remarks("unknown")) == ["actions", "secrets", "runners", "forks"]
    assert "administrator's" in ci_prof("doctor", "--github", env={"COLUMNS": "200"}, code=3).stdout


def test_a_runner_that_may_be_the_organisations_is_unknown(settings):
    settings.owner_type, settings.runners = "Organization", {}
    assert list(remarks("unknown")) == ["runners"]


def test_the_command_exits_with_2_for_a_fault_and_names_a_missing_repository(settings, project):
    settings.rules = {}
    checks = ci_prof("doctor", "--github", "--json", cwd=project, code=2).json["checks"]
    assert [each["name"] for each in checks if each["status"] != "ok"] == ["required check"]
    assert "cannot find the repository octo/ap" in ci_prof("doctor", "--repository", "octo/ap", cwd=project).stderr
