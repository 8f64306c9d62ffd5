"""What this machine has of the things that ci_prof needs, and how to get the rest."""

import shutil
import sys
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from ci_prof import cache
from ci_prof.config import cases, loader
from ci_prof.errors import CiProfError, ExportError, SetupError
from ci_prof.models import environment
from ci_prof.pipeline.options import Options
from ci_prof.runners import bundle, compiler, sdk
from ci_prof.targets.local import LocalTarget
from ci_prof.units import plural


@dataclass(frozen=True)
class Finding:
    """`missing` limits what ci_prof can do; with `broken` it cannot measure."""

    name: str
    status: Literal["ok", "missing", "broken"]
    detail: str
    exit_code: int = 0


def diagnose(options: Options) -> list[Finding]:
    return [
        _examine("target", _target),
        _examine("config", lambda: _config(options.config), needed=bool(options.config or loader.find(Path.cwd()))),
        _examine("git", _git, needed=False),
        _examine("export", lambda: _export_stack(options.python), needed=False),
        _examine("compiler", lambda: compiler.find().version),
        _examine("runner", _runner),
        _examine("cache", lambda: str(cache.root())),
    ]


def _examine(name: str, describe: Callable[[], str], *, needed: bool = True) -> Finding:
    try:
        return Finding(name, "ok", describe())
    except CiProfError as error:
        return (
            Finding(name, "broken", error.message, error.exit_code)
            if needed
            else Finding(name, "missing", error.message)
        )


def _target() -> str:
    machine = LocalTarget().environment()
    return f"local: {machine.device}, {plural(machine.cores, 'core')}, {machine.os}"


def _config(chosen: Path | None) -> str:
    path = loader.locate(chosen)
    return f"{path}, {plural(len(list(cases.expand(loader.load(path)))), 'case')}"


def _git() -> str:
    if found := shutil.which("git"):
        return found
    raise SetupError("Install git to use `check --base`.")


def _export_stack(python: str | None) -> str:
    versions = environment.take_inventory(environment.find_python(python or sys.executable)).versions
    if not {"torch", "executorch"} <= versions.keys():
        raise ExportError("Install ci_prof's `export` extra to export models. Ready .pte files need no torch.")
    return f"executorch {versions['executorch']}, torch {versions['torch']}"


def _runner() -> str:
    version = sdk.version_for(sdk.installed_version())
    return f"ExecuTorch {version}, in {bundle.build(version, sdk.host_platform())}"
