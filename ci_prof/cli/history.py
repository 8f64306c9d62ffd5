"""`history` and `bisect`: when a case changed, and which commit did it."""

import sys
from pathlib import Path
from typing import Any

import click

from ci_prof.cli import console
from ci_prof.cli import options as flags
from ci_prof.errors import ExitCode


@click.command()
@flags.config_option
@flags.only_option
@click.option("--html", type=flags.PATH, metavar="DIR", help="Also write a static dashboard into this folder.")
@flags.json_option
def history(config: Path | None, only: tuple[str, ...], html: Path | None, as_json: bool) -> None:
    """Show how each case has changed over time.

    Reads the committed baselines, and the data branch as it was last fetched.
    """
    from ci_prof.commands import history as stage
    from ci_prof.github import event
    from ci_prof.pipeline import projects
    from ci_prof.report import dashboard, terminal, trends

    head = projects.open_head(config)
    series = stage.select(stage.series(head), only)
    if html:
        found = dashboard.write(series, html, event.repository_url())
    else:
        found = [trends.Trend.of(case_id, samples) for case_id, samples in series.items()]
    if as_json:
        index = html and str((html / "index.html").absolute())
        console.print_json({"cases": list(map(trends.as_json, found)), "dashboard": index})
        return
    out = terminal.console()
    if found:
        trends.show(out, found)
    else:
        remedy = f"Run `git fetch origin {head.config.data_branch}` for the workflows', or `ci_prof baseline save`."
        terminal.say(out, f"There are no stored runs. {remedy}")
    if html:
        terminal.say(out, f"Dashboard: {html / 'index.html'}", "dim")


@click.command()
@click.argument("good")
@click.argument("bad")
@flags.config_option
@flags.suite_option
@flags.only_option
@flags.device_options
@flags.threads_option
@flags.isa_option
@flags.threshold_option
@flags.budget_option
@flags.timeout_option
@flags.emulating_options
@flags.exporting_options
@click.option("--restart", is_flag=True, help="Forget what an earlier run of this command measured.")
@flags.json_option
def bisect(good: str, bad: str, restart: bool, as_json: bool, **chosen: Any) -> None:
    """Find the commit between GOOD and BAD that made a case worse.

    Uses paired runs, or instruction counts on a qemu target. Your checkout is left alone, a commit that does not build
    is skipped, and the same command goes on after an interrupt.
    """
    from ci_prof.checkouts import git
    from ci_prof.commands import bisecting
    from ci_prof.pipeline import projects
    from ci_prof.pipeline.options import Options
    from ci_prof.report import bisection, terminal

    options = Options(**chosen)
    head = projects.open_head(options.config)
    found = bisecting.bisect(head, good, bad, options, restart=restart)
    if as_json:
        console.print_json({"commit": found.commit, **found.model_dump(mode="json")})
    else:
        console.end_progress()
        subjects = {each: git.ask(head.checkout.root, "log", "-1", "--format=%s", each) for each in found.trials}
        bisection.show(terminal.console(), found, subjects)
    sys.exit(ExitCode.PASSED if found.commit else ExitCode.NOT_MEASURED)
