"""False alarms and detection on ONNX Runtime, as benchmarks.verdicts measures them on ExecuTorch."""

import argparse
import contextlib
import statistics
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from benchmarks.load import bursty_load
from benchmarks.verdicts.trials import EXPERIMENTS, Bench


def save_stack(path: Path, layers: int) -> None:
    """The bundled conv_stack."""
    random, nodes, weights = np.random.default_rng(0), [], []
    for at in range(layers):
        weights.append(numpy_helper.from_array(random.standard_normal((16, 16, 3, 3), np.float32) / 72**0.5, f"w{at}"))
        nodes.append(helper.make_node("Conv", [f"x{at}", f"w{at}"], [f"y{at}"], pads=[1] * 4))
        nodes.append(helper.make_node("Relu", [f"y{at}"], [f"x{at + 1}"]))
    first, last = (helper.make_tensor_value_info(f"x{at}", TensorProto.FLOAT, [1, 16, 32, 32]) for at in (0, layers))
    graph = helper.make_graph(nodes, "stack", [first], [last], weights)
    onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=9), path)


def row(title: str, trials: list[dict[str, Any]]) -> str:
    verdicts, changes = ([trial[key] for trial in trials] for key in ("verdict", "change_pct"))
    counts = " | ".join(f"{verdicts.count(verdict)}/{len(trials)}" for verdict in ("regressed", "unchanged"))
    return f"| {title} | {counts} | {statistics.mean(changes):+.2f}% ± {statistics.stdev(changes):.2f} |"


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.onnx", description=__doc__)
    parser.add_argument("--size", type=int, default=100, help="self-comparisons for each condition")
    size = parser.parse_args().size
    with tempfile.TemporaryDirectory() as name:
        paths = {f"stack{layers}": Path(name, f"{layers}.onnx") for layers in (50, 51)}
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


if __name__ == "__main__":
    main()
