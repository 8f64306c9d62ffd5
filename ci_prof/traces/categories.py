"""The one categoriser of operators. It matches whole words, so that Convert is no convolution and addmm no addition."""

import functools
import re

from ci_prof.records.results import Category

CATEGORIES: tuple[Category, ...] = ("Convolution", "GEMM", "Data Movement", "Elementwise", "Other")
MATRIX: tuple[Category, ...] = ("Convolution", "GEMM")

# Tried in order on the operator's name in snake case, without its overload, layout and types.
_RULES: tuple[tuple[Category, str], ...] = (
    ("Convolution", r"(de)?conv(olution)?(\dd)?"),
    (
        "GEMM",
        r"fully_connected|matrix_multiply|matmul|(?<!quantize_)linear|q?gemm|b?mm|b?addb?mm|(add)?mv|dot|einsum",
    ),
    (
        "Data Movement",
        r"transpose|permute|reshape|view|copy|clone|convert|(de)?quantize|pack|unpack|pad(v2)?|cat|concat(enat(e|ion))?\d?"
        r"|stack|split\d?|unbind|slice|select|narrow|index|gather|scatter|embedding|expand|repeat|(un)?squeeze|flip|roll"
        r"|depth_to_space|space_to_depth|pixel_(un)?shuffle|channel_shuffle|broadcast|reorder|cast|flatten|tile|(fuse|split|expand)_dims",
    ),
    # Reductions and their like, whose names contain the names of elementwise operators.
    ("Other", r"softmax|pool(ing)?(\dd)?|norm(alization)?|reduce|mean|sum|upsample|resize|attention"),
    (
        "Elementwise",
        r"(unary|binary)_elementwise|add|r?sub(tract)?|mul(tiply)?|div(ide)?|remainder|fmod|pow|r?sqrt|square|squared"
        r"|reciprocal|exp(m1)?|log(2|10|1p|it)?|erf|abs|neg(ate)?|sign|floor|ceil(ing)?|round(ing)?|trunc|clamp"
        r"|minimum|maximum|p?relu6?|[cgs]?elu|approxgelu|silu|glu|mish|softplus|(hard)?(sigmoid|tanh|swish)"
        r"|a?(sin|cos|tan)h?|sine|cosine|atan2|where|masked_fill|eq|ne|[gl][te]|logical|bitwise|isnan|isinf|logistic",
    ),
)
# ExecuTorch's names, and XNNPACK's for the same.
_SYNONYMS = {
    "mul": "multiply", "sub": "subtract", "div": "divide", "permute": "transpose", "approxgelu": "gelu",
    "relu": "clamp", "hardtanh": "clamp", "constant_pad_nd": "constant_pad", "avg_pool2d": "average_pooling",
    "max_pool2d_with_indices": "max_pooling", "upsample_bilinear2d": "resize_bilinear", "leaky_relu": "leakyrelu",
}  # fmt: skip
_PATTERNS = tuple((category, re.compile(rf"(?:^|_)(?:{words})(?:_|$)")) for category, words in _RULES)


@functools.lru_cache(maxsize=4096)
def categorise(operator: str) -> Category:
    # ONNX writes FusedConv and QLinearMatMul, whose words only their capitals part.
    parted = re.sub(r"(?<=[a-z])(?=[A-Z])", "_", operator.removeprefix("QLinear").replace("MatMul", "Matmul"))
    stems = _stem(operator), _stem(parted)
    return next((category for stem in stems for category, pattern in _PATTERNS if pattern.search(stem)), "Other")


@functools.lru_cache(maxsize=4096)
def role(operator: str) -> str:
    """What an operator does, whichever backend runs it. A linear layer may run as a convolution, or as addmm."""
    if categorise(operator) in MATRIX:
        return "matrix"
    stem = _stem(operator).strip("_").removesuffix("_copy")
    return _SYNONYMS.get(stem, stem)


def _stem(operator: str) -> str:
    return re.split(r"[.(]", operator, maxsplit=1)[0].strip().lower().replace(" ", "_")
