"""Waits for the self-hosted jobs through the API, since `needs` would wait a day for an offline runner."""

import contextlib
import re
from collections.abc import Callable, Mapping, Sequence
from time import monotonic, sleep

from ci_prof import progress
from ci_prof.ci import shards
from ci_prof.ci.workspace import DEVICE_ARTIFACT, DEVICE_JOB, Part, Request, Workspace
from ci_prof.errors import CiProfError, ExitCode, InputError, PublishError
from ci_prof.github import api, event, job
from ci_prof.github.runs import Archive, Artifact, WorkflowRun
from ci_prof.pipeline import job_matrix, reporting
from ci_prof.records.base import MAX_DOCUMENT_BYTES, Failure
from ci_prof.records.comparison import Comparison
from ci_prof.records.plan import Plan, PlannedCase
from ci_prof.records.results import CaseResult, Skip
from ci_prof.records.run_folder import RESULT_FILE, RunFolder
from ci_prof.report import telling
from ci_prof.units import format_age

# A call a minute leaves most of the 1,000 an hour that all of a repository's workflows share.
FIRST_PAUSE_S, LONGEST_PAUSE_S = 5, 60
# When no runner has taken a job for this long, the repository's other jobs are asked whether the lab is busy or down.
IDLE_S = 300

Shards = Mapping[str, Sequence[PlannedCase]]


def gather(
    workspace: Workspace, run: WorkflowRun, meanwhile: Callable[[Comparison], object] | None = None
) -> Comparison:
    """`meanwhile` gets the evidence that there is already, if a device has yet to answer."""
    folder = workspace.results
    if folder.comparison_file.exists():
        return Comparison.load(folder.comparison_file)
    try:
        if not folder.plan_file.exists():
            raise CiProfError("The job that exports and builds ended before it had a plan. Its log says why.")
        plan = folder.plan()
        if awaited := shards.of(plan, hosted=False):
            if meanwhile:
                meanwhile(_so_far(plan, awaited, folder))
            stragglers = _wait(run, dict(awaited), workspace.request(), folder)
            job.set_outputs({"stragglers": str(stragglers).lower()})
        return reporting.report(folder)
    except CiProfError as error:
        return reporting.save(Comparison.of_error(error), folder)


def keep_part(workspace: Workspace, run: WorkflowRun, part: Part) -> bool:
    """Leaves in the plan only that part's cases, with the results of jobs that have ended. False if there are none."""
    folder = workspace.results
    if not folder.plan_file.exists():
        return True
    plan = folder.plan()
    devices = shards.of(plan, hosted=False)
    if part == "devices":
        ended = {f"{DEVICE_JOB} ({shard})": "completed" for shard in devices}
        _collect(run, ended, dict(devices), workspace.request(), folder)
    cases = tuple(each.replace(shard=None) for each in plan.cases if (each.shard in devices) == (part == "devices"))
    if cases:
        plan.replace(cases=cases).save(folder.plan_file)
    return bool(cases)


def _so_far(plan: Plan, awaited: Shards, folder: RunFolder) -> Comparison:
    results = {each.case.id: folder.result(each.case.id) for each in plan.cases}
    pending = Skip(state="pending", reason="its device has not answered yet")
    for case in (each.case for cases in awaited.values() for each in cases):
        results[case.id] = (results[case.id] or CaseResult(case=case)).replace(skip=pending)
    return telling.comparison(plan, results).replace(partial=True)


def _wait(run: WorkflowRun, awaited: dict[str, Sequence[PlannedCase]], request: Request, folder: RunFolder) -> bool:
    """Whether it gave up on jobs that have not ended."""
    started = last_active = monotonic()
    pause_s, trouble, reason = FIRST_PAUSE_S, None, None
    jobs: dict[str, str] = {}
    while True:
        count = len(awaited)
        try:
            jobs, trouble = run.jobs(), None
            _collect(run, jobs, awaited, request, folder)
            if len(awaited) < count or any(_status(jobs, shard) != "queued" for shard in awaited):
                last_active = monotonic()
            elif monotonic() - last_active >= IDLE_S:
                reason, last_active = _why_not_to_wait(run, awaited, request.wait_s), monotonic()
        except api.ForbiddenError:
            raise
        except PublishError as error:
            # The devices work on through an outage of the API, so it costs nothing until the deadline.
            progress.warn(trouble := error.message)
        waited_s = monotonic() - started
        if not awaited or reason or waited_s >= request.wait_s:
            break
        progress.step(f"Waiting for {', '.join(awaited)}")
        sleep(min(pause_s, request.wait_s - waited_s))
        pause_s = min(2 * pause_s, LONGEST_PAUSE_S)
    for shard, cases in awaited.items():
        labels, limit = ", ".join(cases[0].target.runs_on) or job_matrix.HOSTED_X86, format_age(waited_s)
        if _status(jobs, shard) == "in_progress":
            message = (
                f"The job for {shard} was still running after {limit}. Raise the suite's `wait`, or lower its `shard`."
            )
        else:
            question = reason or "Is it online, and free?"
            message = f"No runner with the labels {labels} took the job within {limit}. {question}"
        give_up(cases, trouble or message, folder)
    return bool(awaited)


