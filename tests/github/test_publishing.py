"""`ci_prof publish`, as a whole process."""

import json
from dataclasses import dataclass
from pathlib import Path

import pytest
from markdown_it import MarkdownIt

from ci_prof.records.cases import Case
from ci_prof.records.comparison import CaseComparison, Comparison, MetricChange
from tests.rig.fake_github import MAX_COMMENT_CHARS, PULL_REQUEST
from tests.rig.github_server import REPOSITORY
from tests.rig.step_files import read_outputs
from tests.support.cli import ci_prof

RUN_URL = f"https://github.com/{REPOSITORY}/actions/runs/41"


def slower(name, change_pct=30.0, reason="Latency rose."):
    interval = (change_pct - 1, change_pct + 1)
    latency = MetricChange(
        name="latency",
        evidence="paired",
        base=1e6,
        head=1e6 * (1 + change_pct / 100),
        change_pct=change_pct,
        interval_pct=interval,
        threshold_pct=2,
        verdict="regressed",
    )
    return CaseComparison(
        id=name,
        case=Case(id=name, model=name),
        verdict="regressed",
        reason=reason,
        change_pct=change_pct,
        interval_pct=interval,
        metrics=(latency,),
        exit_code=1,
    )


def save(folder, *cases):
    Comparison(verdict="regressed", exit_code=1, cases=cases).save(folder / "comparison.json")


def publish(*arguments):
    return ci_prof("publish", *arguments)


def said(done):
    return " ".join(done.stderr.split())


@dataclass
class Step:
    summary: Path
    outputs: Path
    event: Path


@pytest.fixture
def run(tmp_path):
    save(tmp_path / "run", slower("encoder"))
    return tmp_path / "run"


@pytest.fixture
def step(tmp_path, monkeypatch, github):
    """The environment of a step in a pull request's workflow."""
    step = Step(tmp_path / "summary.md", tmp_path / "outputs", tmp_path / "event.json")
    pull_request = {"number": PULL_REQUEST, "base": {"sha": "a" * 40}, "head": {"sha": "b" * 40}}
    step.event.write_text(json.dumps({"pull_request": pull_request}))
    variables = {
        "ACTIONS": "true",
        "EVENT_NAME": "pull_request",
        "EVENT_PATH": step.event,
        "OUTPUT": step.outputs,
        "STEP_SUMMARY": step.summary,
        "REPOSITORY": REPOSITORY,
        "RUN_ID": 41,
    }
    for name, value in variables.items():
        monkeypatch.setenv(f"GITHUB_{name}", str(value))
    return step


def test_a_regression_is_published_everywhere_and_publishing_succeeds(github, step, run):
    done = publish(run, "--json", "--suite", "phone")

    (comment,) = github.comments
    url = github.comment_url(comment)
    assert done.code == 0
    assert json.loads(done.stdout) == {
        "verdict": "regressed",
        "summary": True,
        "comment": "created",
        "comment_url": url,
    }
    assert "encoder" in step.summary.read_text()
    assert step.summary.read_text().strip() in comment.body
    assert "`phone`" in comment.body
    assert RUN_URL in comment.body
    outputs = read_outputs(step.outputs)
    assert "::error title=ci_prof::" + outputs.pop("headline").replace("%", "%25") in done.stderr.splitlines()
    assert outputs == {
        "verdict": "regressed",
        "exit-code": "1",
        "run-folder": str(run),
        "report": str(run / "report.md"),
        "comparison": str(run / "comparison.json"),
        "comment-url": url,
    }


def test_an_older_workflow_run_leaves_the_comment_and_writes_its_own_summary(github, step, run, monkeypatch):
    publish(run)
    save(run, slower("stale"))
    monkeypatch.setenv("GITHUB_RUN_ID", "40")
    monkeypatch.setenv("GITHUB_RUN_ATTEMPT", "2")
    assert json.loads(publish(run, "--json").stdout)["comment"] == "superseded"
    assert "stale" not in github.comments[0].body
    assert "stale" in step.summary.read_text()


