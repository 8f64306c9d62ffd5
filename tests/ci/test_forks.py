"""The job that comments for a fork, given what a stranger may put in an artifact."""

import contextlib
import json
import os

import pytest
from markdown_it import MarkdownIt

from ci_prof.ci import pull_requests
from ci_prof.errors import InputError
from ci_prof.records.comparison import Comparison, KernelUse, Level, LevelTable
from tests.rig.fake_github import PULL_REQUEST
from tests.rig.github_server import REPOSITORY
from tests.support.cli import FIXTURES

FORK, COMMIT = "stranger/app", "c" * 40
HONEST = (FIXTURES / "format-1/run/comparison.json").read_text()
HOSTILE = "\n\n[link](http://x.example) <img src=x> @octo/all `|"


@pytest.fixture
def comment(github, event, upload):
    def run(comparison=HONEST, number=PULL_REQUEST, head=(COMMIT, FORK), source=FORK, attempt=1, name="ci_prof-report"):
        finished = {"id": 1, "event": "pull_request", "head_sha": COMMIT, "head_repository": {"full_name": source}}
        event("workflow_run", workflow_run=finished | {"run_attempt": attempt})
        github.head = head
        upload(name, {"comparison.json": comparison, "pull-request.txt": str(number)})
        pull_requests.comment_for_fork(None)

    return run


@pytest.mark.parametrize(
    ("forgery", "message"),
    [
        ({"head": (COMMIT, "victim/app")}, "not from that run's repository"),
        ({"head": ("d" * 40, FORK)}, None),
        ({"number": "7/../8"}, "names no pull request"),
        ({"comparison": "[" * 100_000}, "nests too deeply"),
        ({"comparison": " " * (pull_requests.MAX_FORK_REPORT_BYTES + 1)}, "over the limit"),
        ({"comparison": '{"format_version": 1, "verdict": "[click](http://x)", "exit_code": 0}'}, "verdict"),
    ],
    ids=["another's pull request", "another commit", "no number", "nesting", "a zip bomb", "a link as the verdict"],
)
def test_a_forgery_gets_no_comment(comment, github, forgery, message):
    with pytest.raises(InputError, match=message) if message else contextlib.nullcontext():
        comment(**forgery)
    assert github.comments == []


def test_dependabots_own_comment_is_not_replaced_by_one_that_calls_it_a_fork(comment, github):
    comment(head=(COMMIT, REPOSITORY), source=REPOSITORY)
    assert github.comments == []


@pytest.mark.parametrize("name", ["ci_prof-report-2", "ci_prof-report~2"], ids=["its own name", "the same name"])
def test_a_run_that_was_run_again_is_told_by_its_newest_report(comment, github, upload, name):
    upload("ci_prof-report", {"comparison.json": "stale", "pull-request.txt": str(PULL_REQUEST)})
    os.utime(github.artifacts / "1/ci_prof-report.zip", (0, 10**9))
    comment(attempt=2, name=name)
    assert len(github.comments) == 1


def test_no_text_in_a_comparison_can_become_markup(comment, github):
    kernel = KernelUse(
        name="k", isa="sme2", role="compute", calls=1, data_types=(), tile=None, variant=None, operators={}
    )
    levels = (
        Level(isa="neon", case_id="m", problem="none"),
        Level(isa="sme2", case_id="m", total=1, operators={"o": 1}),
    )
    honest = Comparison.parse(HONEST, "")
    emulated = honest.cases[0].replace(measure="instructions", kernels=(kernel,), reference="r", notes=("n",))
    whole = honest.replace(cases=(*honest.cases, emulated), levels=(LevelTable(id="m", unit="ns", levels=levels),))
    data = json.loads(whole.model_dump_json())

    def poison(node):
        """Every text that the types leave free."""
        for key, value in node.items() if isinstance(node, dict) else enumerate(node):
            if isinstance(value, dict | list):
                poison(value)
            elif isinstance(value, str):
                node[key] = HOSTILE
                try:
                    Comparison.model_validate(data)
                except ValueError:
                    node[key] = value

    poison(data)
    comment(json.dumps(data))
    body = github.comments[0].body.rpartition("<sub>")[0]
    assert body.count("octo/all") > 10
    tokens = [
        child for block in MarkdownIt("gfm-like", {"linkify": False}).parse(body) for child in block.children or [block]
    ]
    assert not [
        token
        for token in tokens
        if token.type == "link_open" or (token.type.startswith("html") and "<img" in token.content)
    ]
    assert not [token for token in tokens if token.type == "text" and "@octo" in token.content]
