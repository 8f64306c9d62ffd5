"""What a user can do about ExecuTorch's errors, and about what makes a model slow."""

import re

from ci_prof.launching.side import Remedies
from ci_prof.runtimes.executorch.trace import UNNAMED
from ci_prof.runtimes.protocol import Advice
from ci_prof.traces.categories import role

_FOR_CLUE = {
    "relies on the constant_buffer path": "The file is too old for this runtime; export it again.",
    "external_data_map is null": "The model keeps its weights in .ptd files; name them.",
    "InvalidExternalData": "The model keeps its weights in .ptd files; name the right ones.",
    "NotFound": "If the model keeps its weights in .ptd files, name the right ones.",
}
_BY_ROLE = {
    "native_group_norm": "XNNPACK has no group norm. Try a batch norm, which folds into the layer before it.",
    "native_layer_norm": "XNNPACK has no layer norm, so each one ends a partition. Use fewer, or smaller ones.",
    "matrix": "XNNPACK takes a layer only with constant weights, in fp32, fp16 or a supported quantisation.",
    "expand": "Lowering adds copies to each batched matrix product. The rewrite `idle-copies` drops needless ones.",
    "index_put": "`index_put` writes single values. The rewrite `cache-writes` gives a KV cache whole rows.",
    "pow": "XNNPACK takes only squares. The rewrite `small-powers` turns a cube or a fourth power into products.",
    "mean": "XNNPACK takes few kinds of mean. For that of an RMS norm, use the rewrite `delegated-means`.",
    "view": "Where reshapes follow each other, the rewrite `merged-views` joins them in a form that XNNPACK takes.",
    "embedding": "XNNPACK has no lookups. A lookup only copies rows, so only fewer or narrower rows would help.",
}
# What the softmax of scaled_dot_product_attention becomes, so that a row that is wholly masked gives zeros.
_SAFE_SOFTMAX = ("where", "eq", "any", "logical_not", "full_like")
_FOR_SAFE_SOFTMAX = "If the masking operators come from attention, the rewrite `plain-softmax` removes them."
_NOT_DELEGATED = "Replace that operator with ones that XNNPACK takes, or move it to the model's start or end."
_FOR_UNNAMED = "These are views, arithmetic on sizes, or custom operators, which ExecuTorch's tracer does not name."


def _rewrite(name: str) -> str:
    return f"Add `{name}` to the model's `rewrites:`, or apply it in your own export with `ci_prof.rewrites`."


ADVICE = Advice(
    softmax_guard=f"{_rewrite('plain-softmax')} Only a row that is wholly masked then differs.",
    idle_copies=f"{_rewrite('idle-copies')} The outputs stay the same.",
    matrix_outside=f"{_rewrite('linear-layers')} Or write it as an `nn.Linear`, which may share its weights.",
    unquantised=(
        "XNNPACK's quantiser takes `nn.Linear` and convolutions, and with int4 only linear layers. For a product that "
        "is written with `@` or `addmm`, add `linear-layers` to the model's `rewrites:`. Ignore this if you left "
        "them out for accuracy."
    ),
    dequantised=(
        "XNNPACK did not take the layer with its quantisation. Use a scheme of `XNNPACKQuantizer`, such as "
        "`precision: int8-dynamic`, or leave that layer unquantised."
    ),
    never_delegated=(
        "Export it with `to_edge_transform_and_lower(program, partitioner=[XnnpackPartitioner()])`, or in the config "
        "with `backend: xnnpack`. If you did, check its types: XNNPACK takes fp32, fp16 and quantised layers."
    ),
    no_sources=(
        "Export with `generate_etrecord=True`, save `get_etrecord()` of the finished program, and name that file with "
        "`--etrecord`, or in the config with `etrecord:`. A model that ci_prof exports needs none."
    ),
)


def for_sme2(name: str) -> str:
    if "QB4W" not in name:
        return ""
    return (
        "Blockwise int4 has only Neon kernels. Per-channel int4 has SME2 ones: use `precision: int4-channel`, and "
        "check its accuracy."
    )


def for_operator(name: str) -> str:
    if name == UNNAMED:
        return _FOR_UNNAMED
    if name.partition(".")[0] in _SAFE_SOFTMAX:
        return f"{_NOT_DELEGATED} {_FOR_SAFE_SOFTMAX}"
    return _BY_ROLE.get(role(name), _NOT_DELEGATED)


def _for_log(log: str) -> str | None:
    if operators := list(dict.fromkeys(re.findall(r"Missing operator: \[\d+\] (\S+)", log))):
        remedy = "List its C++ source or its library under `executorch.link`."
        if any(name.startswith("llama::") for name in operators):
            remedy = (
                "The wheel has ExecuTorch's LLM operators only with libtorch; name sources in `executorch.checkout`."
            )
        return f"The runner lacks the operator {', '.join(operators)}. {remedy}"
    if backend := re.search(r"Backend (\S+) is not registered", log):
        return (
            f"The runner lacks the backend {backend[1]}. List its library under `executorch.link`, or add it to a "
            "source build under `executorch.delegates`."
        )
    return next((remedy for clue, remedy in _FOR_CLUE.items() if clue in log), None)


REMEDIES = Remedies(
    _for_log,
    for_android="give the target `platform: android-arm64`, or name a checkout in EXECUTORCH_DIR, and set ANDROID_NDK",
    log_prefix=r"^[A-Z] [\d:.]+ executorch:",
)
