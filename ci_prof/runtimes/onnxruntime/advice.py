"""What a user can do about each finding in an ONNX model."""

from ci_prof.runtimes.protocol import Advice

ADVICE = Advice(
    softmax_guard=(
        'Export attention as a plain softmax, as `attn_implementation="eager"` does in transformers. Only a row that '
        "is wholly masked then differs."
    ),
    idle_copies=(
        "Fix the sizes of the inputs with `python -m onnxruntime.tools.make_dynamic_shape_fixed`, so that ONNX Runtime "
        "can see that and drop them. Or remove those calls from the model."
    ),
    conversions=(
        "On x86, convolutions, pooling and simple activations share a blocked layout, and other operators end it. "
        "Move those to the model's start or end, or replace them."
    ),
    unquantised=(
        "Quantise it again with their type in `op_types_to_quantize`, and without them in `nodes_to_exclude`. Ignore "
        "this if you left them out for accuracy."
    ),
    dequantised=(
        "ONNX Runtime did not fuse it with its layer, which then computes in floats. Quantise the activations too, "
        "with `quantize_dynamic` or `quantize_static` of `onnxruntime.quantization`."
    ),
    no_sources="Its nodes have no names. Export it with torch.onnx.export, which names each after its module.",
)
_SHARED_INPUT = (
    "Dynamic quantisation reaches SME2 only as `DynamicQuantizeMatMul`, which needs a `DynamicQuantizeLinear` of its "
    "own. Layers that share an input, such as query, key and value, do not get one. Merge them into one layer, or "
    "leave them in fp32 with `nodes_to_exclude`."
)
_OTHER_FORM = "`MatMul` has one in fp32, and so has `DynamicQuantizeMatMul`. Compare with those on your device."


def for_sme2(operator: str) -> str:
    if operator == "MatMulIntegerToFloat":
        return _SHARED_INPUT
    return _OTHER_FORM if operator in ("MatMulInteger", "QLinearMatMul", "QGemm", "MatMulNBits") else ""
