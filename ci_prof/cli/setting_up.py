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
        changes = ", ".join(f"{change:+.2f}%" for change in measured.changes_pct)
        terminal.say(
            out,
            f"A {measured.latency_ms:.3g} ms model against itself read {changes}, within ±{measured.margin_pct:.2f}%.",
        )
        terminal.say(
            out, f"In {measured.measuring_s:.0f} s this machine can resolve a change of {measured.resolvable_pct:.2f}%."
        )
        terminal.say(out, f"Use `gates: {{latency: {measured.threshold_pct:g}%}}`.", "bold")
        if measured.threshold_pct > 2 * measured.resolvable_pct:
            terminal.say(
                out, "A lower threshold could be resolved, but equivalent builds can differ by 1% on their own."
            )
    sys.exit(exit_code)
