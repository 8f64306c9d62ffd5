"""What `ci_prof calibrate` prints."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from rich.console import Console

from ci_prof.costs.fitting import Fit
from ci_prof.report import terminal
from ci_prof.units import format_change, format_quantity


def as_json(fit: Fit, left_out: Mapping[str, str]) -> dict[str, Any]:
    return {
        "profile": fit.profile.model_dump(mode="json"),
        "held_out": [each._asdict() | {"error_pct": 100 * each.error} for each in fit.held_out],
        "margin_pct": 100 * fit.margin,
        "unseen": fit.unseen,
        "left_out": left_out,
    }


def show(out: Console, fit: Fit, left_out: Mapping[str, str], path: Path) -> None:
    terminal.say(out, f"Wrote the profile {fit.profile.name} to {path}: {fit.profile.about}.", "bold")
    rows = (
        (
            each.model,
            format_quantity(each.measured_ns, "ns"),
            format_quantity(each.predicted_ns, "ns"),
            format_change(100 * each.error),
        )
        for each in fit.held_out
    )
    terminal.table(out, ("Model, held out", ">Measured", ">From the other models", ">Error"), rows)
    terminal.say(out, f"Its estimates have a margin of a factor of {1 + fit.margin:.2f} either way.")
    if fit.unseen:
        terminal.say(out, f"These models hardly use {', '.join(fit.unseen)}, so those keep the built-in range.")
    for case, reason in left_out.items():
        terminal.say(out, f"{case} was left out: {reason}.", "yellow")
    terminal.say(out, f"To use it, commit it and give your qemu target `profiles: {path}`.")
