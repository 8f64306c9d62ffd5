"""Copies that change nothing. ExecuTorch runs each as a kernel, and most of them split a partition."""

import math

from torch.fx import Node

from .editing import RESHAPES, Editor, Size, aten, can_reshape_to, dtype, is_call, same_sizes, shape, source

_IDLE_IN_ONE_SHAPE = (*RESHAPES, aten.expand.default, aten.slice.Tensor, aten.repeat.default, aten.alias.default)


def idle_copies(editor: Editor, node: Node) -> Node | None:
    if is_call(node, aten.matmul.default):
        return _without_expands(editor, *node.args)  # type: ignore[arg-type]
    return source(node) if _changes_nothing(node) else None


def _changes_nothing(node: Node) -> bool:
    if is_call(node, aten.dropout.default):
        return not (node.args[1] and node.args[2])
    if is_call(node, aten.clone.default, aten._to_copy.default):
        # A copy into another order in memory is what lets a later view work.
        before, after = source(node).meta["val"], node.meta["val"]
        return dtype(node) == dtype(source(node)) and same_sizes(before.stride(), after.stride())
    return is_call(node, *_IDLE_IN_ONE_SHAPE) and same_sizes(shape(node), shape(source(node)))


def _without_expands(editor: Editor, left: Node, right: Node) -> Node | None:
    """Lowering expands both sides of a batched product to their common batch, even when they have it already."""
    batch = shape(left)[:-2]
    if not batch or not same_sizes(batch, shape(right)[:-2]):
        return None
    flat = [[math.prod(batch), *shape(each)[-2:]] for each in (left, right)]
    result = [*batch, shape(left)[-2], shape(right)[-1]]
    product = editor.call(aten.bmm.default, _flatten(editor, left, flat[0]), _flatten(editor, right, flat[1]))
    if can_reshape_to(result):
        return editor.reshape(product, result)
    sizes = [editor.size(left, axis) for axis in range(len(batch) + 1)]
    return editor.call(aten.reshape.default, product, [*sizes, editor.size(right, -1)])


def _flatten(editor: Editor, tensor: Node, sizes: list[Size]) -> Node:
    if can_reshape_to(sizes):
        return editor.reshape(tensor, sizes)
    return editor.call(aten.flatten.using_ints, tensor, 0, -3)
