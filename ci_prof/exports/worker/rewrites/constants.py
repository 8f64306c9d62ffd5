"""What depends on no input, computed once at export."""

import torch
from torch.fx import Node

from .editing import Editor, ancestors, arguments, aten, dtype, is_call, is_static, same_sizes, shape

# What a model may grow by for each stored result. It holds an attention mask of 512 by 512.
_SMALL_BYTES = 2**20
_PACKED = (torch.int8, torch.uint8)


def fold_constants(editor: Editor, node: Node) -> Node | None:
    if not _is_worth_storing(editor, node):
        return _without_neutral_operand(editor, node)
    if all(_is_worth_storing(editor, user) for user in node.users):
        return None
    return editor.constant(editor.value(node))


def _is_worth_storing(editor: Editor, node: Node) -> bool:
    if not isinstance(node.meta.get("val"), torch.Tensor) or not editor.is_constant(node) or not is_static(shape(node)):
        return False
    weights = [each for each in ancestors(node) if each.op == "placeholder"]
    if any(dtype(each) in _PACKED for each in weights):
        return False
    freed = [each for each in weights if all(map(editor.is_constant, each.users))]
    return _bytes(node) <= _SMALL_BYTES + sum(map(_bytes, freed))


def _bytes(node: Node) -> int:
    return int(node.meta["val"].numel()) * dtype(node).itemsize


def _without_neutral_operand(editor: Editor, node: Node) -> Node | None:
    """A mask that hides nothing is added as zeros, and an unused scale is a product with one."""
    if not is_call(node, aten.add.Tensor, aten.mul.Tensor) or arguments(node).get("alpha", 1) != 1:
        return None
    is_output = any(user.op == "output" for user in node.users)
    neutral = 0 if is_call(node, aten.add.Tensor) else 1
    for kept, other in (node.args[:2], node.args[1::-1]):
        if not isinstance(kept, Node) or not isinstance(kept.meta["val"], torch.Tensor):
            continue
        # An output needs memory of its own, which a copy of an input or of a buffer does not always get.
        if is_output and (kept.op == "placeholder" or is_call(kept, aten.clone.default, aten.copy.default)):
            continue
        if dtype(kept) == dtype(node) and same_sizes(shape(kept), shape(node)) and editor.is_all(other, neutral):
            return kept
    return None
