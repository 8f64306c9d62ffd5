"""False alarms and detection on ONNX Runtime, as benchmarks.verdicts measures them on ExecuTorch."""

import argparse
import contextlib
import statistics
import tempfile
from pathlib import Path
from typing import Any

from benchmarks.load import bursty_load
from benchmarks.verdicts.trials import BUDGET_S, Bench, Experiment
from tests.support import onnx_models


def row(title: str, trials: list[dict[str, Any]]) -> str:
    verdicts, changes = ([trial[key] for trial in trials] for key in ("verdict", "change_pct"))
    counts = " | ".join(f"{verdicts.count(verdict)}/{len(trials)}" for verdict in ("regressed", "unchanged"))
    return f"| {title} | {counts} | {statistics.mean(changes):+.2f}% ± {statistics.stdev(changes):.2f} |"


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.onnx", description=__doc__)
    parser.add_argument("--size", type=int, default=100, help="self-comparisons for each condition")
    size = parser.parse_args().size
    with tempfile.TemporaryDirectory() as name:
        paths = {str(layers): Path(name, f"{layers}.onnx") for layers in (50, 51)}
        for layers, path in paths.items():
            onnx_models.save(path, int(layers), rows=128, width=96)
        bench = Bench(paths, Path(name))
        print("| Comparison | Regressed | Unchanged | Change, mean ± s.d. |\n|:--|--:|--:|--:|")
        for condition in ("quiet", "loaded"):
            with bursty_load() if condition == "loaded" else contextlib.nullcontext():
                for each in (
                    Experiment("Itself", "50", "50", 0, 1, 1, BUDGET_S),
                    Experiment("51 layers against 50", "50", "51", 2, 1, 0.1),
                ):
                    print(
                        row(
                            f"{each.title}, {condition}",
                            [bench.compare(each) for _ in range(max(2, round(size * each.part)))],
                        ),
                        flush=True,
                    )


if __name__ == "__main__":
    main()
