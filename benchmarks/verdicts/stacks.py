"""False alarms and detection on a stack of convolutions in any runtime's format."""

import argparse
import contextlib
import statistics
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

from benchmarks.load import bursty_load
from benchmarks.verdicts.trials import EXPERIMENTS, Bench


def row(title: str, trials: list[dict[str, Any]]) -> str:
    verdicts, changes = ([trial[key] for trial in trials] for key in ("verdict", "change_pct"))
    counts = " | ".join(f"{verdicts.count(verdict)}/{len(trials)}" for verdict in ("regressed", "unchanged"))
    return f"| {title} | {counts} | {statistics.mean(changes):+.2f}% ± {statistics.stdev(changes):.2f} |"


def main(save_stack: Callable[[Path, int], None], ending: str, about: str) -> None:
    """`save_stack` writes a model of that many layers."""
    parser = argparse.ArgumentParser(description=about)
    parser.add_argument("--size", type=int, default=100, help="self-comparisons for each condition")
    size = parser.parse_args().size
    with tempfile.TemporaryDirectory() as name:
        paths = {f"stack{layers}": Path(name, f"{layers}.{ending}") for layers in (50, 51)}
        for layers, path in zip((50, 51), paths.values(), strict=True):
            save_stack(path, layers)
        bench = Bench(paths, Path(name))
        print("| Comparison | Regressed | Unchanged | Change, mean ± s.d. |\n|:--|--:|--:|--:|")
        for condition in ("quiet", "loaded"):
            with bursty_load() if condition == "loaded" else contextlib.nullcontext():
                for each in (EXPERIMENTS["self"], EXPERIMENTS["2%"]):
                    print(
                        row(
                            f"{each.title}, {condition}",
                            [bench.compare(each) for _ in range(max(2, round(size * (0.1 if each.effect_pct else 1))))],
                        ),
                        flush=True,
                    )
