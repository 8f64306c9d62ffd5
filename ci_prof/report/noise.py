"""What `doctor --noise` found."""

from dataclasses import dataclass

from rich.console import Console

from ci_prof.report.terminal import say


@dataclass(frozen=True)
class Noise:
    """`changes_pct` are the repeats' measured changes, whose true value is 0. The rest is of the worst repeat."""

    latency_ms: float
    measuring_s: float
    changes_pct: list[float]
    margin_pct: float
    resolvable_pct: float
    threshold_pct: float


def show(out: Console, noise: Noise) -> None:
    changes = ", ".join(f"{change:+.2f}%" for change in noise.changes_pct)
    say(out, f"A {noise.latency_ms:.3g} ms model against itself read {changes}, within ±{noise.margin_pct:.2f}%.")
    say(out, f"In {noise.measuring_s:.0f} s this machine can detect a change of {noise.resolvable_pct:.2f}%.")
    say(out, f"Use `gates: {{latency: {noise.threshold_pct:g}%}}`.", "bold")
    if noise.threshold_pct > 2 * noise.resolvable_pct:
        say(out, "A lower threshold would work here, but equivalent builds can differ by 1% on their own.")
