"""The stages one after another."""

import dataclasses
import shlex

from ci_prof import progress, temporary
from ci_prof.errors import InputError
from ci_prof.measure.case_run import OwnFunction
from ci_prof.pipeline import (
    building,
    exporting,
    measuring,
    own_functions,
    path_filters,
    planning,
    projects,
    reporting,
    selection,
)
from ci_prof.pipeline.options import Options
from ci_prof.pipeline.projects import Project
from ci_prof.records.comparison import Comparison
from ci_prof.records.plan import Plan
from ci_prof.records.run_folder import RunFolder
from ci_prof.tools import compiler


def export(options: Options, folder: RunFolder, *, needs_compiler: bool = False) -> None:
    head = projects.open_head(options.config)
    with projects.open_base(head, options.base) as base:
        _export(planning.make_plan(head, base, options), head, base, options, folder, needs_compiler=needs_compiler)


def check(options: Options, folder: RunFolder) -> Comparison:
    head = projects.open_head(options.config)
    with projects.open_base(head, options.base) as base:
        plan = planning.make_plan(head, base, options)
        if base and options.suite and not path_filters.select_change(head, base, options.suite):
            folder.start()
            return path_filters.skip(folder)
        _export(plan, head, base, options, folder, needs_compiler=True)
    building.build(folder)
    with own_functions.of_project(head, folder.plan(), options.python) as own_function:
        return measure_and_report(folder, own_function=own_function)


def _export(
    plan: Plan, head: Project, base: Project | None, options: Options, folder: RunFolder, *, needs_compiler: bool
) -> None:
    if needs_compiler and not all(planned.case.runner for planned in plan.cases):
        # Now, rather than after minutes of exporting.
        compiler.find()
    folder.start()
    exporting.export(plan, head, base, options, folder)


def check_resumable(options: Options, folder: RunFolder) -> None:
    """Whether the run in the folder is the one that these options would start."""
    plan, head = folder.plan(), projects.open_head(options.config)
    flags = dataclasses.replace(options, serial=None, remote_device=None, ssh=None).arguments()
    if plan.head != head.revision or not set(flags) <= set(plan.reproduce):
        raise InputError(f"{folder.path} holds a run of another commit or with other flags. Leave out --resume.")
    # The commit says nothing of uncommitted or ignored files.
    if plan.config_digest and not _is_current(plan, head, options, folder):
        raise InputError(f"The config or a model has changed since the run in {folder.path}. Leave out --resume.")
    progress.step(f"Going on with `ci_prof {shlex.join(plan.reproduce)}`")


def _is_current(plan: Plan, head: Project, options: Options, folder: RunFolder) -> bool:
    if plan.config_digest != head.config_digest:
        return False
    # A folder that the config names may also keep the cases of models that are gone.
    plan = plan.replace(cases=tuple(each for each in plan.cases if each.case.model in head.config.models))
    with temporary.folder("resume") as scratch:
        _, now = exporting.export_models(plan, head, None, options, RunFolder(scratch))
    earlier = folder.sides().cases
    return all(
        side.exported == earlier[case][name].exported for case, own in now.cases.items() for name, side in own.items()
    )


def measure_and_report(
    folder: RunFolder, options: Options | None = None, *, resume: bool = False, own_function: OwnFunction | None = None
) -> Comparison:
    """A shard is judged on its own cases, and writes no report: that would pass for the whole run's."""
    plan, options = folder.plan(), options or Options()
    cases = selection.select(plan, options.only, options.target)
    options.check_devices(planned.target for planned in cases)
    placed = [planned.replace(target=options.device_for(planned.target)) for planned in cases]
    measuring.measure(plan, placed, folder, resume=resume, own_function=own_function)
    return reporting.report(folder) if len(cases) == len(plan.cases) else reporting.judge(plan, cases, folder)
