"""False alarms and detection on ONNX Runtime, as benchmarks.verdicts measures them on ExecuTorch."""

from pathlib import Path

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from benchmarks.verdicts import stacks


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


if __name__ == "__main__":
    stacks.main(save_stack, "onnx", __doc__)
