import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch.export import Dim
from torch.nn.functional import scaled_dot_product_attention as attend

from ci_prof.rewrites import apply
from tests.support.rewriting import Function, operators, rewritten

SIZES = st.integers(1, 4)


@settings(max_examples=12)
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
