"""Writes into a KV cache."""

import math

import torch
from torch.fx import Node

from .editing import Editor, arguments, aten, dtype, is_call, is_static, same_sizes, shape

# Below this many values in a row, copying whole rows is no quicker than placing each value.
_LEAST_ROW = 8


def cache_writes(editor: Editor, node: Node) -> Node | None:
    """ExecuTorch's index_put finds the place of each value anew, in hundreds of instructions.

    Here the new rows are appended to the old ones, and each row of the result is picked from the two.
    """
    if not (write := _write(node)):
        return None
    cache, axis, places, rows = write
    sizes = shape(cache)
    if len(shape(places)) != 1 or dtype(places) != torch.int64 or dtype(rows) != dtype(cache):
        return None
    if not is_static(sizes) or math.prod(sizes[axis + 1 :]) < _LEAST_ROW:
        return None
    written = [*sizes[:axis], *shape(places), *sizes[axis + 1 :]]
    if not same_sizes([1] * (len(sizes) - len(shape(rows))) + shape(rows), written):
        return None
    appended = editor.call(aten.add.Tensor, editor.call(aten.arange.default, editor.size(places, 0)), sizes[axis])
    picks = editor.call(aten.index_put.default, editor.call(aten.arange.default, sizes[axis]), [places], appended)
    both = editor.call(aten.cat.default, [cache, editor.reshape(rows, written)], axis)
    return editor.call(aten.index_select.default, both, axis, picks)


def _write(node: Node) -> tuple[Node, int, Node, Node] | None:
    """The cache, the one axis that is indexed, the places on it, and the new rows."""
    if is_call(node, aten.index_copy.default):
        cache, axis, places, rows = arguments(node).values()
        return (cache, axis % len(shape(cache)), places, rows) if shape(cache) else None
    if is_call(node, aten.index_put.default):
        cache, indices, rows, accumulates = arguments(node).values()
        axes = [axis for axis, index in enumerate(indices) if index is not None]
        if len(axes) == 1 and not accumulates:
            return cache, axes[0], indices[axes[0]], rows
    return None
