"""What a user can do about LiteRT's errors, and about what makes a .tflite model slow."""

import re

from ci_prof.launching.side import Remedies
from ci_prof.runtimes.protocol import Advice
from ci_prof.traces.categories import role

_DYNAMIC_OUTPUT = (
    "The size of one of its outputs depends on values, and LiteRT's compiled models need it before they run. Pad that "
    "output to a fixed size."
)
_FOR_CLUE = {
    "Select TensorFlow op": (
        "It uses operators of TensorFlow itself, which LiteRT's library lacks. Convert it without `SELECT_TF_OPS`."
    ),
    "Didn't find op for builtin opcode": "It has an operator that is newer than this LiteRT. Name a later release.",
    "found no library of a GPU accelerator": "Name the one that was built with this LiteRT under `litert.accelerator`.",
    "Failed to initialize WebGPU": (
        "LiteRT's accelerator finds no device. A GPU needs its Vulkan driver. Without one, a software GPU such as "
        "Mesa's lavapipe shows placement and outputs. For a phone, name LiteRT's .aar files under `litert`."
    ),
    "Profile is not implemented": (
        "This release's GPU accelerator cannot be profiled, and only a profile tells what it took. Name LiteRT 2.4.1 "
        "or later."
    ),
    "allocation_type == kTfLiteArenaRw": _DYNAMIC_OUTPUT,
    "Custom allocation is too small": _DYNAMIC_OUTPUT,
}
_MATRIX = "XNNPACK takes a layer in fp32, fp16 or 8 bits, and a convolution only with constant weights."
_LOOKUP = "XNNPACK has no lookups. A lookup only copies rows, so only fewer or narrower rows would help."
_BY_ROLE = {"matrix": _MATRIX, "gather": _LOOKUP, "embedding_lookup": _LOOKUP}
_NOT_DELEGATED = "Replace that operator with ones that XNNPACK takes, or move it to the model's start or end."

ADVICE = Advice(
    matrix_outside=_MATRIX,
    unquantised=(
        "Quantise it again with a recipe that covers these operators, as `ai-edge-quantizer` takes one. Ignore this "
        "if you left them out for accuracy."
    ),
    never_delegated=_MATRIX,
    no_sources="They come from its tensors' names, so they need the run folder and a model that keeps those names.",
)


def for_sme2(operator: str) -> str:
    if "QB4W" not in operator:
        return ""
    return (
        "Blockwise int4 has only Neon kernels. Quantise the weights for each channel instead, and check its accuracy."
    )


def for_operator(operator: str) -> str:
    return _BY_ROLE.get(role(operator), _NOT_DELEGATED)


def _for_log(log: str) -> str | None:
    if unknown := re.search(r"^unknown ABI: (.*)", log, re.MULTILINE):
        return (
            f"ci_prof does not know its library's ABI: {unknown[1]}. It knows LiteRT 2.2 and 2.3, and the ABI 1 of "
            "later releases. Name one of those under `litert`, or upgrade ci_prof."
        )
    if custom := re.search(r"unresolved custom op: (.*)\.$", log, re.MULTILINE):
        return (
            f"The model has the custom operator {custom[1]}, which this LiteRT lacks. Name a library that has it under "
            "`litert.library`."
        )
    return next((remedy for clue, remedy in _FOR_CLUE.items() if clue in log), None)


REMEDIES = Remedies(
    _for_log,
    for_android="name LiteRT's .aar or an Android library under `litert.library`, and set ANDROID_NDK",
    log_prefix=r"^(INFO:|I\d{4}|WARNING: Logging before) .*|^ERROR: (\[[\w.:]+\] )?",
)
