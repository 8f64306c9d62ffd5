"""False alarms and detection on a stack of convolutions in any runtime's format."""

import argparse
import contextlib
import dataclasses
import statistics
import sys
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from benchmarks.load import bursty_load
from benchmarks.verdicts.trials import CHECK_BUDGET_S, EXPERIMENTS, Bench, Experiment


def row(title: str, trials: list[dict[str, Any]]) -> str:
    verdicts, changes = ([trial[key] for trial in trials] for key in ("verdict", "change_pct"))
    counts = " | ".join(f"{verdicts.count(verdict)}/{len(trials)}" for verdict in ("regressed", "unchanged"))
    return f"| {title} | {counts} | {statistics.mean(changes):+.2f}% ± {statistics.stdev(changes):.2f} |"


def trials_of(bench: Bench, experiment: Experiment, size: int) -> Iterator[dict[str, Any]]:
    """Each is told as it ends, so that a run which is stopped still leaves its figures."""
    for _ in range(max(2, round(size * (0.1 if experiment.effect_pct else 1)))):
        trial = bench.compare(experiment)
        print(f"{experiment.title}: {trial['verdict']}, {trial['change_pct']:+.3f}%", file=sys.stderr)
        yield trial


def main(save_stack: Callable[[Path, int], None], ending: str, about: str) -> None:
    """`save_stack` writes a model of that many layers."""
    parser = argparse.ArgumentParser(description=about)
    parser.add_argument("--size", type=int, default=100, help="self-comparisons for each condition")
    parser.add_argument("--budget", type=float, default=CHECK_BUDGET_S, help="seconds for each self-comparison")
    parser.add_argument("--no-load", action="store_true", help="leave out the condition with added load")
    given = parser.parse_args()
    experiments = (dataclasses.replace(EXPERIMENTS["self"], budget_s=given.budget), EXPERIMENTS["2%"])
    with tempfile.TemporaryDirectory() as name:
        paths = {f"stack{layers}": Path(name, f"{layers}.{ending}") for layers in (50, 51)}
        for layers, path in zip((50, 51), paths.values(), strict=True):
            save_stack(path, layers)
        bench = Bench(paths, Path(name))
        print("| Comparison | Regressed | Unchanged | Change, mean ± s.d. |\n|:--|--:|--:|--:|")
        for condition in ("quiet",) if given.no_load else ("quiet", "loaded"):
            with bursty_load() if condition == "loaded" else contextlib.nullcontext():
                for each in experiments:
                    print(row(f"{each.title}, {condition}", list(trials_of(bench, each, given.size))), flush=True)
