"""The one categoriser of operators. It matches whole words, so that Convert is no convolution and addmm no addition."""

import re

from ci_prof.records.results import Category

CATEGORIES: tuple[Category, ...] = ("Convolution", "GEMM", "Data Movement", "Elementwise", "Other")

# Tried in order on the operator's name in snake case, without its overload, layout and types.
_RULES: tuple[tuple[Category, str], ...] = (
    ("Convolution", r"(de)?conv(olution)?(\dd)?"),
    ("GEMM", r"fully_connected|matrix_multiply|matmul|linear|gemm|b?mm|(b?add)b?mm|mv|addmv|dot|einsum"),
    (
        "Data Movement",
        r"transpose|permute|reshape|view|copy|clone|convert|(de)?quantize|pack|unpack|pad|cat|concat(enate)?\d?|stack"
        r"|split\d?|unbind|slice|select|narrow|index|gather|scatter|embedding|expand|repeat|(un)?squeeze|flip|roll"
        r"|depth_to_space|space_to_depth|pixel_(un)?shuffle|channel_shuffle|broadcast|(fuse|split|expand)_dims",
    ),
    # Reductions and their like, whose names contain the names of elementwise operators.
    ("Other", r"softmax|pool(ing)?(\dd)?|norm|reduce|mean|sum|upsample|resize|attention"),
    (
        "Elementwise",
        r"(unary|binary)_elementwise|add|r?sub(tract)?|mul(tiply)?|div(ide)?|remainder|fmod|pow|r?sqrt|square|squared"
        r"|reciprocal|exp(m1)?|log(2|10|1p|it)?|erf|abs|neg(ate)?|sign|floor|ceil(ing)?|round(ing)?|trunc|clamp"
        r"|minimum|maximum|p?relu6?|[cgs]?elu|approxgelu|silu|glu|mish|softplus|(hard)?(sigmoid|tanh|swish)"
        r"|a?(sin|cos|tan)h?|sine|cosine|atan2|where|masked_fill|eq|ne|[gl][te]|logical|bitwise|isnan|isinf",
    ),
)
_PATTERNS = tuple((category, re.compile(rf"(?:^|_)(?:{words})(?:_|$)")) for category, words in _RULES)


def categorise(operator: str) -> Category:
    stem = re.split(r"[.(]", operator, maxsplit=1)[0].strip().lower().replace(" ", "_")
    return next((category for category, pattern in _PATTERNS if pattern.search(stem)), "Other")
