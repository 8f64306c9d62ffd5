"""`init`, `schema` and `doctor`: getting a repository and a machine ready."""

import sys
from pathlib import Path
from typing import Any

import click

from ci_prof.cli import console
from ci_prof.cli import options as flags
from ci_prof.errors import InputError


@click.command()
@click.option("--config", type=flags.PATH, default="ci_prof.yaml", show_default=True, help="The file to write.")
@flags.json_option
def init(config: Path, as_json: bool) -> None:
    """Write a ci_prof.yaml to start from."""
    from importlib import resources

    from ci_prof import files

    if config.exists():
        raise InputError(f"{config} exists already. Edit it, or name another file with --config.")
    files.write_text(config, resources.files("ci_prof.config").joinpath("starter.yaml").read_text(encoding="utf-8"))
    if as_json:
        console.print_json({"written": [str(config)]})
    else:
        click.echo(f"Wrote {config}. Put your model in it, then run `ci_prof check --base main`.")


@click.command()
def schema() -> None:
    """Print the JSON Schema of ci_prof.yaml, for editors."""
    from ci_prof.config.schema import json_schema

    console.print_json(json_schema())


@click.command()
@click.option("--noise", is_flag=True, help="Compare a model with itself, to learn what this machine can resolve.")
@click.option("--model", type=flags.PATH, metavar="FILE", help="The .pte for --noise.  [default: a bundled CNN]")
@flags.config_option
@flags.device_options
@flags.threads_option
@flags.budget_option
@flags.python_option
@flags.json_option
def doctor(noise: bool, model: Path | None, as_json: bool, **chosen: Any) -> None:
    """Check this machine and its phones, and say how to mend them.

    A phone that was set aside comes back into use once a small model runs on it.
    """
    from pydantic_core import to_jsonable_python

    from ci_prof.pipeline import diagnosis
    from ci_prof.pipeline import noise as noise_stage
    from ci_prof.pipeline.options import Options
    from ci_prof.report import noise as noise_view
    from ci_prof.report import terminal

    options = Options(**chosen)
    findings, phones = diagnosis.diagnose(options)
    exit_code = max([*(finding.exit_code for finding in findings), *(phone.exit_code for phone in phones)])
    measured = noise_stage.measure(model, options) if (noise or model) and not exit_code else None
    if as_json:
        console.print_json(to_jsonable_python({"checks": findings, "devices": phones, "noise": measured}))
        sys.exit(exit_code)
    console.end_progress()
    out = terminal.console()
    terminal.table(out, ("Check", "Status", "Detail"), ((each.name, each.status, each.detail) for each in findings))
    for phone in phones:
        terminal.say(out, f"{phone.serial}: {'not usable' if phone.problems else 'ok'}", "bold")
        for line in (*phone.remarks, *phone.problems):
            terminal.say(out, f"  {line}", "red" if line in phone.problems else "")
    if measured:
        noise_view.show(out, measured)
    sys.exit(exit_code)
