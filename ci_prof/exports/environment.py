"""The Python environment that one side exports in: its interpreter, its variables and what is installed."""

import json
import os
import shlex
import shutil
from dataclasses import dataclass, replace
from pathlib import Path

from ci_prof import process, progress
from ci_prof.checkouts import git
from ci_prof.checkouts.checkout import Checkout
from ci_prof.errors import DeadlineError, InputError, SetupError
from ci_prof.exports import recalled

WORKER = Path(__file__).parent / "worker"
_QUICK_TIMEOUT_S = 120


@dataclass(frozen=True)
class Installation:
    """What worker/inventory.py finds. `copied_from` maps importable names to the local folder they were built in."""

    python_version: str
    versions: dict[str, str]
    site_folders: list[str]
    copied_from: dict[str, str]
    prefixes: list[str]
    library: str


@dataclass(frozen=True)
class SideEnvironment:
    python: Path
    variables: dict[str, str]
    installation: Installation
    # The one that `setup` filled.
    venv: Path | None = None

    @property
    def installed_code(self) -> list[str]:
        """The folders whose modules the package versions stand for, each with a final slash."""
        folders = (*self.installation.site_folders, self.installation.library, str(WORKER))
        return [f"{folder}/" for folder in folders if not self._is_setups(folder)]

    def installed_folders(self, beside: Checkout) -> list[str]:
        """The same, with the rest of each Python installation, unless the checkout lies inside that."""
        roots = (beside.root, (beside.head or beside).root)
        prefixes = (each for each in self.installation.prefixes if not any(root.is_relative_to(each) for root in roots))
        return [each.rstrip("/") for each in (*self.installed_code, *prefixes) if not self._is_setups(each)]

    def start_up_files(self) -> list[Path]:
        """Those of `setup` that Python reads as it starts, which for a forked worker is before it is traced."""
        own = _site_packages(self.venv).iterdir() if self.venv else ()
        return [path for path in own if path.suffix == ".pth" or path.name.startswith("__editable__")]

    def has_a_copy_of(self, checkout: Checkout) -> bool:
        root, copied = (checkout.head or checkout).root, self.installation.copied_from
        names = [name for name, source in copied.items() if Path(source).is_relative_to(root)]
        return any(any(Path(folder).glob(f"{name}*")) for folder in self.installed_code for name in names)

    def _is_setups(self, folder: str) -> bool:
        return self.venv is not None and Path(folder).is_relative_to(self.venv)


def find_python(name: str) -> Path:
    # Not resolved: a virtual environment's interpreter is a link, and its path is what selects the environment.
    if found := shutil.which(name):
        return Path(found).absolute()
    raise InputError(f"There is no Python interpreter '{name}'. Give --python a command on PATH, or a path.")


def prepare(checkout: Checkout, python: Path, setup: str | None, timeout_s: float, scratch: Path) -> SideEnvironment:
    """With a `setup` command, the side gets a virtual environment under `scratch` that is layered on `python`'s."""
    variables = {name: _on_side(value, checkout) for name, value in process.inherited().items()}
    for name in git.LOCATION_VARIABLES:
        variables.pop(name, None)
    variables |= {"PWD": str(checkout.project), "PYTHONDONTWRITEBYTECODE": "1", "PYTHONHASHSEED": "0"}
    variables["CI_PROF_SIDE"] = "base" if checkout.head else "head"
    variables["PATH"] = prepend(variables, "PATH", python.parent)
    if setup:
        python = _layered_venv(python, scratch / "venv", variables)
        variables |= {"VIRTUAL_ENV": str(scratch / "venv"), "PATH": prepend(variables, "PATH", python.parent)}
        progress.step(f"Running setup for {variables['CI_PROF_SIDE']}")
        _run_setup(setup, checkout, variables, timeout_s)
        _add_sources(scratch / "venv", checkout.project / "src")
    installation = take_inventory(python, variables)
    if packages := recalled.packages():
        installation = replace(installation, python_version=packages.python_version, versions=packages.versions)
    return SideEnvironment(python, variables, installation, scratch / "venv" if setup else None)


