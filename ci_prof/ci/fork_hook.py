"""`lab hook`: makes a self-hosted runner refuse the jobs of forks, which no workflow file can change."""

import shlex
import shutil
from importlib import resources
from pathlib import Path

from ci_prof import files
from ci_prof.errors import InputError, SetupError

VARIABLE = "ACTIONS_RUNNER_HOOK_JOB_STARTED"
FILE_NAME = "ci_prof-refuse-forks.sh"
_PROGRAMS = ("bash", "ps", "python3")


def install(runner: Path, script: Path | None) -> Path:
    """Writes the hook, names it in the runner's .env, and gives its path."""
    runner = runner.resolve()
    if not (runner / "config.sh").is_file():
        raise InputError(f"{runner} has no config.sh. Name the folder that GitHub's runner was unpacked into.")
    script = (script or runner.parent / FILE_NAME).resolve()
    if script.suffix != ".sh" or script.is_relative_to(runner):
        raise InputError(f"GitHub asks for a hook that ends in .sh and lies outside {runner}. Name another --output.")
    if missing := [program for program in _PROGRAMS if not shutil.which(program)]:
        raise SetupError(f"The hook needs {' and '.join(missing)} on the PATH. Install that first.")

    text = resources.files("ci_prof.ci").joinpath("templates/refuse-forks.sh").read_text()
    if script.exists() and not _is_ours(script):
        raise InputError(f"{script} exists already, and is not ci_prof's hook. Name another --output.")
    settings_file = runner / ".env"
    lines = settings_file.read_text().splitlines() if settings_file.exists() else []
    hooks = [line for line in lines if line.startswith(f"{VARIABLE}=")]
    others = [path for line in hooks if (path := Path(line.partition("=")[2])).is_file() and not _is_ours(path)]

    files.write_text(script, text)
    script.chmod(0o755)
    if others and not _calls(others[-1], script):
        raise InputError(
            f"Forks are not refused yet. A runner has one such hook, and this one's is {others[-1]}. "
            f"Put `bash {shlex.quote(str(script))} || exit` at the start of that file, and run this again."
        )
    if not others:
        # In place, so that the file keeps its owner when root runs this.
        kept = (line for line in lines if line not in hooks)
        settings_file.write_text("".join(f"{line}\n" for line in (*kept, f"{VARIABLE}={script}")))
    return script


def _calls(hook: Path, script: Path) -> bool:
    lines = files.read_or_empty(hook).splitlines()
    return any(str(script) in line and not line.lstrip().startswith("#") for line in lines)


def _is_ours(script: Path) -> bool:
    return "Written by `ci_prof lab hook`" in files.read_or_empty(script)
