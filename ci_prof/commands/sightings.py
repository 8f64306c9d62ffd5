"""`ci_prof kernels`: a run that only observes, of a model file or of a config's cases."""

import dataclasses
from pathlib import Path

from ci_prof import runtimes
from ci_prof.commands import direct
from ci_prof.config import loader
from ci_prof.costs import profiles
from ci_prof.errors import InputError
from ci_prof.pipeline import check, reporting, selection, target_specs
from ci_prof.pipeline.options import Options
from ci_prof.records.artifacts import ARM_LINUX_PLATFORMS
from ci_prof.records.run_folder import RunFolder
from ci_prof.report.kernel_table import Sighting
from ci_prof.targets import kind_of
from ci_prof.tools.host import host_platform


def observe(model: str | None, about: direct.FileOptions, options: Options, folder: RunFolder) -> None:
    """`model` is a model file, a pattern of the config's cases, or None for all of them."""
    options = dataclasses.replace(options, timed=False, computing="if-quick")
    endings = tuple(ending for each in runtimes.RUNTIMES.values() for ending in each.endings)
    if model and (Path(model).is_file() or model.endswith(endings) or "/" in model):
        sees_them = host_platform() in ARM_LINUX_PLATFORMS and runtimes.of_file(Path(model)).names_kernels
        options = dataclasses.replace(
            options, target=target_specs.chosen(options, None) or ("local" if sees_them else "qemu")
        )
        direct.prepare_files(None, Path(model), about, options, folder)
        check.measure_and_report(folder)
        return
    if about.arguments():
        raise InputError(f"{about.arguments('--data')[0]} is for a model file; a config has its own. Leave it out.")
    only = (*options.only, model) if model else options.only
    check.check(dataclasses.replace(options, only=only, target=options.target or _target_to_use(options)), folder)


def _target_to_use(options: Options) -> str:
    """This machine if the config lists it and it can observe kernels, or else an emulator."""
    config = loader.load(loader.locate(options.config))
    specs = {name: target_specs.spec(name, config, options) for name in config.targets}
    if options.named_kind:
        return (*target_specs.of_named_kind(options, config), options.named_kind)[0]
    here = [
        name
        for name, spec in specs.items()
        if not (kind_of(spec).remote or kind_of(spec).emulated) and host_platform() in ARM_LINUX_PLATFORMS
    ]
    return (*here, *(name for name, spec in specs.items() if kind_of(spec).emulated), "qemu")[0]


def sightings(folder: RunFolder, options: Options) -> list[Sighting]:
    """What head executed in each chosen case of a run, in the order of its plan."""
    plan = folder.plan()
    cases = [planned for planned in selection.select(plan, options.only, options.target) if "head" in planned.sides]
    comparison = reporting.judge(plan, cases, folder)
    judged = {case.id: case for case in comparison.cases}
    tables = {level.case_id: table for table in comparison.levels for level in table.levels}
    found = []
    for planned in cases:
        result = folder.result(planned.case.id)
        observation = result.head.observation if result and result.head else None
        priced = (
            profiles.for_level(planned.target.profiles, observation.isa) if observation and observation.work else []
        )
        case_id = planned.case.id
        found.append(Sighting(judged[case_id], planned.gates.expect, observation, tables.get(case_id), priced))
    return found
