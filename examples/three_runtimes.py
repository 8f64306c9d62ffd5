"""`python -m examples.three_runtimes FOLDER`: one model under ExecuTorch, ONNX Runtime and LiteRT, for reports/.

Each file is written from the same weights, and must give PyTorch's outputs for the same input.
FOLDER/run/comparison.json is reports/three-runtimes.json, of which `make generated` makes the pages.
"""

import argparse
import sys
from pathlib import Path

import numpy as np
import onnx
import torch
from executorch.backends.xnnpack.partition.xnnpack_partitioner import XnnpackPartitioner
from executorch.exir import to_edge_transform_and_lower
from onnx import TensorProto, helper, numpy_helper
from torch import nn

from examples import demo
from tests.support import tflite_models

ROWS, WIDTH, BLOCKS = 128, 256, 4
CONFIG = """\
models:
  executorch: {pte: model.pte, inputs: x.npy, outputs: y.npy}
  onnxruntime: {onnx: model.onnx, inputs: x.npy, outputs: y.npy}
  litert: {tflite: model.tflite, inputs: x.npy, outputs: y.npy}
pairs:
  - {base: {model: executorch}, head: {model: onnxruntime}}
  - {base: {model: executorch}, head: {model: litert}}
  - {base: {model: onnxruntime}, head: {model: litert}}
"""


class FeedForward(nn.Module):
    """The half of a transformer's block that holds most of its weights."""

    def __init__(self) -> None:
        super().__init__()
        self.up, self.down = nn.Linear(WIDTH, 4 * WIDTH, bias=False), nn.Linear(4 * WIDTH, WIDTH, bias=False)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        result: torch.Tensor = x + self.down(nn.functional.gelu(self.up(x)))
        return result


def save_onnx(blocks: list[FeedForward], path: Path) -> None:
    nodes, weights, between = [], [], ["x", *(f"x{at}" for at in range(1, BLOCKS)), "y"]
    for at, block in enumerate(blocks):
        for name, layer in (("up", block.up), ("down", block.down)):
            weights.append(numpy_helper.from_array(layer.weight.numpy().T, f"{name}{at}"))
        nodes += [
            helper.make_node("MatMul", [between[at], f"up{at}"], [f"wide{at}"], f"{at}.up"),
            helper.make_node("Gelu", [f"wide{at}"], [f"active{at}"], f"{at}.gelu"),
            helper.make_node("MatMul", [f"active{at}", f"down{at}"], [f"narrow{at}"], f"{at}.down"),
            helper.make_node("Add", [between[at], f"narrow{at}"], [between[at + 1]], f"{at}.add"),
        ]
    first, last = (helper.make_tensor_value_info(name, TensorProto.FLOAT, [ROWS, WIDTH]) for name in "xy")
    graph = helper.make_graph(nodes, "blocks", [first], [last], weights)
    onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 20)], ir_version=9), path)


def save_tflite(blocks: list[FeedForward], path: Path) -> None:
    model = tflite_models.Model()
    graph = model.graph()
    first = x = graph.input("x", [ROWS, WIDTH])
    for at, block in enumerate(blocks):
        wide = graph.linear(f"{at}.up", x, block.up.weight.numpy())
        active = graph.apply("GELU", [wide], graph.tensor(f"{at}.gelu", graph.shape(wide)), "GeluOptions")
        narrow = graph.linear(f"{at}.down", active, block.down.weight.numpy())
        x = graph.apply("ADD", [x, narrow], graph.tensor(f"{at}.add", graph.shape(x)), "AddOptions")
    graph.sign("serving_default", {"x": first}, {"y": x})
    model.save(path)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="a new folder, for the models and the run folder")
    folder = parser.parse_args().folder.resolve()
    if folder.exists():
        sys.exit(f"{folder} exists. Name a new folder.")
    folder.mkdir(parents=True)
    torch.manual_seed(0)
    blocks, x = [FeedForward() for _ in range(BLOCKS)], torch.randn(ROWS, WIDTH)
    module = nn.Sequential(*blocks).eval().requires_grad_(False)
    np.save(folder / "x.npy", x.numpy())
    np.save(folder / "y.npy", module(x).numpy())
    lowered = to_edge_transform_and_lower(torch.export.export(module, (x,)), partitioner=[XnnpackPartitioner()])
    lowered.to_executorch().save(str(folder / "model.pte"))
    save_onnx(blocks, folder / "model.onnx")
    save_tflite(blocks, folder / "model.tflite")
    (folder / "ci_prof.yaml").write_text(CONFIG)
    sys.exit(demo.run_in(folder, "run", "--output", "run"))


if __name__ == "__main__":
    main()
