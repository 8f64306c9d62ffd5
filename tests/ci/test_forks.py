"""The job that comments for a fork, given what a stranger may put in an artifact."""

import contextlib
import json

import pytest
from markdown_it import MarkdownIt

from ci_prof.ci import pull_requests
from ci_prof.errors import InputError
from ci_prof.records.comparison import Comparison, KernelUse, Level, LevelTable
from tests.rig.fake_github import PULL_REQUEST
from tests.support.cli import FIXTURES

FORK, COMMIT = "stranger/app", "c" * 40
HONEST = (FIXTURES / "format-1/run/comparison.json").read_text()
HOSTILE = "\n\n[link](http://x.example) <img src=x> @octo/all `|"


@pytest.fixture
def comment(github, event, upload):
    def run(comparison=HONEST, number=PULL_REQUEST, head=(COMMIT, FORK)):
        finished = {"id": 1, "event": "pull_request", "head_sha": COMMIT, "head_repository": {"full_name": FORK}}
        event("workflow_run", workflow_run=finished)
        github.head = head
        upload("ci_prof-report", {"comparison.json": comparison, "pull-request.txt": str(number)})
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
    ],
    ids=["another's pull request", "another commit", "no number", "nesting", "a zip bomb"],
)
def test_a_forgery_gets_no_comment(comment, github, forgery, message):
    with pytest.raises(InputError, match=message) if message else contextlib.nullcontext():
        comment(**forgery)
    assert github.comments == []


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
