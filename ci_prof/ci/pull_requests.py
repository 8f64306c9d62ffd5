"""The job that is a pull request's required status, and the one that comments for a fork."""

import contextlib
import os
import re

from ci_prof import files, progress
from ci_prof.ci import deciding, gathering, handover
from ci_prof.ci.workspace import PULL_REQUEST_FILE, REPORT_ARTIFACT, Workspace
from ci_prof.config.suites import PULL_REQUEST
from ci_prof.errors import InputError, PublishError
from ci_prof.github import api, comment, event, publishing, runs
from ci_prof.records.comparison import Comparison

MAX_FORK_REPORT_BYTES = 128 << 20
_FROM_A_FORK = "Measured by the fork's own copy of the workflow, which its author can edit"


def conclude(workspace: Workspace, suite: str | None) -> int:
    """The number comes from the event, since the artifacts come from jobs that ran the pull request's code."""
    payload, repository, this_run = event.read_event(), event.repository(), event.required_run()
    number, commit = (payload.pull_request.number, payload.pull_request.head.sha) if payload.pull_request else (0, "")
    if event.name() == "workflow_dispatch":
        number, commit = deciding.dispatched_pull_request(payload), payload.input("commit").lower()
    suite = _comment_name(suite)
    handover.receive(workspace)
    files.write_text(workspace.results.path / PULL_REQUEST_FILE, f"{number}\n")
    with api.connect() as client:
        thread = comment.Thread(client, repository, number, suite) if number and not payload.from_fork else None

        def publish_first(so_far: Comparison) -> None:
            # Trouble with this comment must not cost the verdict. The last one meets it again, and reports it.
            with contextlib.suppress(PublishError):
                if thread:
                    publishing.post(thread, so_far, suite, this_run)

        comparison = gathering.gather(workspace, runs.WorkflowRun(client, repository, this_run.id), publish_first)
        published = publishing.report_to_job(workspace.results, comparison)
        if thread and _is_cut_short(comparison) and runs.head_of(client, repository, number)[0] != commit:
            progress.step("A newer commit has been pushed, so the comment is left to its run")
        elif thread:
            progress.step(publishing.with_comment_in(thread, comparison, published, suite).sentence)
    return comparison.exit_code


def _comment_name(suite: str | None) -> str:
    return publishing.checked_suite(os.environ.get("CI_PROF_NAME") or suite or PULL_REQUEST)


def _is_cut_short(comparison: Comparison) -> bool:
    """As a run is that a newer push has cancelled."""
    return bool(comparison.error) or any(case.failure and case.failure.blames_device for case in comparison.cases)


def comment_for_fork(suite: str | None) -> None:
    """The artifact is data from a stranger. It is validated, and rendered by this copy of ci_prof alone."""
    finished, repository = event.read_event().workflow_run, event.repository()
    suite = _comment_name(suite)
    if finished is None or finished.event != "pull_request":
        raise InputError("`ci comment` needs the workflow_run event of a pull request's run.")
    if finished.head_repository and finished.head_repository.full_name == repository:
        # Dependabot's too, whose token `permissions` does raise.
        progress.step("That run is not from a fork, so it posted its own comment")
        return
    with api.connect() as client:
        run = runs.WorkflowRun(client, repository, finished.id)
        names = [*(f"{REPORT_ARTIFACT}-{attempt}" for attempt in range(finished.run_attempt, 1, -1)), REPORT_ARTIFACT]
        if (artifact := next(filter(None, map(run.artifacts().get, names)), None)) is None:
            progress.step("That run left no report, so there is nothing to comment")
            return
        with run.opened(artifact) as archive:
            number = (archive.read(PULL_REQUEST_FILE, 20) or b"").strip()
            text = (archive.read("comparison.json", MAX_FORK_REPORT_BYTES) or b"").decode(errors="replace")
        if not re.fullmatch(rb"[1-9][0-9]{0,9}", number):
            raise InputError(f"The artifact {REPORT_ARTIFACT} names no pull request, so no comment was written.")
        comparison = Comparison.parse(text, f"{REPORT_ARTIFACT}/comparison.json")
        commit, origin = runs.head_of(client, repository, int(number))
        if finished.head_repository is None or origin != finished.head_repository.full_name:
            raise InputError(f"The artifact names pull request {int(number)}, which is not from that run's repository.")
        if commit != finished.head_sha:
            progress.step(f"That run's commit is not the head of pull request {int(number)}, so no comment was written")
            return
        thread = comment.Thread(client, repository, int(number), suite)
        publishing.post(thread, comparison, suite, event.Run(finished.id, finished.run_attempt), _FROM_A_FORK)
