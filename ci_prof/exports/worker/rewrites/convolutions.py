"""Convolutions as linear layers over a copy of each window."""

import math
import operator

import torch
from torch.fx import Node

from .editing import Editor, arguments, aten, is_call, is_static, shape, source

_CONVOLUTIONS = (aten.conv1d.default, aten.conv2d.default)


def unfolded_convolutions(editor: Editor, node: Node) -> Node | None:
    """XNNPACK would fold a batch norm into the convolution, and so one is folded into the linear layer."""
    if _is_unfoldable(editor, node) and not any(_is_its_norm(editor, user) for user in node.users):
        return _unfolded(editor, node, *_weights(editor, node))
    if not (is_call(node, operator.getitem) and node.args[1] == 0 and _is_its_norm(editor, source(node))):
        return None
    norm, convolution = arguments(source(node)), source(source(node))
    gain, shift, mean, variance = (
        norm[name] and editor.value(norm[name]) for name in ("weight", "bias", "running_mean", "running_var")
    )
    weight, bias = torch.nn.utils.fuse_conv_bn_weights(
        *_weights(editor, convolution), mean, variance, norm["eps"], gain, shift
    )
    with editor.coming_from(convolution):
        return _unfolded(editor, convolution, weight, bias)


def _is_unfoldable(editor: Editor, node: Node) -> bool:
    if not is_call(node, *_CONVOLUTIONS):
        return False
    given = arguments(node)
    sizes, kernel = shape(given["input"]), shape(given["weight"])[2:]
    is_plain = given["groups"] == 1 and set(given["dilation"]) == {1} and len(sizes) == len(kernel) + 2
    weights = filter(None, (given["weight"], given["bias"]))
    if not (is_plain and is_static(sizes) and node.meta["val"].is_contiguous()):
        return False
    # XNNPACK runs a pointwise convolution as a linear layer already.
    return max(*kernel, *given["stride"]) > 1 and all(map(editor.is_constant, weights))


def _is_its_norm(editor: Editor, node: Node) -> bool:
    return (
        is_call(node, aten._native_batch_norm_legit_no_training.default)
        and len(source(node).users) == 1
        and _is_unfoldable(editor, source(node))
        and all(map(editor.is_constant, node.all_input_nodes[1:]))
    )


def _weights(editor: Editor, convolution: Node) -> tuple[torch.Tensor, torch.Tensor | None]:
    given = arguments(convolution)
    return editor.value(given["weight"]), given["bias"] and editor.value(given["bias"])


def _unfolded(editor: Editor, convolution: Node, weight: torch.Tensor, bias: torch.Tensor | None) -> Node:
    given, kernel, counts = arguments(convolution), weight.shape[2:], shape(convolution)[2:]
    strides, paddings = ((list(given[name]) * 2)[: len(kernel)] for name in ("stride", "padding"))
    channels_last = [0, *range(2, weight.dim()), 1]
    windows = editor.call(aten.permute.default, given["input"], channels_last)
    axes = range(len(kernel), 0, -1)
    amounts = [0, 0]
    for axis in axes:
        length = _length(kernel[axis - 1], strides[axis - 1], counts[axis - 1])
        amounts += [paddings[axis - 1], max(0, length - paddings[axis - 1] - shape(windows)[axis])]
    if any(amounts):
        windows = editor.call(aten.constant_pad_nd.default, windows, amounts, 0.0)
    for axis in axes:
        windows = _windows(editor, windows, axis, kernel[axis - 1], strides[axis - 1], counts[axis - 1])
    matrix = editor.constant(weight.permute(channels_last).flatten(1))
    result = editor.call(aten.linear.default, windows, matrix, None if bias is None else editor.constant(bias))
    result = editor.call(aten.permute.default, result, [0, weight.dim() - 1, *range(1, weight.dim() - 1)])
    return editor.call(aten.clone.default, result, memory_format=torch.contiguous_format)


def _length(kernel: int, stride: int, count: int) -> int:
    """What `count` windows cover, in whole strides."""
    return (count + math.ceil(kernel / stride) - 1) * stride


def _windows(editor: Editor, tensor: Node, axis: int, kernel: int, stride: int, count: int) -> Node:
    """Moves each of `count` windows along `axis` into the channels.

    XNNPACK has no slice with a step, so the axis is first cut into blocks of one stride.
    """
    sizes, blocks = shape(tensor), math.ceil(kernel / stride)
    length = _length(kernel, stride, count)
    tensor = _slice(editor, tensor, axis, 0, length)
    before, between, channels = sizes[:axis], sizes[axis + 1 : -1], sizes[-1]
    if stride > 1 and between:
        tensor = editor.reshape(tensor, [*before, length // stride, stride, *between, channels])
        tensor = editor.call(aten.transpose.int, tensor, axis + 1, axis + 2)
    tensor = editor.reshape(tensor, [*before, length // stride, *between, stride * channels])
    parts = [_slice(editor, tensor, axis, block, block + count) for block in range(blocks)]
    parts[-1] = _slice(editor, parts[-1], len(sizes) - 1, 0, (kernel - (blocks - 1) * stride) * channels)
    return editor.call(aten.cat.default, parts, len(sizes) - 1) if blocks > 1 else parts[0]


def _slice(editor: Editor, tensor: Node, axis: int, start: int, end: int) -> Node:
    is_whole = (start, end) == (0, shape(tensor)[axis])
    return tensor if is_whole else editor.call(aten.slice.Tensor, tensor, axis, start, end)
