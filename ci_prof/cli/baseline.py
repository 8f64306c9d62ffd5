"""`baseline save` and `baseline show`."""

import sys
from pathlib import Path
from typing import Any

import click

from ci_prof.cli import console
from ci_prof.cli import options as flags

store_option = click.option("--baselines", "store", type=flags.PATH, metavar="DIR", help="[default: the config's]")


@click.group()
def baseline() -> None:
    """Store measurements to compare with later, or list them."""


@baseline.command()
@click.argument("run_folder", type=flags.PATH, required=False)
@flags.config_option
@flags.only_option
@flags.device_options
@flags.threads_option
@flags.isa_option
@flags.budget_option
@flags.exporting_options
@store_option
@flags.json_option
def save(run_folder: Path | None, store: Path | None, as_json: bool, **chosen: Any) -> None:
    """Store a baseline for each case, measured now or taken from RUN_FOLDER."""
    from ci_prof.commands import run_folders, saving
    from ci_prof.pipeline import check
    from ci_prof.pipeline.options import Options
    from ci_prof.records.run_folder import RunFolder
    from ci_prof.report import terminal

    options = Options(**chosen)
    store = store or saving.store_of(options.config)
    if run_folder:
        folder = RunFolder(run_folder)
    else:
        with run_folders.new_run_folder(None) as folder:
            check.check(options, folder)
    saved, unsaved = saving.save(folder, store, options.only, options.target)
    if as_json:
        not_saved = {case: failure.model_dump() for case, failure in unsaved.items()}
        console.print_json({"saved": {case: str(path) for case, path in saved.items()}, "not_saved": not_saved})
    else:
        console.end_progress()
        out = terminal.console()
        for case, path in saved.items():
            terminal.say(out, f"Saved {case} as {path}")
        for case, failure in unsaved.items():
            terminal.say(out, f"Did not save {case}: {failure.message}", "red")
            terminal.show_evidence(out, failure)
    # A target may lack some ISA levels or a GPU, which is no error while it stores the other cases.
    lacks = ("isa-unavailable", "no-accelerator")
    errors = [failure for failure in unsaved.values() if not (saved and failure.kind in lacks)]
    sys.exit(min((failure.exit_code for failure in errors), default=0))


@baseline.command()
@flags.config_option
@flags.only_option
@store_option
@flags.json_option
def show(config: Path | None, only: tuple[str, ...], store: Path | None, as_json: bool) -> None:
    """List each case's newest baseline."""
    from ci_prof.commands import saving
    from ci_prof.report import terminal
    from ci_prof.units import format_quantity

    store = store or saving.store_of(config)
    entries = saving.newest(store, only)
    out = terminal.console()
    if as_json:
        console.print_json({"baselines": [entry.model_dump(mode="json") for entry in entries]})
    elif entries:
        rows = (
            (
                entry.id,
                format_quantity(entry.latency_ms * 1e6, "ns") if entry.latency_ms else "-",
                format_quantity(entry.instructions, "count") if entry.instructions else "-",
                format_quantity(entry.size_bytes, "bytes"),
                str(entry.jobs),
                f"{entry.measured_at:%Y-%m-%d}",
                (entry.commit or "-")[:7],
                entry.environment.device,
            )
            for entry in entries
        )
        headings = ("Case", ">Latency", ">Instructions", ">Size", ">Jobs", "Measured", "Commit", "Device")
        terminal.table(out, headings, rows)
    else:
        terminal.say(out, f"There are no baselines in {store}. Store some with `ci_prof baseline save`.")
