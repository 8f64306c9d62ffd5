"""A finished bisection, on a terminal."""

from collections.abc import Mapping

from rich.console import Console

from ci_prof.records.bisection import Bisection
from ci_prof.report import terminal


def show(out: Console, found: Bisection, subjects: Mapping[str, str]) -> None:
    rows = ((commit[:7], subjects[commit][:50], each.outcome, each.detail) for commit, each in found.trials.items())
    terminal.table(out, ("Commit", "Subject", "Result", f"Against {found.good[:7]}"), rows)
    if found.commit is None or found.confirmation is None:
        terminal.say(out, "Skipped commits hide the first bad one. It is one of these:", "bold yellow")
        for commit in found.suspects:
            terminal.say(out, f"  {commit} {subjects[commit]}")
        return
    terminal.say(out, f"The first bad commit is {found.commit} {subjects[found.commit]}", "bold")
    if found.confirmation.verdict != "regressed":
        terminal.say(
            out, "That commit alone fails no gate, so the cost may have built up over several commits.", "yellow"
        )
    terminal.show_case(out, found.confirmation, f"{found.confirmation.id}, against its parent: ")
