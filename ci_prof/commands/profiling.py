"""`ci_prof profile`: one model, measured by itself."""

import dataclasses
import os
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path

from ci_prof import progress
from ci_prof.commands.named_model import NamedModel
from ci_prof.config.schema import Config
from ci_prof.errors import CiProfError, InputError
from ci_prof.pipeline import building, check, exporting, own_functions, planning, target_specs
from ci_prof.pipeline.options import Options
from ci_prof.records.cases import CPU_BACKENDS, Precision
from ci_prof.records.comparison import Comparison
from ci_prof.records.plan import TargetSpec
from ci_prof.records.run_folder import RunFolder
from ci_prof.targets import kind_of
from ci_prof.tools import compiler

LEVELS = ("sme2", "neon")
MOST_THREADS = 4
# Shorter than a check's, since somebody is waiting and nothing is compared.
BUDGET_S = 3


def with_flags(model: NamedModel, precisions: Sequence[Precision], etrecord: Path | None) -> NamedModel:
    section = model.section
    if precisions and not section.exported_by_us:
        raise InputError("--precision is for a model that ci_prof exports, and this one comes as a file. Leave it out.")
    if precisions and model.only:
        raise InputError("A case has a fixed precision. Name its model instead, or leave out --precision.")
    if etrecord and not (model.file and "etrecord" in section.runtime.file_keys):
        raise InputError("--etrecord is for a .pte file. Leave it out.")
    changes: dict[str, object] = {"precision": tuple(precisions)} if precisions else {}
    changes |= {"etrecord": str(etrecord.absolute())} if etrecord else {}
    return _with_keys(model, changes)


def on_backend(model: NamedModel, backend: str) -> NamedModel:
    if model.only:
        raise InputError("A case has its backend already. Name its model, or leave out --backend.")
    if refusal := model.section.runtime.why_not_on(backend):
        raise InputError(refusal)
    return _with_keys(model, {"backend": (backend,)})


def _with_keys(model: NamedModel, changes: Mapping[str, object]) -> NamedModel:
    config = model.project.config.model_copy(update={"models": {model.name: model.section.model_copy(update=changes)}})
    return dataclasses.replace(model, project=dataclasses.replace(model.project, config=config))


def profile(model: NamedModel, options: Options, folder: RunFolder, arguments: Sequence[str]) -> Comparison:
    """`arguments` are MODEL and the flags that describe it, for the command that reproduces the run."""
    config = model.project.config if model.only else widened(model, options)
    project = dataclasses.replace(model.project, config=config.model_copy(update={"fail_on": ()}))
    reproduce = ("profile", *arguments, *(project.config_flag if options.config else ()), *options.arguments())
    options = dataclasses.replace(
        options,
        only=(*options.only, *model.only),
        budget_s=options.budget_s or config.measure.budget or BUDGET_S,
        computing="if-quick",
        with_baselines=False,
    )
    plan = planning.make_plan(project, None, options).replace(reproduce=reproduce, only=())
    if not all(planned.case.runner for planned in plan.cases):
        # Now, rather than after minutes of exporting.
        compiler.find()
    folder.start()
    exporting.export(plan, project, None, options, folder)
    building.build(folder)
    with own_functions.of_project(project, folder.plan(), options.python) as own_function:
        return check.measure_and_report(folder, own_function=own_function)


def widened(model: NamedModel, options: Options) -> Config:
    """With the cases that show what SME2 buys and whether threads pay, where neither a flag nor the config chooses."""
    config, section = model.project.config, model.section
    chosen = target_specs.chosen(options, config)
    if chosen and chosen not in config.targets:
        targets = {chosen: target_specs.BUILT_IN[chosen]} if chosen in target_specs.BUILT_IN else config.targets
    else:
        targets = {name: config.targets[name] for name in section.targets or config.targets}
    is_on_cpu = _is_on_cpu(model)
    if is_on_cpu and not (chosen or options.isa or any(target.traits.emulated for target in targets.values())):
        emulators = {name: target for name, target in target_specs.BUILT_IN.items() if target.traits.emulated}
        targets |= {name: target for name, target in emulators.items() if name not in targets and _works(target.kind)}
    targets = {
        name: target.model_copy(update={"isa": target.isa or LEVELS}) if target.traits.emulated else target
        for name, target in targets.items()
    }
    # A pattern that names a case also names the same case in the emulators, so that its gates go with it.
    emulated = [name for name, target in targets.items() if target.traits.emulated]
    endings = [*(f".{name}.*" for name in emulated), *(f".{level}" for level in LEVELS)]

    def extended(patterns: Sequence[str]) -> tuple[str, ...]:
        return (*patterns, *(pattern + ending for pattern in patterns for ending in endings))

    overrides = tuple(entry.model_copy(update={"cases": extended(entry.cases)}) for entry in config.overrides)
    changes: dict[str, object] = {"targets": None, "exclude": extended(section.exclude)}
    if is_on_cpu and not model.is_in_config:
        is_remote = any(target.traits.remote for name, target in targets.items() if chosen in (None, name))
        changes["threads"] = (1, MOST_THREADS if is_remote else min(MOST_THREADS, _cores_here()))
    models = {model.name: section.model_copy(update=changes)}
    return config.model_copy(update={"targets": targets, "models": models, "overrides": overrides})


def _is_on_cpu(model: NamedModel) -> bool:
    """If not, neither SME2 nor more threads are the question."""
    section, runtime = model.section, model.section.runtime
    backends = section.backend or (model.project.config.matrix.backend if section.exported_by_us else CPU_BACKENDS)
    if not set(backends) & set(CPU_BACKENDS):
        return False
    methods = runtime.method_names(model.file, str(model.file)) if model.file else []
    return not (model.file and all(runtime.backends_in(model.file, method) for method in methods))


def _works(kind: str) -> bool:
    """An emulator that nobody asked for must not fail the profile."""
    spec = TargetSpec(kind=kind)
    if sys.platform != "linux":
        return False
    try:
        kind_of(spec).environment(spec)
    except CiProfError as error:
        progress.warn(f"What SME2 buys is not estimated. {error.message}")
        return False
    return True


def _cores_here() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
