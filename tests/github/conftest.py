import os

import pytest

from ci_prof.github import api
from tests.rig.fake_github import FakeGitHub


@pytest.fixture(autouse=True)
def outside_a_workflow(monkeypatch):
    """These tests may themselves run on GitHub, and must not publish to that run."""
    for name in list(os.environ):
        if name.startswith("GITHUB_"):
            monkeypatch.delenv(name)


@pytest.fixture
def sleeps(monkeypatch):
    """The waits that publishing asked for, in seconds. None of them takes any time."""
    asked = []
    monkeypatch.setattr(api, "sleep", asked.append)
    return asked


@pytest.fixture
def github(request, monkeypatch, sleeps):
    server = FakeGitHub(prefix=getattr(request, "param", ""))
    with server.serving():
        monkeypatch.setenv("GITHUB_API_URL", server.api_url)
        monkeypatch.setenv("GITHUB_TOKEN", "workflow-token")
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        yield server
