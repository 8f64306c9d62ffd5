"""The manual's workflow under act, in a repository that holds no ci_prof, through pushes to a pull request."""

import json
import re
import shutil
import subprocess
from pathlib import Path

from ci_prof import cache
from tests.rig import machines
from tests.rig.act import GAVE_TORCH
from tests.rig.git_remote import git
from tests.rig.github_server import ACTIONS_BOT
from tests.rig.tools import PROJECT, program

# act empties a job's folders when it ends, so the files that the outputs name are copied out.
KEEP_OUTPUTS = """\
        id: ci_prof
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
    return re.search(r"```yaml\n(.*?)```", (PROJECT / "docs/reference/action.md").read_text(), re.DOTALL)[1]


def test_the_manuals_workflow_is_the_short_one_that_init_writes(repository):
    repository.run("init", "--minimal", "--action", f"OWNER/ci_prof/action@{'a' * 40}", code=0)
    (written,) = repository.path.glob(".github/**/*.yml")
    assert written.read_text().replace("a" * 40, "COMMIT") == documented_workflow()
    assert len(documented_workflow().splitlines()) <= 26


def test_a_secret_reaches_a_machine_and_no_export_and_the_cache_spares_a_pull_request_torch(
    actions, repository, models, lab, machine
):
    board = machine()
    actions.lab, actions.secrets = lab, machines.as_secrets(lab, board)
    actions.use_fresh_machines([cache.root() / name for name in ("sdks", "runners")])
    # Unlike GitHub, act gives each step of an action all of its inputs.
    command = '! env -u INPUT_TARGET-SECRETS env | grep -q "OPENSS[H] PRIVATE" && cp m.pte "$CI_PROF_OUTPUT"'
    config = {"models": {"m": {"command": command}}, "measure": {"budget": "100ms"}}
    access = {"host": board.serial, "key-from": "BOARD_KEY", "known-hosts-from": "BOARD_HOST_KEY"}
    config["targets"] = {"board": {"kind": "ssh", **access}}
    config["suites"] = {"pull-request": {"ignore-paths": "*.md"}}
    repository.write({"ci_prof.yaml": json.dumps(config), "m.pte": models / "fast.pte"})
    repository.run("init", "--minimal", "--action", f"someone/ci_prof/action@{'a' * 40}", code=0)
    repository.commit({})
    workflow = repository.path / ".github/workflows/ci_prof.yml"
    run = actions.run(workflow, "push")
    assert (run.jobs, GAVE_TORCH in run.log, len(actions.caches)) == ({"check": "success"}, True, 2), run.log
    assert f"Measuring m.board on {board.serial}" in run.log

    repository.change({}, {"app.py": ""})
    run = actions.pull_request(workflow)
    assert (run.jobs, GAVE_TORCH in run.log, len(actions.caches)) == ({"check": "success"}, False, 2), run.log
    assert "identical" in actions.github.comments[0].body


def test_a_broken_config_replaces_the_comment_on_a_regression(actions, repository, models, tmp_path):
    config = "{models: {m: pte:m.pte}, measure: {budget: 100ms}}"
    repository.change({"ci_prof.yaml": config, "m.pte": models / "fast.pte"}, {"m.pte": models / "slow.pte"})
    github, workflow = actions.github, tmp_path / "workflow.yml"
    remark = github.add_comment("reviewer", "Is this slower?")
    workflow.write_text(documented_workflow() + KEEP_OUTPUTS.replace("KEPT", str(tmp_path)))

    def push(verdict, exit_code):
        """Run the workflow, check what every run must leave behind, and return the comment."""
        github.calls.clear()
        run = actions.pull_request(workflow)

        assert run.jobs == {"check": "failure"}, run.log
        outputs = json.loads((tmp_path / "outputs.json").read_text())
        assert (outputs["verdict"], outputs["exit-code"]) == (verdict, str(exit_code)), run.log
        assert json.loads((tmp_path / "comparison.json").read_text())["verdict"] == verdict
        assert Path(outputs["report"]).parent == Path(outputs["run-folder"])
        assert outputs["headline"]
        assert [comment.author for comment in github.comments] == ["reviewer", ACTIONS_BOT], run.log
        comment = github.comments[1]
        assert outputs["comment-url"] == github.comment_url(comment)
        report = (tmp_path / "report.md").read_text().strip()
        assert report == run.summary.strip()
        assert report in comment.body
        assert len(github.calls) <= 5
        return comment

    first = push("regressed", 1)
    assert "native_group_norm" in first.body
    repository.commit({"ci_prof.yaml": "modles: {}\n"})
    assert push("failed", 2) is first
    assert "modles" in first.body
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
