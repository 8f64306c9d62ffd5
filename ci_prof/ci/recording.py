"""The jobs that store a default-branch commit's baselines: after a push, and after a nightly sweep."""

import os
from pathlib import Path

from ci_prof import progress
from ci_prof.baselines import branch
from ci_prof.ci import alerts, gathering, handover
from ci_prof.ci.workspace import Part, Workspace
from ci_prof.commands import history, saving
from ci_prof.compare.verdict import against_baselines
from ci_prof.errors import CiProfError, ExitCode, InputError
from ci_prof.github import api, clone, event, issues, job, publishing, runs
from ci_prof.pipeline import projects
from ci_prof.records.base import Failure
from ci_prof.records.comparison import CaseComparison, Comparison
from ci_prof.records.history import Drift, StoredRun
from ci_prof.records.metrics import FOLLOWED
from ci_prof.report import dashboard, escaping
from ci_prof.units import plural


def after_push(workspace: Workspace, part: Part | None = None) -> int:
    """Without a `part`, it waits for the devices and stores all results."""
    if not event.read_event().on_default_branch:
        raise InputError("Baselines are recorded for the default branch alone. Name it in the workflow's `branches`.")
    if (comparison := _gather(workspace, part)) is None:
        return ExitCode.PASSED
    run, unsaved = _store(workspace, comparison)
    lines = [f"Stored {plural(len(run.points), 'baseline')} of {(run.commit or '')[:7]}.", ""]
    lines += [f"- Not {escaping.code(name)}: {escaping.text(failure.message)}" for name, failure in unsaved.items()]
    job.write_summary(lambda max_chars: "\n".join(lines)[:max_chars])
    return _exit_code(comparison, unsaved)


def after_sweep(workspace: Workspace, config: Path | None, part: Part | None = None) -> int:
    """A regression is told through its issue, so the job fails only for what it could not measure."""
    if (comparison := _gather(workspace, part)) is None:
        return ExitCode.PASSED
    publishing.report_to_job(workspace.results, comparison)
    if not event.read_event().on_default_branch:
        progress.step("This is not the default branch, so nothing is stored and no issue is touched")
        return comparison.exit_code
    run, _ = _store(workspace, comparison)
    head = projects.open_head(config)
    series = history.series(head, [run])
    with api.connect() as client:
        suite = "/".join(filter(None, (os.environ.get("CI_PROF_NAME"), workspace.request().suite)))
        tracker = issues.Tracker(client, event.repository(), suite)
        alerts.settle(tracker, head, workspace.results.plan(), comparison, series)
    dashboard.write(series, workspace.path / "dashboard", event.repository_url())
    return min(
        (case.exit_code for case in comparison.cases if case.exit_code and case.failure), default=ExitCode.PASSED
    )


def _gather(workspace: Workspace, part: Part | None) -> Comparison | None:
    """None if the part has no case."""
    handover.receive(workspace)
    with api.connect() as client:
        run = runs.WorkflowRun(client, event.repository(), event.required_run().id)
        if part and not gathering.keep_part(workspace, run, part):
            progress.step("Every case runs on a device, so there is nothing to store yet")
            return None
        comparison = gathering.gather(workspace, run)
    if comparison.error:
        raise CiProfError(comparison.error.message, comparison.error.evidence)
    return comparison


def _store(workspace: Workspace, comparison: Comparison) -> tuple[StoredRun, dict[str, Failure]]:
    plan, request = workspace.results.plan(), workspace.request()
    measured, unsaved = saving.collect(workspace.results, (), None)
    drifts = {case.id: _drift(case) for case in comparison.cases}
    points = tuple(against_baselines.point_of(each, drifts[each.case.id]) for each in measured)
    run = StoredRun(
        commit=plan.head.commit, committed_at=request.committed_at, measured_at=plan.created_at, points=points
    )
    if measured:
        message = f"Store {plural(len(measured), 'baseline')} of {plan.head.commit}"
        progress.step(f"{message} on the branch {request.data_branch}")
        contents = branch.files_of(run, measured)
        branch.push(f"{event.repository_url()}.git", request.data_branch, contents, message, clone.credentials())
    return run, unsaved


def _drift(case: CaseComparison) -> Drift | None:
    if case.reference is None:
        return None
    changes = {each.name: each.change_pct for each in case.metrics if each.change_pct and each.name in FOLLOWED}
    return Drift(reference=case.reference, verdict=case.verdict, changes_pct=changes)


def _exit_code(comparison: Comparison, unsaved: dict[str, Failure]) -> int:
    """A hole in the record fails the job, unless its target is optional or lacks the case's ISA level."""
    excused = {case.id for case in comparison.cases if case.verdict == "skipped"}
    for name, failure in unsaved.items():
        job.annotate("warning" if name in excused else "error", f"No baseline of {name}: {failure.message}")
    return min((failure.exit_code for name, failure in unsaved.items() if name not in excused), default=ExitCode.PASSED)
