"""The other tests prove little unless the rig can fail."""

import json
import sys

import pytest
import requests

from tests.rig import namespace, openapi
from tests.rig.fake_github import PULL_REQUEST, FakeGitHub
from tests.rig.github_server import REPOSITORY
from tests.rig.tools import require

COMMENTS = f"/repos/{REPOSITORY}/issues/{PULL_REQUEST}/comments"


@pytest.mark.parametrize(
    ("path", "body", "complaint"),
    [
        (COMMENTS, {"text": "x"}, "'body' is a required property"),
        (COMMENTS + "?draft=1", {"body": "x"}, "unknown parameter draft"),
        ("/nowhere", {}, "not in the description"),
    ],
)
def test_a_request_that_breaks_the_description_fails_the_test(monkeypatch, path, body, complaint):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    server = FakeGitHub()
    with pytest.raises(AssertionError, match=complaint), server.serving():
        requests.post(server.api_url + path, json=body, headers={"Authorization": "token workflow-token"}, timeout=30)


def test_a_reply_that_breaks_the_description_is_noticed():
    assert openapi.find_operation("POST", COMMENTS).reply_problems(201, {"id": "one"})


def test_the_namespace_has_only_the_loopback_interface():
    require(namespace.available(), "`unshare` cannot make a network namespace here")
    script = "import json, socket; print(json.dumps([name for _, name in socket.if_nameindex()]))"
    inside = json.loads(namespace.run([sys.executable, "-c", script], timeout_s=60).stdout)
    # Some kernels put a few unconfigured tunnel devices into every namespace.
    assert [name for name in inside if not name.startswith(("tunl", "sit", "gre", "erspan", "ip6", "ip_"))] == ["lo"]


@pytest.mark.parametrize(("ci", "outcome"), [("true", pytest.fail.Exception), ("", pytest.skip.Exception)])
def test_a_missing_requirement_skips_except_in_ci(monkeypatch, ci, outcome):
    monkeypatch.setenv("CI", ci)
    with pytest.raises((pytest.fail.Exception, pytest.skip.Exception), match="no such tool") as caught:
        require(False, "no such tool")
    assert caught.type is outcome
