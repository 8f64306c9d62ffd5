"""`ci_prof ci`: the steps of the action, and of the workflows that `init` writes."""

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


part_option = click.option(
    "--part",
    type=click.Choice(["hosted", "devices"]),
    envvar="CI_PROF_PART",
    help="Store only these results, and wait for none.",
)
# The action gives these steps the flags of its check.
check_options = flags.together(
    flags.base_options, flags.config_option, flags.measuring_options, flags.exporting_options, flags.output_option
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
@check_options
@click.option("--actions-cache/--no-actions-cache", "with_cache", default=True, help="Whether to use it.")
@click.pass_obj
def survey(workspace: "Workspace", /, with_cache: bool, output: Path, **chosen: Any) -> None:
    """Before the action's check: fetch the base, apply the path filters, and name the caches."""
    from ci_prof.ci import surveying
    from ci_prof.pipeline.options import Options
    from ci_prof.records.run_folder import RunFolder

    surveying.survey(Options(**chosen), RunFolder(output), workspace, with_cache=with_cache)


@ci.command("filter")
@config_option
@suite_option
@click.pass_obj
def filter_change(workspace: "Workspace", config: Path | None, suite: str | None) -> None:
    """Apply the path filters, before anything large is fetched."""
    from ci_prof.ci import deciding

    deciding.filter_change(suite, config, workspace)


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


@ci.command("open-cache")
@click.argument("shard", default="")
@click.pass_obj
def open_cache(workspace: "Workspace", shard: str) -> None:
    """Name what to restore from the Actions cache."""
    from ci_prof.ci import actions_cache

    if (request := workspace.request()).uses_cache:
        actions_cache.open_for(workspace, f"{request.suite} {shard or 'prepare'}", request.base)


@ci.command("close-cache")
@flags.python_option
@click.option("--exporter", metavar="INTERPRETER", help="The Python that torch was installed into, if it was.")
@click.pass_obj
def close_cache(workspace: "Workspace", python: str, exporter: str | None) -> None:
    """Trim the cache, and name what to save to the Actions cache."""
    from ci_prof.ci import actions_cache

    if exporter:
        from ci_prof.ci import torch_needs

        torch_needs.note(python, exporter)
    actions_cache.close(workspace)


@ci.command()
@check_options
@click.option("--planned", is_flag=True, help="For the cases that `ci plan` chose.")
@click.option("--try-cache/--no-try-cache", default=True, help="Whether cached exports would do.")
@click.pass_obj
def needs(workspace: "Workspace", /, planned: bool, try_cache: bool, output: Path | None, **chosen: Any) -> None:
    """Say whether torch has to be installed."""
    from ci_prof.ci import preparing, surveying
    from ci_prof.pipeline.options import Options

    options = Options(**chosen)
    if planned:
        preparing.settle_torch(workspace, options.config, options.python or "python3", try_cache=try_cache)
    else:
        surveying.settle_torch(options, try_cache=try_cache)


@ci.command()
@config_option
@flags.python_option
@click.option("--measure-here", is_flag=True, help="Measure a lone hosted shard in this job.")
@click.pass_obj
def prepare(workspace: "Workspace", config: Path | None, python: str | None, measure_here: bool) -> None:
    """Export, build, and give the matrices of the jobs that measure."""
    from ci_prof.ci import preparing

    with _kept_as_result(workspace):
        preparing.prepare(workspace, config, python, measure_here=measure_here)


@ci.command()
@click.pass_obj
def unsent(workspace: "Workspace") -> None:
    """Measure what this job can, after GitHub has refused the models."""
    from ci_prof.ci import preparing

    with _kept_as_result(workspace):
        preparing.do_without_artifact(workspace)


@ci.command()
@click.pass_obj
def pack(workspace: "Workspace") -> None:
    """Put the results in an output, after GitHub has refused them as an artifact."""
    from ci_prof.ci import handover

    handover.pack(workspace)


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
@part_option
@click.pass_obj
def record(workspace: "Workspace", part: Any) -> None:
    """Store the baselines on the data branch."""
    from ci_prof.ci import recording

    sys.exit(recording.after_push(workspace, part))


@ci.command()
@config_option
@part_option
@click.pass_obj
def alert(workspace: "Workspace", config: Path | None, part: Any) -> None:
    """As `record`, then keep the sweep's issues and write the dashboard."""
    from ci_prof.ci import recording

    sys.exit(recording.after_sweep(workspace, config, part))
