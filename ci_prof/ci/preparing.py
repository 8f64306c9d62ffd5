"""The hosted step that runs the repository's code: it exports, builds, and cuts what is left into shards."""

import dataclasses
import functools
import json
from collections.abc import Sequence
from pathlib import Path

from ci_prof import files, targets
from ci_prof.ci import gathering, private, shard_job, shards, torch_needs
from ci_prof.ci.workspace import Request, Workspace
from ci_prof.commands import nightly
from ci_prof.config import loader
from ci_prof.errors import CredentialsError
from ci_prof.exports import fetching
from ci_prof.github import job
from ci_prof.pipeline import building, credentials, exporting, job_matrix, measuring, own_functions, planning, projects
from ci_prof.pipeline.options import Options
from ci_prof.records.base import Failure
from ci_prof.records.plan import Plan, PlannedCase, PrivateStore
from ci_prof.records.results import CaseResult, Skip
from ci_prof.records.run_folder import RESULT_FILE, RunFolder
from ci_prof.targets import kind_of
from ci_prof.tools import compiler
from ci_prof.tools.host import host_platform


def prepare(workspace: Workspace, config: Path | None, python: str | None, *, measure_here: bool = False) -> None:
    """With `measure_here`, a lone shard for a runner like this one gets no job, which saves uploading its models."""
    request, inputs = workspace.request(), workspace.inputs
    options = dataclasses.replace(request.options(config), python=python or None)
    _export(request, options, inputs)
    plan = inputs.plan()
    # A runner that this machine cannot build, such as a Mac's, is built by the job that measures.
    building.build(
        inputs, {each.case.id for each in plan.cases if compiler.can_build(targets.platform_of(each.target))}
    )
    workspace.keep_build_logs()

    cases, to_measure = {each.case.id: each for each in plan.cases}, []
    for result, is_final in measuring.from_files(plan, inputs):
        planned = cases[result.case.id]
        if not (is_final or shards.is_hosted(planned.target)) and request.withheld:
            reason = f"{request.withheld}; a maintainer can start the workflow by hand for this commit"
            result, is_final = result.replace(skip=Skip(state="withheld", reason=reason)), True
        if not is_final and _must_run_here(plan, planned):
            result, is_final = _measured_here(plan, planned, inputs, options) or result, True
        if plan.private and not is_final:
            result, is_final = _privately(plan.private, planned, result)
        to_measure += [] if is_final else [planned]
        # A hosted job's result is merged in by file name, so it must find no other there.
        if is_final or not shards.is_hosted(planned.target):
            result.save(workspace.results.cases / planned.case.id / RESULT_FILE)
    if plan.private:
        private.put_away(plan.private, to_measure, inputs, loader.locate(config).parent)
    names = shards.assign(to_measure, request.shard_cases)
    if measure_here and len(set(names.values())) == 1 and _is_for_this_runner(to_measure[0]) and not plan.private:
        is_hosted_job = not loader.load(loader.locate(config)).export_runs_on
        if is_hosted_job or kind_of(to_measure[0].target).emulated:
            shard_job.measure_cases(workspace, plan, to_measure)
            to_measure, names = [], {}
    _drop_models(inputs, but=to_measure)
    plan = plan.replace(cases=tuple(each.replace(shard=names.get(each.case.id)) for each in plan.cases))
    for folder in (inputs, workspace.results):
        plan.save(folder.plan_file)
    request.save(inputs.path / workspace.request_file.name)
    for name, jobs in (("hosted", shards.matrix(plan, hosted=True)), ("devices", shards.matrix(plan, hosted=False))):
        # GitHub fails on a matrix with no entries, so the jobs test for an empty output. The plain one is for the
        # workflows of earlier releases.
        if jobs:
            job.set_outputs({name: (text := json.dumps(jobs)), f"{name}-matrix": job.unmaskable(text)}, most_chars=None)


def settle_torch(workspace: Workspace, config: Path | None, python: str, *, try_cache: bool) -> None:
    request = workspace.request()
    export = functools.partial(_export, request, dataclasses.replace(request.options(config), python=python))
    torch_needs.settle(python, export if try_cache else None)


def do_without_artifact(workspace: Workspace) -> None:
    """GitHub has refused the models, so no other job can start. This one measures what it can."""
    plan = workspace.inputs.plan()
    waiting = [each for each in plan.cases if each.shard]
    own = [each for each in waiting if _is_for_this_runner(each) and not plan.private]
    shard_job.measure_cases(workspace, plan, own)
    message = (
        "GitHub refused the artifact with the models, so no job could measure this. Delete old artifacts or raise the "
        "storage quota, and run all jobs again."
    )
    gathering.give_up([each for each in waiting if each not in own], message, workspace.results)
    plan.replace(cases=tuple(each.replace(shard=None) for each in plan.cases)).save(workspace.results.plan_file)


def _is_for_this_runner(planned: PlannedCase) -> bool:
    is_x86 = set(planned.target.runs_on) <= {job_matrix.HOSTED_X86} and host_platform() == "linux-x86_64"
    return is_x86 and shards.is_hosted(planned.target)


def _drop_models(inputs: RunFolder, but: Sequence[PlannedCase]) -> None:
    sides = inputs.sides().cases
    needed = {side.model for planned in but for side in sides[planned.case.id].values()}
    for folder in inputs.models.glob("*"):
        if folder.name not in needed:
            files.remove_folder(folder)


def _must_run_here(plan: Plan, planned: PlannedCase) -> bool:
    """No other hosted job could fetch a private model, and none may run the user's function for accuracy."""
    can = shards.is_hosted(planned.target) and (
        kind_of(planned.target).emulated or planned.target.platform == host_platform()
    )
    return can and bool(plan.private or (planned.gates.accuracy and planned.gates.accuracy.is_function))


def _measured_here(plan: Plan, planned: PlannedCase, inputs: RunFolder, options: Options) -> CaseResult | None:
    with own_functions.of_project(projects.open_head(options.config), plan, options.python) as own_function:
        measuring.measure(plan, [planned], inputs, own_function=own_function)
        if plan.sweep:
            nightly.confirm(plan, [planned], inputs, own_function)
    return inputs.result(planned.case.id)


def _privately(store: PrivateStore, planned: PlannedCase, known: CaseResult) -> tuple[CaseResult, bool]:
    if shards.has_hosted_runner(planned.target):
        reason = "the model is private, and its hosted runner cannot read the store"
        return known.replace(skip=Skip(state="no-credentials", reason=reason)), True
    try:
        fetching.check_credentials(store.needs)
    except CredentialsError as error:
        failure = credentials.unless_excused(Failure.of(error), planned.case, None)
        if failure.kind != error.kind:
            return CaseResult(case=planned.case, head_failure=failure), True
        return known.replace(skip=Skip(state="no-credentials", reason=error.message)), True
    return known, False


def _export(request: Request, options: Options, folder: RunFolder) -> None:
    placed = functools.partial(shards.with_platforms, is_withheld=bool(request.withheld))
    head = projects.open_head(options.config)
    if request.flow == "nightly":
        nightly.export(head, options, folder, placed)
        return
    with projects.open_base(head, options.base) as base:
        plan = placed(planning.make_plan(head, base, options))
        folder.start()
        exporting.export(plan, head, base, options, folder)
