import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch.export import Dim

from tests.support.rewriting import Function, operators, rewritten


@settings(max_examples=4)
@given(st.permutations(range(4)), st.integers(-4, 3), st.integers(-4, 3))
def test_views_that_follow_each_other_become_one(order, first, second):
    module = Function(lambda _, x: x.permute(order).transpose(first, second).flatten().unsqueeze(0).view(6, -1))
    program = rewritten(module, (torch.arange(120.0).view(2, 3, 4, 5),), "merged-views", exact=True)
    assert operators(program) in (["permute", "reshape"], ["reshape"])


def test_a_dynamic_size_is_written_as_xnnpack_takes_it():
    module, dynamic = Function(lambda _, x: x.view(1, x.shape[0], -1, 2)), ({0: Dim("rows", max=9)},)
    program = rewritten(module, (torch.randn(3, 4),), "merged-views", dynamic=dynamic, others=[(torch.randn(1, 4),)])
    reshapes = program.graph.find_nodes(op="call_function", target=torch.ops.aten.reshape.default)
    assert [node.args[1] for node in reshapes] == [[1, -1, 2, 2]]


def test_no_reshape_is_made_with_more_axes_than_xnnpack_has():
    module = Function(lambda _, x: x.unsqueeze(0))
    rewritten(module, (torch.randn([2] * 6),), "merged-views", idle=["merged-views"])
