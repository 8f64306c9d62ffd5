"""What the nodes of an ONNX model tell: which inputs are ids, and what each layer gives."""

import math
from collections.abc import Sequence
from pathlib import Path

import onnx

from ci_prof.models.layers import Layer
from ci_prof.models.outputs import Output
from ci_prof.records.artifacts import WeightSizes
from ci_prof.records.sources import Source
from ci_prof.runtimes.onnxruntime import onnx_model, ort_format

# Their result has the values of their first input.
_PASSING = {"Cast", "Identity", "Reshape", "Squeeze", "Unsqueeze", "Flatten", "Transpose", "Slice", "Expand"}
# Fused operators, with the places of their ids and of the table.
_LOOKUPS = {"Gather": (1, 0), "GatherBlockQuantized": (1, 0), "EmbedLayerNormalization": (0, 2)}
_FOLLOWING_VALUES = {
    "If", "Loop", "Scan", "NonZero", "NonMaxSuppression", "TopK", "Unique", "Compress", "RoiAlign", "GridSample",
    "MaxRoiPool", "DeformConv", "BeamSearch", "GreedySearch", "Sampling", "WhisperBeamSearch", "MoE", "QMoE",
    "TreeEnsemble", "TreeEnsembleClassifier", "TreeEnsembleRegressor",
}  # fmt: skip
# With the places of the inputs that set the size of their result.
_SIZED_BY = {
    "Slice": (1, 2, 4), "Range": (0, 1, 2), "Tile": (1,), "Expand": (1,), "ConstantOfShape": (0,), "Pad": (1,),
    "Resize": (2, 3), "Split": (1,), "OneHot": (1,),
}  # fmt: skip
# With the place of the indices, which choose the memory that they touch.
_INDEXED_BY = dict.fromkeys(
    ("Gather", "GatherElements", "GatherND", "GatherBlockQuantized", "ScatterElements", "ScatterND"), 1
)
_FLOATS = (onnx.TensorProto.FLOAT, onnx.TensorProto.FLOAT16, onnx.TensorProto.BFLOAT16, onnx.TensorProto.DOUBLE)
# With the place of the weights, which ONNX Runtime lays out for its kernels as it loads.
_PACKING = {
    "MatMul": 1, "Gemm": 1, "MatMulInteger": 1, "MatMulNBits": 1, "DynamicQuantizeMatMul": 1, "MatMulIntegerToFloat": 1,
    "QLinearMatMul": 3, "QGemm": 3, "Attention": 1, "QAttention": 1, "Conv": 1, "QLinearConv": 3,
}  # fmt: skip


def weight_sizes(model: onnx.ModelProto) -> WeightSizes:
    """Of the main graph. A weight that is packed for one node and read by another counts for both."""
    sizes = {each.name: _size_bytes(each) for each in model.graph.initializer}
    origins = {name: name for name in sizes}
    packed, in_place = set[str](), set[str]()
    for node in model.graph.node:
        if (
            node.op_type in ("DequantizeLinear", "Transpose")
            and node.input
            and node.output
            and node.input[0] in origins
        ):
            origins[node.output[0]] = origins[node.input[0]]
            continue
        for place, name in enumerate(node.input):
            if name in origins:
                (packed if place == _PACKING.get(node.op_type) else in_place).add(origins[name])
    return WeightSizes(
        in_place_bytes=sum(map(sizes.__getitem__, in_place)), packed_bytes=sum(map(sizes.__getitem__, packed))
    )


def _size_bytes(tensor: onnx.TensorProto) -> int:
    if tensor.data_type not in onnx.helper.get_all_tensor_dtypes():
        return 0
    is_half_a_byte = tensor.data_type in (onnx.TensorProto.INT4, onnx.TensorProto.UINT4)
    element_bytes = 0.5 if is_half_a_byte else onnx.helper.tensor_dtype_to_np_dtype(tensor.data_type).itemsize
    return int(abs(math.prod(tensor.dims)) * element_bytes)


def id_limits(model: onnx.ModelProto) -> dict[str, int]:
    origins = {value.name: value.name for value in onnx_model.fed(model)}
    shapes = {tensor.name: tensor.dims for tensor in model.graph.initializer}
    limits: dict[str, int] = {}
    for node in (node for node in model.graph.node if node.output):
        first, attributes = next(iter(node.input), ""), {each.name: each for each in node.attribute}
        if node.op_type == "Constant" and "value" in attributes:
            shapes[node.output[0]] = attributes["value"].t.dims
        elif node.op_type in ("DequantizeLinear", "Cast", "Identity") and first in shapes:
            shapes[node.output[0]] = shapes[first]
        elif node.op_type in _PASSING and first in origins:
            origins[node.output[0]] = origins[first]
        elif node.op_type in _LOOKUPS and len(node.input) > max(_LOOKUPS[node.op_type]):
            ids, table = (node.input[place] for place in _LOOKUPS[node.op_type])
            axis, shape = attributes["axis"].i if "axis" in attributes else 0, shapes.get(table, ())
            if ids in origins and -len(shape) <= axis < len(shape) and shape[axis] > 0:
                limits[origins[ids]] = min(shape[axis], limits.get(origins[ids], shape[axis]))
    return limits


def follows_values(source: Path) -> bool:
    """By an operator that is known to, a size that is computed from an input, or indices that come of arithmetic."""
    model = onnx_model.load(source, source.name)
    nodes = [*model.graph.node, *(node for function in model.functions for node in function.node)]
    if any(node.op_type in _FOLLOWING_VALUES for node in nodes):
        return True
    varying = {value.name for value in onnx_model.fed(model)}
    from_floats = {each.name for each in model.graph.input if each.type.tensor_type.elem_type in _FLOATS}
    from_floats |= {each.name for each in model.graph.initializer if each.data_type in _FLOATS}
    for node in model.graph.node:
        for place, name in enumerate(node.input):
            is_index = place == _INDEXED_BY.get(node.op_type) and name in from_floats
            if name in varying and (is_index or place in _SIZED_BY.get(node.op_type, ())):
                return True
        for known in (varying, from_floats):
            if node.op_type not in ("Shape", "Size") and known.intersection(node.input):
                known.update(filter(None, node.output))
    return False


def write_watched(source: Path, destination: Path) -> bool:
    """An .ort file cannot be rewritten."""
    if ort_format.is_ort(source):
        return False
    model = onnx_model.load(source, source.name)
    known = {value.name for value in model.graph.output}
    results = (node.output[0] for node in _computing(model))
    model.graph.output.extend(onnx.ValueInfoProto(name=name) for name in results if name not in known)
    destination.write_bytes(model.SerializeToString())
    return True


def layers(source: Path, outputs: Sequence[Output]) -> list[Layer]:
    """An exporter may give a result's number to another layer next time, so the operator must match too."""
    if ort_format.is_ort(source):
        return []
    given, found = {each.name: each for each in outputs}, []
    for node in _computing(onnx_model.load(source, source.name)):
        if output := given.get(node.output[0]):
            where = Source(module=node.name or node.output[0])
            found.append(Layer((node.op_type, node.output[0]), node.op_type, where, output))
    return found


def _computing(model: onnx.ModelProto) -> list[onnx.NodeProto]:
    """The nodes that depend on an input. Quantised integers mean nothing without their scale, so they are left out."""
    varying, found = {value.name for value in onnx_model.fed(model)}, []
    for node in model.graph.node:
        if node.output and node.output[0] and varying.intersection(node.input):
            varying.update(node.output)
            found += [] if node.op_type.startswith(("Q", "DynamicQuantize")) or "Integer" in node.op_type else [node]
    return found
