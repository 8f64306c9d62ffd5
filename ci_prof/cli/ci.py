"""`ci_prof ci`: the steps of the workflows that `init` writes."""

import contextlib
import os
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from ci_prof.cli import options as flags
from ci_prof.errors import CiProfError, InputError

if TYPE_CHECKING:
    from ci_prof.ci.workspace import Workspace

config_option = click.option("--config", type=flags.PATH, envvar="CI_PROF_CONFIG", show_envvar=True, help="The config.")
suite_option = click.option(
    "--suite", envvar="CI_PROF_SUITE", show_envvar=True, metavar="NAME", help="[default: the flow's]"
)


@click.group()
@click.pass_context
def ci(context: click.Context) -> None:
    """The steps of the workflows that `init` writes."""
    from ci_prof.ci.workspace import Workspace
    from ci_prof.github import job

    # The log quotes models' names and exporters' output, which the runner must not take for commands.
    job.mute()
    if temp := os.environ.get("RUNNER_TEMP"):
        context.obj = Workspace(Path(temp, "ci_prof"))
    elif not {"-h", "--help"} & set(sys.argv):
        raise InputError("`ci_prof ci` is for GitHub Actions, which sets RUNNER_TEMP. Elsewhere, use `ci_prof check`.")


@contextlib.contextmanager
def _kept_as_result(workspace: "Workspace") -> Iterator[None]:
    """So that the comment shows the error, and not an earlier run's pass."""
    from ci_prof.pipeline import reporting
    from ci_prof.records.comparison import Comparison

    try:
        yield
    except CiProfError as error:
        reporting.save(Comparison.of_error(error), workspace.results)
        raise


@ci.command()
@click.argument("flow", type=click.Choice(["pull-request", "baselines", "nightly"]))
@config_option
@suite_option
@click.pass_obj
def plan(workspace: "Workspace", flow: Any, config: Path | None, suite: str | None) -> None:
    """Fetch the base, apply the path filters, and say what the export needs."""
    from ci_prof.ci import deciding

    with _kept_as_result(workspace):
        deciding.decide(flow, suite, config, workspace)


@ci.command()
@config_option
@flags.python_option
@click.pass_obj
def prepare(workspace: "Workspace", config: Path | None, python: str | None) -> None:
    """Export, build, and give the matrices of the jobs that measure."""
    from ci_prof.ci import preparing

    with _kept_as_result(workspace):
        preparing.prepare(workspace, config, python)


@ci.command()
@click.argument("shard")
@click.pass_obj
def measure(workspace: "Workspace", shard: str) -> None:
    """Measure one shard."""
    from ci_prof.ci import shard_job

    sys.exit(shard_job.measure(workspace, shard))


@ci.command()
@suite_option
@click.pass_obj
def verdict(workspace: "Workspace", suite: str | None) -> None:
    """Wait for the devices, comment, and exit with the check's code."""
    from ci_prof.ci import pull_requests

    sys.exit(pull_requests.conclude(workspace, suite))


@ci.command()
@suite_option
def comment(suite: str | None) -> None:
    """Comment with the report that a fork's run left."""
    from ci_prof.ci import pull_requests

    pull_requests.comment_for_fork(suite)


@ci.command()
@click.pass_obj
def record(workspace: "Workspace") -> None:
    """Wait for the devices, and store the baselines on the data branch."""
    from ci_prof.ci import recording

    sys.exit(recording.after_push(workspace))


@ci.command()
@config_option
@click.pass_obj
def alert(workspace: "Workspace", config: Path | None) -> None:
    """As `record`, then keep the sweep's issues and write the dashboard."""
    from ci_prof.ci import recording

    sys.exit(recording.after_sweep(workspace, config))
