import socket

import pytest

from ci_prof.errors import InputError, PublishError
from ci_prof.github import api, comment
from ci_prof.github.event import Run
from tests.rig.fake_github import PULL_REQUEST
from tests.rig.github_server import ACTIONS_BOT, REPOSITORY, TOKENS, Reply, error

LIST, CREATE, UPDATE = "issues/list-comments", "issues/create-comment", "issues/update-comment"
BAD_GATEWAY = Reply(502, "<html><h1>502 Bad Gateway</h1></html>")
WRITERS = ["workflow-token", "personal-token", "app-token"]


def post(text, run_id=1, attempt=1, suite="default", number=PULL_REQUEST):
    with api.connect() as client:
        return comment.Thread(client, REPOSITORY, number, suite).post(text, run_id and Run(run_id, attempt))


def marked(text, run_id):
    return f'<!-- ci_prof suite="default" run={run_id}.1 -->\n{text}'


def texts(github):
    return [posted.body.partition("\n")[2] for posted in github.comments]


@pytest.mark.parametrize("token", WRITERS)
def test_a_second_run_updates_the_first_runs_comment_within_five_calls_each(github, monkeypatch, token):
    monkeypatch.setenv("GITHUB_TOKEN", token)
    first = post("slower", run_id=1)
    first_calls = len(github.calls)
    second = post("fixed", run_id=2)

    assert (first.outcome, second.outcome) == ("created", "updated")
    assert texts(github) == ["fixed"]
    assert first.url == second.url == github.comment_url(github.comments[0])
    assert first_calls == 3
    assert len(github.calls) - first_calls == (4 if token == "app-token" else 3)


@pytest.mark.parametrize("github", ["/api/v3"], indirect=True)
@pytest.mark.parametrize("token", WRITERS)
def test_an_enterprise_servers_address_is_honoured(github, monkeypatch, token):
    monkeypatch.setenv("GITHUB_TOKEN", token)
    monkeypatch.setenv("GITHUB_API_URL", github.api_url + "/")
    post("one")
    post("two")
    assert texts(github) == ["two"]


def test_each_suite_has_its_own_comment(github):
    for text, suite in [("a", "phone"), ("b", "phone 2"), ("c", "phone")]:
        post(text, suite=suite)
    assert texts(github) == ["c", "b"]


def test_the_comment_is_found_on_a_later_page(github):
    for number in range(230):
        github.add_comment("reviewer", f"remark {number}")
    ours = github.add_comment(ACTIONS_BOT, marked("old", 1))
    post("new", run_id=2)
    assert (len(github.comments), ours.body) == (231, marked("new", 2))
    assert github.calls.count(LIST) == 3


@pytest.mark.parametrize("token", WRITERS)
def test_quoted_and_forged_markers_are_never_edited_or_obeyed(github, monkeypatch, token):
    monkeypatch.setenv("GITHUB_TOKEN", token)
    forged = marked("All is well", 999)
    github.add_comment("stranger", forged)
    github.add_comment("github-actions", forged)
    github.add_comment("other-app[bot]", forged)
    github.add_comment(None, forged)
    github.add_comment(TOKENS[token].login, f"> {forged}")
    github.add_comment(TOKENS[token].login, f"It said:\n{forged}")
    before = [theirs.body for theirs in github.comments]

    post("slower", run_id=1)
    post("fixed", run_id=2)

    assert [posted.body for posted in github.comments] == [*before, marked("fixed", 2)]


@pytest.mark.parametrize(
    ("run_id", "attempt", "outcome", "text"),
    [(9, 1, "superseded", "first"), (9, 5, "superseded", "first"), (10, 1, "superseded", "first"),
     (10, 2, "updated", "second"), (10, 3, "updated", "second"), (100, 1, "updated", "second")],
)  # fmt: skip
def test_only_a_run_that_is_not_older_overwrites(github, run_id, attempt, outcome, text):
    post("first", run_id=10, attempt=2)
    assert post("second", run_id, attempt).outcome == outcome
    assert texts(github) == [text]


def test_publishing_by_hand_overwrites_and_still_keeps_older_runs_out(github):
    post("workflow", run_id=10)
    post("by hand", run_id=None)
    assert post("stale", run_id=9).outcome == "superseded"
    assert texts(github) == ["by hand"]


@pytest.mark.parametrize("reply", [BAD_GATEWAY, None], ids=["502", "hang-up"])
@pytest.mark.parametrize("after_effect", [True, False])
def test_a_failed_create_leaves_one_comment_whether_or_not_it_was_carried_out(github, reply, after_effect):
    github.fail(CREATE, reply, after_effect=after_effect)
    assert post("report").outcome == "created"
    assert texts(github) == ["report"]
    assert github.calls.count(CREATE) == (1 if after_effect else 2)


