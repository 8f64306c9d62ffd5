import json
import shutil

import pytest

from ci_prof.errors import CheckoutError, InputError
from ci_prof.github.clone import base_commit
from tests.rig.git_remote import MERGE_REF, check_out, commit, git, open_pull_request


@pytest.fixture
def origin(tmp_path):
    """A branch, checked out, and a main that has moved on since the branch left it."""
    folder = tmp_path / "origin"
    folder.mkdir()
    git(folder, "init", "--initial-branch=main")
    commit(folder, "first")
    git(folder, "branch", "topic")
    commit(folder, "second", {"main.txt": "main"})
    git(folder, "switch", "topic")
    commit(folder, "change", {"topic.txt": "topic"})
    return folder


@pytest.fixture
def send(tmp_path, monkeypatch):
    def send(name, payload):
        path = tmp_path / "event.json"
        path.write_text(payload if isinstance(payload, str) else json.dumps(payload))
        monkeypatch.setenv("GITHUB_EVENT_NAME", name)
        monkeypatch.setenv("GITHUB_EVENT_PATH", str(path))

    return send


@pytest.mark.parametrize("depth", [1, 2, None])
def test_the_merge_commits_first_parent_wins_over_a_stale_base_in_the_event(origin, send, tmp_path, depth):
    event = open_pull_request(origin)
    event["pull_request"]["base"]["sha"] = git(origin, "rev-parse", "main~1")
    send("pull_request", event)
    clone = check_out(origin, MERGE_REF, tmp_path / "clone", depth)

    base = base_commit(clone)

    assert base == git(origin, "rev-parse", "main")
    assert git(clone, "ls-tree", "--name-only", base) == "main.txt"
    assert git(clone, "rev-parse", "HEAD") == git(origin, "rev-parse", MERGE_REF)


def test_a_head_that_is_itself_a_merge_is_compared_with_the_events_base(origin, send, tmp_path):
    git(origin, "merge", "--message", "Bring in main", "main")
    send("pull_request", open_pull_request(origin))
    assert base_commit(check_out(origin, "topic", tmp_path / "clone")) == git(origin, "rev-parse", "main")


def test_a_commit_message_cannot_pose_as_a_parent(origin, send, tmp_path):
    event = open_pull_request(origin)
    commit(origin, f"Subject\n\nparent {event['pull_request']['head']['sha']}")
    send("pull_request", event)
    assert base_commit(check_out(origin, "topic", tmp_path / "clone")) == git(origin, "rev-parse", "main")


def test_a_full_clone_stays_full_when_the_base_is_fetched(origin, send, tmp_path):
    send("pull_request", open_pull_request(origin))
    clone = check_out(origin, "topic", tmp_path / "clone", depth=None)
    assert git(clone, "log", "--format=%s", base_commit(clone)).split() == ["second", "first"]


def test_a_merge_group_is_compared_with_its_base(origin, send, tmp_path):
    base = git(origin, "rev-parse", "main")
    send("merge_group", {"merge_group": {"base_sha": base}})
    clone = check_out(origin, "topic", tmp_path / "clone")
    assert base_commit(clone) == base
    assert git(clone, "cat-file", "-t", base) == "commit"


def test_a_clone_of_depth_two_needs_no_access_to_origin(origin, send, tmp_path):
    event = open_pull_request(origin)
    send("pull_request", event)
    clone = check_out(origin, MERGE_REF, tmp_path / "clone", depth=2)
    shutil.rmtree(origin)
    assert base_commit(clone) == event["pull_request"]["base"]["sha"]


def test_a_base_that_cannot_be_fetched_names_the_remedy(origin, send, tmp_path):
    send("pull_request", open_pull_request(origin))
    clone = check_out(origin, MERGE_REF, tmp_path / "clone")
    shutil.rmtree(origin)
    with pytest.raises(CheckoutError, match="fetch-depth: 2") as caught:
        base_commit(clone)
    assert "origin" in caught.value.evidence


def test_a_job_with_no_checkout_is_told_to_make_one(origin, send, tmp_path):
    send("pull_request", open_pull_request(origin))
    with pytest.raises(CheckoutError, match="actions/checkout"):
        base_commit(tmp_path / "nothing")


@pytest.mark.parametrize("name", ["", "push", "schedule", "workflow_dispatch", "pull_request_target"])
def test_other_events_have_no_base(origin, send, name):
    send(name, open_pull_request(origin))
    assert base_commit(origin) is None


@pytest.mark.parametrize(
    ("payload", "said"),
    [
        ("", "is empty"),
        ("{", "Invalid JSON"),
        ([], "not a GitHub event"),
        ({}, "names no base commit"),
        ({"merge_group": {"base_sha": "--all"}}, "merge_group.base_sha"),
    ],
)
def test_a_broken_event_is_bad_input(origin, send, payload, said):
    send("merge_group", payload)
    with pytest.raises(InputError, match=said):
        base_commit(origin)