def import_folders(checkout: Checkout, setup: str | None) -> list[Path]:
    """An installed copy of the project must not come before the side's own code, unless `setup` installed it.

    So with `setup`, src/ has its place in the side's environment.
    """
    return [checkout.project, *([] if setup else checkout.project.glob("src"))]


def prepend(variables: dict[str, str], name: str, *folders: Path) -> str:
    return os.pathsep.join(filter(None, [*map(str, folders), variables.get(name)]))


def shell(command: str, checkout: Checkout) -> list[str]:
    if checkout.head and checkout.head.paths_named_in(command):
        raise InputError(
            f"The command `{command}` names {checkout.head.root}, so the base would run head's files. "
            "Use paths that are relative to the config."
        )
    return process.shell_words(command)


def take_inventory(python: Path, variables: dict[str, str] | None = None) -> Installation:
    finished = process.run([python, WORKER / "inventory.py"], timeout_s=_QUICK_TIMEOUT_S, env=variables)
    try:
        return Installation(**json.loads(finished.stdout.splitlines()[-1]))
    except (IndexError, ValueError, TypeError):
        message = f"{python} could not list its packages. Name a working Python 3.10 or newer with --python."
        raise SetupError(message, finished.evidence) from None


def _on_side(value: str, checkout: Checkout) -> str:
    """Point a variable such as PYTHONPATH or GITHUB_WORKSPACE at the base, where the base has that path."""
    if not checkout.head:
        return value
    parts = value.split(os.pathsep)
    for index, part in enumerate(parts):
        if part.startswith("/") and (real := Path(os.path.realpath(part))).is_relative_to(checkout.head.root):
            own = checkout.root / real.relative_to(checkout.head.root)
            parts[index] = str(own) if os.path.lexists(own) else part
    return os.pathsep.join(parts)


def _layered_venv(parent: Path, folder: Path, variables: dict[str, str]) -> Path:
    """What the side installs shadows the parent's packages and never changes them; torch need not be fetched again."""
    inherited = take_inventory(parent, variables)
    has_pip = "pip" in inherited.versions
    options = ["--without-pip"] if has_pip else []
    finished = process.run([parent, "-m", "venv", *options, folder], timeout_s=_QUICK_TIMEOUT_S, env=variables)
    if not finished.ok:
        message = f"{parent} could not make a virtual environment for `setup`. Install its venv module."
        raise SetupError(message, finished.evidence)
    lines = (f"import site; site.addsitedir({site!a})\n" for site in inherited.site_folders)
    # Last in the alphabet, so that the side's own editable installs come first.
    (_site_packages(folder) / "~parent.pth").write_text("".join(lines))
    python = folder / "bin/python"
    for name in ("pip", "pip3") if has_pip else ():
        (folder / "bin" / name).write_text(f'#!/bin/sh\nexec {shlex.quote(str(python))} -m pip "$@"\n')
        (folder / "bin" / name).chmod(0o755)
    return python


def _add_sources(venv: Path, sources: Path) -> None:
    """By its name, after what `setup` installed, which may have compiled parts, and before the parent's packages."""
    if sources.is_dir():
        (_site_packages(venv) / "~own.pth").write_text(f"import sys; sys.path.append({str(sources)!a})\n")


def _site_packages(venv: Path) -> Path:
    return next(venv.glob("lib/python*/site-packages"))


def _run_setup(setup: str, checkout: Checkout, variables: dict[str, str], timeout_s: float) -> None:
    try:
        finished = process.run(shell(setup, checkout), timeout_s=timeout_s, cwd=checkout.project, env=variables)
    except DeadlineError as error:
        message = f"The setup command did not finish within {timeout_s:g} s. Fix it, or raise export_timeout."
        raise SetupError(message, error.evidence) from None
    if not finished.ok:
        raise SetupError(f"The setup command `{setup}` {finished.ending}. Fix it.", finished.evidence)