def _why_not_to_wait(run: WorkflowRun, awaited: Shards, wait_s: float) -> str | None:
    """A busy runner is waited for. So is a required one that may be busy elsewhere, until a job is overdue."""
    others, targets = run.repositorys_jobs(), [cases[0].target for cases in awaited.values()]
    if any(shards.has_hosted_runner(target) or others.is_busy(target.runs_on, IDLE_S) for target in targets):
        return None
    queued_s = [others.longest_queued_s(target.runs_on) for target in targets if target.required]
    if not queued_s:
        return "It ran no other job of this repository either. Is it online?"
    if min(queued_s) > wait_s:
        return f"Another job has waited {format_age(min(queued_s))} for it. Is it online?"
    return None


def _collect(
    run: WorkflowRun,
    jobs: Mapping[str, str],
    awaited: dict[str, Sequence[PlannedCase]],
    request: Request,
    folder: RunFolder,
) -> None:
    """Takes the shards that have ended out of `awaited`. `jobs` was read first, so theirs are among the artifacts."""
    if all(jobs.get(f"{DEVICE_JOB} ({shard})", "completed") != "completed" for shard in awaited):
        return
    artifacts = run.artifacts()
    for shard, cases in list(awaited.items()):
        # One from before the plan was made measured other files.
        uploads = {number: each for number, each in _uploads(artifacts, shard).items() if number >= request.attempt}
        # A job that is being run again has yet to replace its earlier result. One that is not never will.
        if event.attempt() in uploads or _status(jobs, shard) == "completed":
            if uploads:
                _take(run, uploads[max(uploads)], cases, folder)
            else:
                give_up(cases, f"The job for {shard} ended without a result. Its log says why.", folder)
            del awaited[shard]


def _status(jobs: Mapping[str, str], shard: str) -> str:
    # A job that was cancelled before its matrix was expanded stands for all of it.
    whole = (status for name, status in jobs.items() if re.fullmatch(rf"{DEVICE_JOB}( \((none\)|\W.*))?", name))
    status = jobs.get(f"{DEVICE_JOB} ({shard})") or next(whole, "queued")
    return status if status in ("completed", "in_progress") else "queued"


def _uploads(artifacts: Mapping[str, Artifact], shard: str) -> dict[int, Artifact]:
    """By the attempt that made them."""
    named = (
        (re.fullmatch(rf"{DEVICE_ARTIFACT}-{re.escape(shard)}-(\d{{1,9}})", name), each)
        for name, each in artifacts.items()
    )
    return {int(found[1]): each for found, each in named if found}


def _take(run: WorkflowRun, artifact: Artifact, cases: Sequence[PlannedCase], folder: RunFolder) -> None:
    """Only the cases that the plan gave to this shard, whatever else the artifact holds."""
    with contextlib.ExitStack() as cleanup:
        try:
            archive = cleanup.enter_context(run.opened(artifact))
        except InputError as error:
            give_up(cases, error.message, folder)
            return
        for planned in cases:
            try:
                _keep(_result_in(archive, planned), folder)
            except InputError as error:
                give_up([planned], error.message, folder)


def _result_in(archive: Archive, planned: PlannedCase) -> CaseResult:
    member = f"cases/{planned.case.id}/{RESULT_FILE}"
    if (data := archive.read(member, MAX_DOCUMENT_BYTES)) is None:
        raise InputError(f"The job for {planned.shard} ended before it reached this case. Its log says why.")
    result = CaseResult.parse(data.decode(errors="replace"), f"{archive.name}/{member}")
    if result.case != planned.case:
        raise InputError(f"The job for {planned.shard} measured another case than was planned. Run all jobs again.")
    return result


def give_up(cases: Sequence[PlannedCase], message: str, folder: RunFolder) -> None:
    failure = Failure(kind="no-result", message=message, exit_code=ExitCode.NOT_MEASURED)
    for planned in cases:
        _keep(CaseResult(case=planned.case, head_failure=failure), folder)


def _keep(result: CaseResult, folder: RunFolder) -> None:
    """What the model's files told still holds when its job gave nothing."""
    if result.head is None and (known := folder.result(result.case.id)):
        result = known.replace(head_failure=result.head_failure, skip=result.skip)
    result.save(folder.cases / result.case.id / RESULT_FILE)
