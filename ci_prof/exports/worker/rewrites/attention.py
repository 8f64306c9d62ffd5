"""Attention in operators that XNNPACK takes."""

import torch
from torch.fx import Node

from .editing import Editor, arguments, aten, dtype, is_call, is_static, shape


def plain_softmax(editor: Editor, node: Node) -> Node | None:
    """torch lowers attention with a guard against wholly masked rows, which makes five passes over the scores."""
    if not is_call(node, aten.scaled_dot_product_attention.default):
        return None
    given = arguments(node)
    query, key, value = given["query"], given["key"], given["value"]
    if given["dropout_p"] or not is_static(shape(query)[-1:]):
        return None
    if given["enable_gqa"]:
        if not all(is_static(shape(each)[-3:-2]) for each in (query, key, value)):
            return None
        key, value = (_with_heads(editor, each, shape(query)[-3]) for each in (key, value))
    scale = shape(query)[-1] ** -0.5 if given["scale"] is None else given["scale"]
    scaled = query if scale == 1 else editor.call(aten.mul.Tensor, query, scale)
    scores = editor.call(aten.matmul.default, scaled, editor.call(aten.transpose.int, key, -2, -1))
    mask = _causal_mask(editor, query, key) if given["is_causal"] else given["attn_mask"]
    if mask is not None:
        scores = editor.call(aten.add.Tensor, scores, _to_add(editor, mask, dtype(query)))
    return editor.call(aten.matmul.default, editor.call(aten.softmax.int, scores, -1), value)


def _with_heads(editor: Editor, tensor: Node, heads: int) -> Node:
    repeats = heads // shape(tensor)[-3]
    return tensor if repeats == 1 else editor.call(aten.repeat_interleave.self_int, tensor, repeats, -3)


def _causal_mask(editor: Editor, query: Node, key: Node) -> Node:
    rows, columns = (editor.call(aten.arange.default, editor.size(each, -2)) for each in (query, key))
    return editor.call(aten.le.Tensor, columns, editor.call(aten.unsqueeze.default, rows, -1))


def _to_add(editor: Editor, mask: Node, kind: torch.dtype) -> Node:
    """Never minus infinity, with which a wholly masked row would be NaN. Half the range leaves room for a score."""
    hidden = torch.finfo(kind).min / 2
    if dtype(mask) != torch.bool:
        cast = mask if dtype(mask) == kind else editor.call(aten._to_copy.default, mask, dtype=kind)
        return editor.call(aten.clamp.default, cast, hidden)
    # As ones and zeros, the rest is arithmetic that XNNPACK does.
    shown = editor.call(aten._to_copy.default, mask, dtype=kind)
    return editor.call(aten.mul.Tensor, editor.call(aten.sub.Tensor, shown, 1.0), -hidden)
