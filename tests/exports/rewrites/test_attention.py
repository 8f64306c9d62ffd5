import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch.export import Dim
from torch.nn.functional import scaled_dot_product_attention as attend

from ci_prof.rewrites import apply
from tests.support.rewriting import Function, operators, rewritten

SIZES = st.integers(1, 4)


@settings(max_examples=8)
@given(
    SIZES,
    SIZES,
    st.integers(1, 2),
    SIZES,
    st.sampled_from(["none", "causal", "bool", "float"]),
    st.sampled_from([None, 1.0, 0.3]),
)
def test_a_plain_softmax_gives_what_attention_gives(batch, heads, group, tokens, masking, scale):
    torch.manual_seed(0)
    query, key, value = torch.randn(batch, heads * group, tokens, 8), *torch.randn(2, batch, heads, 5, 8)
    shown = (torch.rand(batch, 1, tokens, 5) > 0.5).index_fill(-1, torch.tensor(2), True)
    mask = shown if masking == "bool" else torch.randn(shown.shape).masked_fill(~shown, -torch.inf)

    def attention(_, query, key, value, mask):
        mask = mask if masking in ("bool", "float") else None
        heads = attend(query, key, value, mask, is_causal=masking == "causal", scale=scale, enable_gqa=group > 1)
        return heads.transpose(1, 2).contiguous().view(batch, tokens, -1)

    program = rewritten(Function(attention), (query, key, value, mask), "plain-softmax")
    assert "scaled_dot_product_attention" not in operators(program)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16])
@pytest.mark.parametrize("mask", [torch.tensor([[False] * 3]), torch.full((1, 3), -torch.inf)])
def test_a_wholly_masked_row_is_an_average_and_never_nan(mask, dtype):
    value = torch.arange(3, dtype=dtype).view(1, 1, 3, 1)
    inputs = (value, mask.to(dtype) if mask.is_floating_point() else mask)
    module = Function(lambda _, value, mask: attend(value, value, value, mask))
    result = apply(torch.export.export(module, inputs), "plain-softmax").module()(*inputs)
    assert (module(*inputs).tolist(), result.round().tolist()) == ([[[[0]] * 3]], [[[[1]] * 3]])


def test_attention_stays_dynamic_in_batch_and_length():
    def inputs(batch, tokens):
        return (torch.randn(batch, 2, tokens, 4),)

    module, dynamic = (
        Function(lambda _, x: attend(x, x, x, is_causal=True)),
        ({0: Dim("b", max=4), 2: Dim("t", max=9)},),
    )
    others = [inputs(1, 1), inputs(4, 9)]
    rewritten(module, inputs(3, 5), "plain-softmax", "idle-copies", dynamic=dynamic, others=others)


def test_a_mask_of_padding_stays_one_row_and_one_that_hides_nothing_goes():
    def attention(_, x, padding):
        everything = (torch.arange(3) >= 0).view(3, 1)
        return attend(x, x, x, (everything & padding).expand(1, 2, 3, 3)), attend(x, x, x, everything.expand(3, 3))

    inputs = (torch.randn(1, 2, 3, 4), torch.tensor([[True, True, False]]))
    program = rewritten(Function(attention), inputs, "plain-softmax")
    added = [node.args[1] for node in program.graph.find_nodes(op="call_function", target=torch.ops.aten.add.Tensor)]
    assert [mask.meta["val"].shape for mask in added] == [(1, 3)]


REPEATS = {
    "expand": lambda x, group: x[:, :, None].expand(-1, -1, group, -1, -1).flatten(1, 2),
    "interleave": lambda x, group: x.repeat_interleave(group, 1),
    # Heads in the order 0 1 0 1, which are not those of a group.
    "tile": lambda x, group: x[:, None].expand(-1, group, -1, -1, -1).flatten(1, 2),
}


@pytest.mark.parametrize("how", REPEATS)
@settings(max_examples=2)
@given(SIZES, st.integers(2, 3), st.integers(2, 3), SIZES)
def test_a_group_of_queries_shares_its_head(how, batch, heads, group, tokens):
    torch.manual_seed(0)
    module = Function(lambda _, q, k, v: (q @ REPEATS[how](k, group).mT).softmax(-1) @ REPEATS[how](v, group))
    inputs = (
        torch.randn(batch, heads * group, tokens, 4),
        torch.randn(batch, heads, 5, 4),
        torch.randn(batch, heads, 5, 3),
    )
    program = rewritten(module, inputs, "shared-heads", idle=["shared-heads"] * (how == "tile"))
    assert bool({"expand", "repeat_interleave"} & set(operators(program))) == (how == "tile")
