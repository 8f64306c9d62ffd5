"""The manual's workflow under act, in a repository that holds no ci_prof, through three pushes to a pull request."""

import json
import re
import shutil
import subprocess
from pathlib import Path

from examples import demo
from tests.rig import act
from tests.rig.fake_github import ACTIONS_BOT, FakeGitHub
from tests.rig.git_remote import commit, git
from tests.rig.tools import PROJECT, program

# act empties a job's folders when it ends, so the files that the outputs name are copied out.
KEEP_OUTPUTS = """\
      - if: ${{ !cancelled() }}
        env:
          OUTPUTS: ${{ toJSON(steps.ci_prof.outputs) }}
          REPORT: ${{ steps.ci_prof.outputs.report }}
          COMPARISON: ${{ steps.ci_prof.outputs.comparison }}
        run: |
          echo "$OUTPUTS" > "KEPT/outputs.json"
          cp "$REPORT" "$COMPARISON" "KEPT"
"""


def documented_workflow():
    return re.search(r"```yaml\n(.*?)```", (PROJECT / "docs" / "action.md").read_text(), re.DOTALL)[1]


def test_one_comment_follows_a_regression_its_fix_and_a_broken_config(tmp_path):
    origin = tmp_path / "origin"
    demo.make_repository(origin)
    github = FakeGitHub()
    remark = github.add_comment("reviewer", "Is this slower?")

    def push(run_id, job_result, verdict, exit_code):
        """Run the workflow, check what every run must leave behind, and return the comment's text."""
        kept = tmp_path / f"run-{run_id}"
        kept.mkdir()
        github.calls.clear()
        workflow = documented_workflow() + KEEP_OUTPUTS.replace("KEPT", str(kept))
        run = act.run_pull_request(workflow, origin=origin, github=github, run_id=run_id, scratch=tmp_path)

        assert run.jobs == {"performance": job_result}, run.log
        outputs = json.loads((kept / "outputs.json").read_text())
        assert (outputs["verdict"], outputs["exit-code"]) == (verdict, str(exit_code)), run.log
        assert json.loads((kept / "comparison.json").read_text())["verdict"] == verdict
        assert Path(outputs["report"]).parent == Path(outputs["run-folder"])
        assert outputs["headline"]
        assert [comment.author for comment in github.comments] == ["reviewer", ACTIONS_BOT], run.log
        comment = github.comments[1]
        assert outputs["comment-url"] == github.comment_url(comment)
        report = (kept / "report.md").read_text().strip()
        assert report == run.summary.strip()
        assert report in comment.body
        assert len(github.calls) <= 5
        return comment.body

    assert demo.OPERATOR in push(1, "failure", "regressed", 1)
    first_id = github.comments[1].id

    git(origin, "restore", "--source=main", ".")
    commit(origin, "Undo the slowdown", {"NOTES.md": "The pull request still changes something.\n"})
    assert demo.OPERATOR not in push(2, "success", "unchanged", 0)

    commit(origin, "Break the config", {"ci_prof.yaml": "modles: {}\n"})
    assert "modles" in push(3, "failure", "failed", 2)

    assert github.comments[1].id == first_id
    assert remark.body == "Is this slower?"


def test_the_manuals_workflow_passes_actionlint(tmp_path):
    # actionlint checks the inputs and outputs only of an action that it finds in the repository.
    git(tmp_path, "init")
    shutil.copytree(PROJECT / "action", tmp_path / "action")
    workflow = tmp_path / ".github" / "workflows" / "performance.yml"
    workflow.parent.mkdir(parents=True)
    workflow.write_text(documented_workflow().replace("OWNER/ci_prof/action@COMMIT", "./action") + KEEP_OUTPUTS)
    done = subprocess.run([program("actionlint")], cwd=tmp_path, capture_output=True, text=True, timeout=60)
    assert done.returncode == 0, done.stdout + done.stderr
