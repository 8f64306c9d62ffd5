"""A job that measures one shard. It reads no config, and runs none of the repository's Python."""

from collections.abc import Sequence

from ci_prof import files, progress
from ci_prof.ci import private
from ci_prof.ci.workspace import Workspace
from ci_prof.commands import nightly, trimming
from ci_prof.errors import CiProfError, ExitCode, InputError
from ci_prof.pipeline import building, measuring
from ci_prof.records.plan import Plan, PlannedCase
from ci_prof.targets.remote import target_secrets


def measure(workspace: Workspace, shard: str) -> ExitCode:
    """It fails only if a required device did, so that re-running the failed jobs measures again. It judges nothing."""
    target_secrets.take()
    inputs = workspace.inputs
    trimming.trim()
    if not inputs.plan_file.exists():
        raise CiProfError(
            "The artifact with the models could not be downloaded. It may have expired, so run all jobs again."
        )
    plan = inputs.plan()
    cases = [each for each in plan.cases if each.shard == shard]
    if not cases:
        raise InputError(f"The plan has no shard {shard}. Run all of the workflow's jobs again.")
    sides = inputs.sides().cases
    unbuilt = {name for name, own in sides.items() if not all(side.runner or side.failure for side in own.values())}
    building.build(inputs, unbuilt & {each.case.id for each in cases})
    workspace.keep_build_logs()
    if plan.private:
        private.bring_back(plan.private, cases, inputs)
    measure_cases(workspace, plan, cases)
    failures = [
        result.head_failure for each in cases if (result := inputs.result(each.case.id)) and result.head_failure
    ]
    for message in dict.fromkeys(failure.message for failure in failures):
        progress.warn(message)
    lost = cases[0].target.required and any(failure.blames_device for failure in failures)
    return ExitCode.NOT_MEASURED if lost else ExitCode.PASSED


def measure_cases(workspace: Workspace, plan: Plan, cases: Sequence[PlannedCase]) -> None:
    """From the workspace's inputs into its results."""
    inputs = workspace.inputs
    try:
        measuring.measure(plan, cases, inputs)
        if plan.sweep:
            nightly.confirm(plan, cases, inputs)
    finally:
        for name in (each.case.id for each in cases if (inputs.cases / each.case.id).exists()):
            files.link_folder(inputs.cases / name, workspace.results.cases / name)
