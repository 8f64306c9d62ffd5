import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch.nn.functional import linear

from tests.support.rewriting import Function, operators, rewritten

PRODUCTS = {
    "matmul": lambda m, x: x @ m.weight,
    "transposed": lambda m, x: x @ m.turned.T,
    "computed": lambda m, x: x @ (m.turned * 2).permute(1, 0),
    "conv1d": lambda m, x: torch.addmm(m.bias, x.view(-1, x.shape[-1]), m.weight),
    "sliced": lambda m, x: linear(x, m.turned[1:], m.bias[1:]),
}


@settings(max_examples=8)
@given(st.sampled_from(list(PRODUCTS)), st.lists(st.integers(1, 4), min_size=1, max_size=4), st.integers(2, 5))
def test_a_product_with_weights_becomes_one_linear_layer(product, sizes, width):
    torch.manual_seed(0)
    weights = {"weight": torch.randn(sizes[-1], width), "turned": torch.randn(width, sizes[-1])}
    module = Function(PRODUCTS[product], **weights, bias=torch.randn(width))
    program = rewritten(module, (torch.randn(sizes),), "linear-layers")
    assert [name for name in operators(program) if name != "reshape"] == ["linear"]


def test_the_old_weights_are_dropped_and_tied_ones_are_stored_once():
    module = Function(
        lambda m, ids: m.table[ids] @ m.weight @ m.table.T, table=torch.randn(9, 4), weight=torch.randn(4, 4)
    )
    program = rewritten(module, (torch.tensor([1, 2]),), "linear-layers")
    assert sum(each.numel() for each in (program.state_dict | program.constants).values()) == 9 * 4 + 4 * 4


def test_a_buffer_that_changes_and_a_scaled_product_are_left_alone():
    def forward(module, x):
        return x @ module.state.add_(1), torch.addmm(module.bias, x, module.weight, alpha=2)

    module = Function(forward, weight=torch.randn(3, 3), bias=torch.randn(3))
    module.register_buffer("state", torch.zeros(3, 3))
    rewritten(module, (torch.zeros(2, 3),), "linear-layers", idle=["linear-layers"])
