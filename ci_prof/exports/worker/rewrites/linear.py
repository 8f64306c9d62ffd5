"""Matrix products with weights, as the linear layers that XNNPACK packs once and quantisers know."""

from torch.fx import Node

from .editing import Editor, arguments, aten, dtype, is_call, same_sizes, shape, source
from .views import order_of


def linear_layers(editor: Editor, node: Node) -> Node | None:
    if is_call(node, aten.linear.default):
        return _with_stored_weights(editor, node)
    if not is_call(node, aten.matmul.default, aten.mm.default, aten.addmm.default):
        return None
    given = arguments(node)
    if is_call(node, aten.addmm.default):
        bias, rows, weight = given["self"], given["mat1"], given["mat2"]
        is_bias = editor.is_constant(bias) and same_sizes(shape(bias), shape(weight)[1:])
        if not is_bias or given["alpha"] != 1 or given["beta"] != 1:
            return None
    else:
        bias, (rows, weight) = None, given.values()
    if len(shape(weight)) != 2 or not dtype(weight).is_floating_point or not editor.is_constant(weight):
        return None
    # A tied weight that the model itself transposes is used as it is stored.
    turned = source(weight) if order_of(weight) == [1, 0] else editor.constant(editor.value(weight).T)
    return editor.call(aten.linear.default, rows, _stored(editor, turned), bias and _stored(editor, bias))


def _with_stored_weights(editor: Editor, node: Node) -> Node | None:
    """XNNPACK leaves out a layer whose weights are computed, as a slice of a larger matrix is."""
    rows, weight, bias = arguments(node).values()
    weights = [weight, bias] if bias else [weight]
    if all(each.op == "placeholder" for each in weights) or not all(map(editor.is_constant, weights)):
        return None
    return editor.call(aten.linear.default, rows, *(_stored(editor, each) for each in weights))


def _stored(editor: Editor, weight: Node) -> Node:
    return weight if weight.op == "placeholder" else editor.constant(editor.value(weight))
