"""`init`, `schema` and `doctor`: getting a repository and a machine ready."""

import dataclasses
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
@flags.target_option
@flags.threads_option
@flags.budget_option
@flags.python_option
@flags.json_option
def doctor(noise: bool, model: Path | None, as_json: bool, **chosen: Any) -> None:
    """Check this machine, and say how to mend it."""
    from ci_prof.pipeline import diagnosis
    from ci_prof.pipeline import noise as noise_stage
    from ci_prof.pipeline.options import Options
    from ci_prof.report import noise as noise_view
    from ci_prof.report import terminal

    options = Options(**chosen)
    findings = diagnosis.diagnose(options)
    exit_code = max(finding.exit_code for finding in findings)
    measured = noise_stage.measure(model, options) if (noise or model) and not exit_code else None
    if as_json:
        console.print_json(
            {"checks": list(map(dataclasses.asdict, findings)), "noise": measured and dataclasses.asdict(measured)}
        )
        sys.exit(exit_code)
    console.end_progress()
    out = terminal.console()
    terminal.table(out, ("Check", "Status", "Detail"), ((each.name, each.status, each.detail) for each in findings))
    if measured:
        noise_view.show(out, measured)
    sys.exit(exit_code)
