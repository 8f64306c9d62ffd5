"""Ends a command with a comparison: prints it, and exits with its code."""

import sys
from typing import NoReturn

from ci_prof.cli import console
from ci_prof.records.comparison import Comparison
from ci_prof.records.run_folder import RunFolder


def conclude(comparison: Comparison, folder: RunFolder, as_json: bool) -> NoReturn:
    if as_json:
        console.print_json({**comparison.model_dump(mode="json"), "run_folder": str(folder.path.absolute())})
    else:
        from ci_prof.report import profile_terminal, profiling, terminal

        console.end_progress()
        out = terminal.console()
        show = profile_terminal.show if profiling.applies(comparison) else terminal.show
        show(out, comparison)
        page = f" (open {folder.page_file.name} for the charts)" if folder.page_file.exists() else ""
        terminal.say(out, f"Run folder: {folder.path}{page}", "dim")
    sys.exit(comparison.exit_code)
