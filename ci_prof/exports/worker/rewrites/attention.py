"""Attention in operators that XNNPACK takes."""

import itertools

import torch
from torch.fx import Node

from .editing import (
    RESHAPES,
    Editor,
    arguments,
    aten,
    can_reshape_to,
    dtype,
    is_call,
    is_static,
    same_sizes,
    shape,
    source,
)
from .views import order_of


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
    mask = mask and _narrowed(editor, mask)
    if mask and not editor.is_all(mask, True if dtype(mask) == torch.bool else 0):
        scores = editor.call(aten.add.Tensor, scores, _to_add(editor, mask, dtype(query)))
    return editor.call(aten.matmul.default, editor.call(aten.softmax.int, scores, -1), value)


def _with_heads(editor: Editor, tensor: Node, heads: int) -> Node:
    repeats = heads // shape(tensor)[-3]
    return tensor if repeats == 1 else editor.call(aten.repeat_interleave.self_int, tensor, repeats, -3)


def _causal_mask(editor: Editor, query: Node, key: Node) -> Node:
    rows, columns = (editor.call(aten.arange.default, editor.size(each, -2)) for each in (query, key))
    return editor.call(aten.le.Tensor, columns, editor.call(aten.unsqueeze.default, rows, -1))


def _narrowed(editor: Editor, mask: Node) -> Node:
    """A mask of padding is one row, which transformers spreads over all queries. Adding it spreads it anyway."""
    if is_call(mask, aten.expand.default):
        return _narrowed(editor, source(mask))
    if is_call(mask, aten.__and__.Tensor, aten.bitwise_and.Tensor, aten.logical_and.default):
        for kept, other in itertools.permutations(arguments(mask).values()):
            if dtype(kept) == torch.bool and editor.is_all(other, True):
                return _narrowed(editor, kept)
    return mask


def _to_add(editor: Editor, mask: Node, kind: torch.dtype) -> Node:
    """Never minus infinity, with which a wholly masked row would be NaN. Half the range leaves room for a score."""
    hidden = torch.finfo(kind).min / 2
    if dtype(mask) != torch.bool:
        cast = mask if dtype(mask) == kind else editor.call(aten._to_copy.default, mask, dtype=kind)
        return editor.call(aten.clamp.default, cast, hidden)
    # As ones and zeros, the rest is arithmetic that XNNPACK does.
    shown = editor.call(aten._to_copy.default, mask, dtype=kind)
    return editor.call(aten.mul.Tensor, editor.call(aten.sub.Tensor, shown, 1.0), -hidden)


def shared_heads(editor: Editor, node: Node) -> Node | None:
    """The queries that share a head of keys or values become rows of one product, so the head needs no copies."""
    if not is_call(node, aten.matmul.default) or len(shape(node)) != 4:
        return None
    left, right = arguments(node).values()
    is_turned = order_of(right) == [0, 1, 3, 2]
    shared = _before_repeating(source(right) if is_turned else right)
    if not shared or not same_sizes(shape(left)[:-2], shape(right)[:-2]):
        return None
    (batch, heads, rows, width), own = shape(left), shape(shared)
    grouped, single = [batch, own[1], heads // own[1] * rows, width], [*own[:2], *own[-2:]]
    if not is_static([heads, own[1]]) or not all(map(can_reshape_to, (grouped, single, shape(node)))):
        return None
    shared = editor.reshape(shared, single)
    right = editor.call(aten.transpose.int, shared, -2, -1) if is_turned else shared
    return editor.reshape(editor.call(aten.matmul.default, editor.reshape(left, grouped), right), shape(node))


def _before_repeating(repeated: Node) -> Node | None:
    """Knows repeat_interleave, and the expand of a new third axis that transformers' repeat_kv makes."""
    if len(shape(repeated)) != 4:
        return None
    if is_call(repeated, aten.repeat_interleave.self_int):
        return source(repeated) if arguments(repeated)["dim"] in (1, -3) else None
    spread = repeated
    while is_call(spread, *RESHAPES, aten.clone.default):
        spread = source(spread)
    if not is_call(spread, aten.expand.default) or len(shape(spread)) != 5:
        return None
    batch, heads, repeats, *rest = shape(spread)
    fits = same_sizes(shape(repeated), [batch, heads * repeats, *rest])
    return source(spread) if fits and same_sizes(shape(source(spread)), [batch, heads, 1, *rest]) else None
