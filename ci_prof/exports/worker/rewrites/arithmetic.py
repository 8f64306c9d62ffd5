"""Arithmetic that XNNPACK does not take, in operators that it does."""

import torch
from torch.fx import Node

from .editing import Editor, arguments, aten, dtype, is_call, is_static, shape, source


def small_powers(editor: Editor, node: Node) -> Node | None:
    """XNNPACK takes only the power 2, written as an integer. GPT-2's GELU has a cube."""
    if not is_call(node, aten.pow.Tensor_Scalar) or not dtype(source(node)).is_floating_point:
        return None
    base, power = arguments(node).values()
    if power not in (2, 3, 4) or (power == 2 and isinstance(power, int)):
        return None
    square = editor.call(aten.mul.Tensor, base, base)
    return square if power == 2 else editor.call(aten.mul.Tensor, square, base if power == 3 else square)


def delegated_means(editor: Editor, node: Node) -> Node | None:
    """The mean in an RMS norm, as a linear layer with one output. In fp16, its weights would be too coarse."""
    if not is_call(node, aten.mean.dim) or {dtype(node), dtype(source(node))} != {torch.float32}:
        return None
    given, sizes = arguments(node), shape(source(node))
    if len(sizes) < 2 or list(given["dim"] or ()) not in ([-1], [len(sizes) - 1]) or not given["keepdim"]:
        return None
    if not is_static(sizes[-1:]) or not sizes[-1]:
        return None
    return editor.call(aten.linear.default, source(node), editor.constant(torch.full((1, sizes[-1]), 1 / sizes[-1])))