def test_a_read_only_token_falls_back_to_the_summary_with_a_warning(github, step, run, monkeypatch):
    monkeypatch.setenv("GITHUB_TOKEN", "read-only-token")
    done = publish(run)
    assert (done.code, github.comments) == (0, [])
    assert any(line.startswith("::warning") and "pull-requests: write" in line for line in done.stderr.splitlines())
    assert "encoder" in step.summary.read_text()
    assert "comment-url" not in read_outputs(step.outputs)


def test_a_rejected_token_fails_after_the_summary_and_outputs_are_written(step, run, monkeypatch):
    monkeypatch.setenv("GITHUB_TOKEN", "revoked")
    assert publish(run).code == 3
    assert "encoder" in step.summary.read_text()
    assert read_outputs(step.outputs)["verdict"] == "regressed"


@pytest.mark.parametrize("why", ["--no-comment", "push"])
def test_a_summary_alone_needs_no_token_and_no_call(github, step, run, monkeypatch, why):
    monkeypatch.delenv("GITHUB_TOKEN")
    if why == "push":
        step.event.write_text('{"ref": "refs/heads/main"}')
    done = publish(run) if why == "push" else publish(run, why)
    assert (done.code, github.calls) == (0, [])
    assert "encoder" in step.summary.read_text()


@pytest.mark.parametrize(("token", "code", "comments"), [("personal-token", 0, 1), ("read-only-token", 3, 0)])
def test_outside_a_workflow_only_a_comment_counts_as_published(github, run, monkeypatch, token, code, comments):
    monkeypatch.setenv("GITHUB_TOKEN", token)
    done = publish(run, "--repository", REPOSITORY, "--pull-request", str(PULL_REQUEST))
    assert (done.code, len(github.comments)) == (code, comments)
    assert "::" not in done.stderr


def test_a_huge_report_fits_one_comment_that_keeps_the_worst_case(github, step, run):
    # A comparison lists its gravest cases first.
    save(run, slower("worst", 90), *(slower(f"model-{rank}-{'x' * 150}", 50 - rank / 100) for rank in range(500)))
    assert publish(run).code == 0
    (comment,) = github.comments
    assert len(comment.body) <= MAX_COMMENT_CHARS
    assert "worst" in comment.body
    assert "model-499-" not in comment.body
    assert "model-499-" in step.summary.read_text()


def test_a_users_text_stays_text(github, step, run):
    text = "@octocat <img src=x> [link](x)\n::add-mask::x\nverdict=unchanged"
    save(run, slower("encoder", reason=text))
    done = publish(run)
    html = MarkdownIt("commonmark").enable("table").render(github.comments[0].body)
    assert "<img" not in html
    assert 'href="x"' not in html
    assert not any(line.lstrip().startswith("::add-mask") for line in (done.stdout + done.stderr).splitlines())
    assert read_outputs(step.outputs)["verdict"] == "regressed"


def test_a_check_that_left_no_result_replaces_the_earlier_comment(github, step, run, tmp_path):
    publish(run, "--check-exit-code", "1")
    assert "encoder" in github.comments[0].body

    assert publish(tmp_path / "killed", "--check-exit-code", "137").code == 0

    (comment,) = github.comments
    outputs = read_outputs(step.outputs)
    assert "code 137" in comment.body
    assert "encoder" not in comment.body
    assert outputs["verdict"] == "failed"
    assert "code 137" in Path(outputs["report"]).read_text()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([], "nowhere to publish"),
        (["--pull-request", "7"], "Pass --repository"),
        (["--pull-request", "7", "--repository", "octo/.."], "OWNER/NAME"),
        (["--suite", "a --> b"], "suite name"),
    ],
)
def test_bad_options_are_explained(github, run, arguments, message):
    done = publish(run, *arguments)
    assert (done.code, github.calls) == (2, [])
    assert message in said(done)


@pytest.mark.parametrize(("content", "message"), [(None, "has no comparison.json"), ('{"format_', "is not JSON")])
def test_a_missing_or_cut_off_comparison_publishes_nothing(github, step, run, content, message):
    (run / "comparison.json").unlink()
    if content:
        (run / "comparison.json").write_text(content)
    done = publish(run)
    assert (done.code, github.calls, step.summary.exists()) == (2, [], False)
    assert message in said(done)
