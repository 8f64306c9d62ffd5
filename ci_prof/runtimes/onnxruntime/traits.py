"""The traits of the nodes that ran, from what ONNX Runtime's profile says of their inputs and outputs."""

from collections.abc import Mapping, Sequence
from typing import Any

from ci_prof.records.results import Site, Trait

# With a result of the same type and shape, these give their input back. Slice can also reverse it, so it is not here.
_COPIES = {"Expand", "Tile", "Cast", "CastLike"}
_FLOAT_PRODUCTS = {"MatMul", "FusedMatMul", "Gemm", "FusedGemm"}
_ALWAYS_WEIGHTED = {"Conv", "FusedConv", "NhwcFusedConv", "ConvTranspose", "Attention"}
QUANTISED = {
    "DynamicQuantizeMatMul", "MatMulIntegerToFloat", "MatMulInteger", "QLinearMatMul", "QGemm", "MatMulNBits",
    "QLinearConv", "ConvInteger", "QAttention",
}  # fmt: skip
_GUARD = ("Softmax", "IsNaN", "Where")


def of_node(about: Mapping[str, Any]) -> Trait | None:
    """`about` is the `args` of its event. Weights that were packed at load are missing from its inputs."""
    name, inputs = about["op_name"], about.get("input_type_shape", ())
    if name in _COPIES:
        return "idle-copy" if inputs and inputs[:1] == about.get("output_type_shape") else None
    if name in QUANTISED:
        return "quantised-weights"
    if name == "DequantizeLinear":
        is_matrix = any(len(shape) > 1 for each in inputs[:1] for shape in each.values())
        return "dequantising" if is_matrix and about.get("activation_size") == "0" else None
    has_constants = len(inputs) == 1 or about.get("parameter_size", "0") != "0"
    return "float-weights" if name in _ALWAYS_WEIGHTED or (name in _FLOAT_PRODUCTS and has_constants) else None


def of(sites: Sequence[Site]) -> dict[int, Trait]:
    """Those that only the order of the nodes shows, by the index of the site."""
    names = [site.name for site in sites]
    found: dict[int, Trait] = {}
    for start in range(len(names)):
        if tuple(names[start : start + len(_GUARD)]) == _GUARD:
            found |= dict.fromkeys((start + 1, start + 2), "softmax-guard")
    # On x86 it convolves in a blocked layout. Entering that once and leaving it once are needed anyway.
    leaving = [index for index, name in enumerate(names) if name == "ReorderOutput"]
    entering = [index for index, name in enumerate(names) if name == "ReorderInput" and leaving and index > leaving[0]]
    between = [*entering, *(index for index in leaving if entering and index < entering[-1])]
    return found | dict.fromkeys(between, "conversion")
