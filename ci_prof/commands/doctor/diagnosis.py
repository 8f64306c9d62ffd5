"""What this machine has of the things that ci_prof needs, and how to get the rest."""

import shutil
import sys
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

from ci_prof import cache, runtimes
from ci_prof.checkouts.checkout import Checkout
from ci_prof.commands.doctor import device_checks
from ci_prof.commands.doctor.device_checks import Examined
from ci_prof.config import cases, loader
from ci_prof.config.schema import Config
from ci_prof.errors import CiProfError, ExportError, SetupError
from ci_prof.exports import environment, producers
from ci_prof.pipeline import runner_origins, target_specs
from ci_prof.pipeline.options import Options
from ci_prof.pipeline.runner_origins import Release
from ci_prof.records.cases import Case
from ci_prof.records.plan import TargetSpec
from ci_prof.runners import toolchains, wheels
from ci_prof.targets import kind_of
from ci_prof.tools import cmake, compiler, qemu
from ci_prof.units import plural


@dataclass(frozen=True)
class SetupCheck:
    """`missing` limits what ci_prof can do; with `broken` it cannot measure. `unknown` could not be checked."""

    name: str
    status: Literal["ok", "missing", "broken", "unknown"]
    detail: str
    exit_code: int = 0


def diagnose(options: Options) -> tuple[list[SetupCheck], list[Examined]]:
    """It fetches nothing, unless there is a device or --target names an emulated target."""
    about_config, config, its_cases = _config(options.config)
    options = replace(options, target=target_specs.chosen(options, config))
    names = [options.target] if options.target else config.targets if config else []
    specs = {name: target_specs.spec(name, config, options) for name in names}
    host = specs[options.target] if options.target and not kind_of(specs[options.target]).remote else TargetSpec()
    checks = [
        _examine("target", lambda: _target(host)),
        about_config,
        _examine("git", _git, needed=False),
        _examine("export", lambda: _export_stack(options.python), needed=False),
        _examine("compiler", lambda: compiler.find().version),
        _examine("runner", lambda: _runner(host)),
        *(_sources(config, loader.locate(options.config).parent) if config else ()),
        *(
            SetupCheck(name, "missing", f"It is rented, so it was not tried. Run `ci_prof doctor --target {name}`.")
            for name, spec in specs.items()
            if spec.rental and not options.target
        ),
        _examine("cross compiler", lambda: compiler.find_cross().version, needed=False),
        _examine("qemu", _qemu, needed=False),
        _examine("source builds", _source_tools, needed=False),
        _examine("android", lambda: toolchains.for_platform(toolchains.ANDROID).version, needed=False),
        _examine("cache", lambda: str(cache.root())),
    ]
    placed = [(specs[case.target], case) for case in its_cases if case.target in specs]
    return checks, device_checks.examine(device_checks.specs_to_examine(options, specs), placed)


def _examine(name: str, describe: Callable[[], str], *, needed: bool = True) -> SetupCheck:
    try:
        return SetupCheck(name, "ok", describe())
    except CiProfError as error:
        return _failed(name, error, needed=needed)


def _failed(name: str, error: CiProfError, *, needed: bool) -> SetupCheck:
    if needed:
        return SetupCheck(name, "broken", error.message, error.exit_code)
    return SetupCheck(name, "missing", error.message)


def _target(spec: TargetSpec) -> str:
    machine = kind_of(spec).environment(spec)
    level = f", ISA levels up to {machine.isa}" if machine.isa else ""
    return f"{spec.kind}: {machine.device}, {plural(machine.cores, 'core')}, {machine.os}{level}"


def _config(chosen: Path | None) -> tuple[SetupCheck, Config | None, list[Case]]:
    try:
        path = loader.locate(chosen)
        config = loader.load(path)
        its_cases = list(cases.expand(config))
    except CiProfError as error:
        return _failed("config", error, needed=bool(chosen or loader.find(Path.cwd()))), None, []
    return SetupCheck("config", "ok", f"{path}, {plural(len(its_cases), 'case')}"), config, its_cases


def _git() -> str:
    if found := shutil.which("git"):
        return found
    raise SetupError("Install git to use `check --base`.")


def _export_stack(python: str | None) -> str:
    versions = environment.take_inventory(environment.find_python(python or sys.executable)).versions
    if producers.NEEDED_PACKAGES - versions.keys():
        raise ExportError("Install ci_prof's `export` extra to export models. Ready .pte files need no torch.")
    return ", ".join(f"{name} {versions[name]}" for name in sorted(producers.NEEDED_PACKAGES))


def _runner(spec: TargetSpec) -> str:
    runtime = runtimes.DEFAULT
    release = Release(runtime.release_for(wheels.installed_version(runtime.name)))
    return f"{runtime.title} {release.version}, in {runner_origins.build(runtime, release, spec)}"


def _sources(config: Config, project: Path) -> list[SetupCheck]:
    """Nothing for a project whose runners all come from wheels."""

    def describe() -> str:
        checkout = Checkout.containing(project.resolve())
        named = [each for section in config.runtimes.values() if (each := section.sources(checkout))]
        for each in named:
            each.refuse_if_too_old()
        return "; ".join(f"{each.title} {each.release}, in {each.folder}" for each in named)

    check = _examine("sources", describe)
    return [check] if check.detail else []


def _qemu() -> str:
    found = qemu.find()
    return f"QEMU {found.version}, {found.path}"


def _source_tools() -> str:
    tools, ccache = cmake.find(cmake.Versions()), "with ccache" if shutil.which("ccache") else "no ccache"
    return f"{tools.cmake}, {ccache}" if tools else f"CMake and Ninja are fetched when a build needs them; {ccache}"
