"""Small ONNX models, made without torch."""

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper


def save(path, layers=1, rows=64, width=256, extra=None, seed=0, **saving):
    """Equal MatMuls, and then perhaps one `extra` operator, four times. `rows` may be a free dimension's name."""
    random = np.random.default_rng(seed)
    weights = [(random.standard_normal((width, width)) / width**0.5).astype(np.float32) for _ in range(layers)]
    nodes = [helper.make_node("MatMul", [f"x{i}", f"w{i}"], [f"x{i + 1}"], f"layer{i}") for i in range(layers)]
    nodes += [
        helper.make_node(extra, [f"x{i}"], [f"x{i + 1}"], f"extra{i}") for i in range(layers, layers + 4) if extra
    ]
    ends = [[helper.make_tensor_value_info(f"x{i}", TensorProto.FLOAT, [rows, width])] for i in (0, len(nodes))]
    graph = helper.make_graph(
        nodes, "test", *ends, [numpy_helper.from_array(w, f"w{i}") for i, w in enumerate(weights)]
    )
    path.parent.mkdir(parents=True, exist_ok=True)
    onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=9), path, **saving)
    return weights


def save_tensor(path, array):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(numpy_helper.from_array(array).SerializeToString())