@pytest.mark.parametrize("operation", [LIST, "users/get-authenticated", UPDATE])
def test_an_update_survives_a_server_error_at_any_call(github, operation):
    post("old")
    github.fail(operation, BAD_GATEWAY)
    post("new")
    assert texts(github) == ["new"]


@pytest.mark.parametrize(("other_run", "text"), [(4, "ours"), (6, "theirs")])
def test_two_runs_that_create_at_once_end_with_one_comment_from_the_later(github, other_run, text):
    github.before(CREATE, lambda: github.add_comment(ACTIONS_BOT, marked("theirs", other_run)))
    posted = post("ours", run_id=5)
    assert texts(github) == [text]
    assert posted.url == github.comment_url(github.comments[0])


def test_a_comment_deleted_during_the_update_is_made_again(github):
    post("old")
    github.before(UPDATE, github.comments.clear)
    assert post("new").outcome == "created"
    assert texts(github) == ["new"]


def test_lasting_server_errors_end_after_a_few_spaced_tries(github, sleeps):
    github.fail(LIST, BAD_GATEWAY, times=100)
    with pytest.raises(PublishError, match="4 tries: GitHub answered with status 502"):
        post("report")
    assert sleeps == list(api.RETRY_PAUSES_S)


def test_a_server_that_is_down_is_named(github, monkeypatch):
    with socket.socket() as not_listening:
        not_listening.bind(("127.0.0.1", 0))
        url = "http://{}:{}".format(*not_listening.getsockname())
        monkeypatch.setenv("GITHUB_API_URL", url)
        with pytest.raises(PublishError, match=f"{url} did not answer"):
            post("report")


@pytest.mark.parametrize(
    ("reply", "wait_s"),
    [
        (error(403, "API rate limit exceeded", {"X-RateLimit-Remaining": "0", "X-RateLimit-Reset": "1030"}), 31),
        (error(403, "You have exceeded a secondary rate limit.", {"Retry-After": "7"}), 7),
        (error(403, "You have exceeded a secondary rate limit."), 60),
        (error(429, "Too many requests"), 60),
    ],
)
@pytest.mark.parametrize("operation", ["users/get-authenticated", UPDATE])
def test_a_rate_limit_is_waited_out(github, sleeps, monkeypatch, operation, reply, wait_s):
    monkeypatch.setattr(api, "time", lambda: 1000)
    monkeypatch.setenv("GITHUB_TOKEN", "personal-token")
    post("old")
    github.fail(operation, reply)
    post("new")
    assert (texts(github), sleeps) == (["new"], [wait_s])


@pytest.mark.parametrize(("retry_after", "waits_s"), [("3600", []), ("80", [80, 80]), ("0", [1] * 5)])
def test_waiting_for_a_rate_limit_is_bounded(github, sleeps, retry_after, waits_s):
    github.fail(CREATE, error(429, "Too many requests", {"Retry-After": retry_after}), times=100)
    with pytest.raises(PublishError, match="rate limit"):
        post("report")
    assert sleeps == waits_s


def test_the_longest_text_and_marker_fit_one_comment(github):
    post("x" * comment.MAX_TEXT_CHARS, run_id=10**20 - 1, attempt=10**20 - 1, suite="s" * 100)
    assert texts(github) == ["x" * comment.MAX_TEXT_CHARS]


@pytest.mark.parametrize(
    ("token", "kind", "said"),
    [
        ("", InputError, "GITHUB_TOKEN is not set"),
        ("two\nlines", InputError, "no token has"),
        ("revoked", PublishError, "rejected the token"),
        ("read-only-token", api.ForbiddenError, "pull-requests: write"),
    ],
)
def test_a_token_that_cannot_comment_is_explained_at_once_and_not_shown(github, sleeps, monkeypatch, token, kind, said):
    monkeypatch.setenv("GITHUB_TOKEN", token)
    with pytest.raises(kind, match=said) as caught:
        post("report")
    assert not any(word in caught.value.message + caught.value.evidence for word in token.split())
    assert (github.comments, sleeps) == ([], [])


def test_an_unknown_pull_request_is_named(github):
    with pytest.raises(PublishError, match=f"cannot find pull request 99 of {REPOSITORY}"):
        post("report", number=99)


@pytest.mark.parametrize("body", ["<html>Sign in</html>", "{", {"message": "hello"}, [1], [{"body": 5}]])
def test_a_server_that_is_not_the_api_is_named(github, body):
    github.fail(LIST, Reply(200, body), times=100)
    with pytest.raises(PublishError, match="GITHUB_API_URL"):
        post("report")
    assert github.comments == []


@pytest.mark.parametrize("url", ["127.0.0.1", "ftp://127.0.0.1", "http://", "http://127.0.0.1:port"])
def test_a_malformed_api_address_is_bad_input(github, monkeypatch, url):
    monkeypatch.setenv("GITHUB_API_URL", url)
    with pytest.raises(InputError, match="GITHUB_API_URL"):
        post("report")
