"""`ci_prof publish`: put a run's report on GitHub."""

import json
from pathlib import Path

import click

from ci_prof.cli.options import json_option


@click.command()
@click.argument("run_folder", type=click.Path(path_type=Path))
@click.option(
    "--suite",
    default="default",
    show_default=True,
    metavar="NAME",
    help="The suite's name. Each suite has its own comment.",
)
@click.option("--comment/--no-comment", default=True, help="Whether to comment on the pull request.")
@click.option("--repository", metavar="OWNER/NAME", help="The repository.  [default: GITHUB_REPOSITORY]")
@click.option("--pull-request", type=click.IntRange(min=1), metavar="N", help="Its number.  [default: the event's]")
@click.option(
    "--check-exit-code",
    type=click.IntRange(min=0),
    metavar="N",
    help="How the check ended. If it left no result, publish that as a failure, so that an earlier pass is replaced.",
)
@json_option
def publish(
    run_folder: Path,
    suite: str,
    comment: bool,
    repository: str | None,
    pull_request: int | None,
    check_exit_code: int | None,
    as_json: bool,
) -> None:
    """Publish a run as a pull-request comment, a job summary and step outputs.

    The token comes from GITHUB_TOKEN. Exits with 0 once the report is published, whatever its verdict.
    """
    from ci_prof.github.publishing import publish_run, record_missing_result
    from ci_prof.records.run_folder import RunFolder

    folder = RunFolder(run_folder)
    if check_exit_code is not None:
        record_missing_result(folder, check_exit_code)
    published = publish_run(folder, suite=suite, with_comment=comment, repository=repository, pull_request=pull_request)
    click.echo(json.dumps(published.model_dump(), indent=1) if as_json else published.sentence)
