"""Changes of shape and order, each of which is a copy in ExecuTorch."""

from torch.fx import Node

from .editing import RESHAPES, Editor, arguments, aten, can_reshape_to, is_call, shape, source

# Of a tensor in XNNPACK.
_MOST_AXES = 6


def merged_views(editor: Editor, node: Node) -> Node | None:
    if is_call(node, *RESHAPES):
        return _one_reshape(editor, node)
    outer = order_of(node)
    if outer and (inner := order_of(source(node))) and len(source(node).users) == 1:
        order, first = [inner[axis] for axis in outer], source(source(node))
        return first if order == sorted(order) else editor.call(aten.permute.default, first, order)
    return None


def _one_reshape(editor: Editor, node: Node) -> Node | None:
    """XNNPACK takes no squeeze, and no reshape to a size that is computed."""
    first = source(node)
    while is_call(first, *RESHAPES, aten.clone.default):
        first = source(first)
    is_taken = is_call(node, aten.view.default, aten.reshape.default) and len(node.all_input_nodes) == 1
    if (is_taken and first is source(node)) or not can_reshape_to(shape(node)):
        return None
    if not all(1 <= len(shape(each)) <= _MOST_AXES for each in (first, node)):
        return None
    return editor.reshape(first, shape(node))


def order_of(node: Node) -> list[int] | None:
    """For a transpose or a permutation, the axis that each axis of the result comes from."""
    if not is_call(node, aten.permute.default, aten.transpose.int, aten.t.default) or len(shape(node)) < 2:
        return None
    given, order = arguments(node), list(range(len(shape(node))))
    if "dims" in given:
        return [order[axis] for axis in given["dims"]]
    first, second = given.get("dim0", 0), given.get("dim1", 1)
    order[first], order[second] = order[second], order[first]
    return order
