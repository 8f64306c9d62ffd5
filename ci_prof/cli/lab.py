"""`lab hook`."""

from pathlib import Path

import click

from ci_prof.cli import console
from ci_prof.cli import options as flags


@click.group()
def lab() -> None:
    """Set up a self-hosted runner."""


@lab.command()
@click.argument("runner_folder", type=flags.PATH, default=".")
@click.option("--output", type=flags.PATH, metavar="FILE", help="The script to write.  [default: beside the folder]")
@flags.json_option
def hook(runner_folder: Path, output: Path | None, as_json: bool) -> None:
    """Make the GitHub runner in RUNNER_FOLDER refuse every job that a fork causes."""
    from ci_prof.ci import fork_hook

    script = fork_hook.install(runner_folder, output)
    if as_json:
        console.print_json({"hook": str(script)})
    else:
        click.echo(
            f"Wrote {script}\nThe runner refuses forks after its next start: sudo ./svc.sh stop; sudo ./svc.sh start"
        )
