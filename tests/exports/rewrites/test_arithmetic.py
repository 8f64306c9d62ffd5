import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support.rewriting import Function, operators, rewritten

SHAPES = st.lists(st.integers(1, 7), min_size=2, max_size=4)


@settings(max_examples=3)
@given(SHAPES)
def test_small_powers_become_products_and_others_stay(sizes):
    torch.manual_seed(0)
    module = Function(lambda _, x: [x**power for power in (2.0, 3, 3.0, 4, 5)] + [x.long() ** 3.0])
    assert operators(rewritten(module, (torch.randn(sizes),), "small-powers")).count("pow") == 2


@settings(max_examples=3)
@given(SHAPES)
def test_only_a_mean_over_the_last_axis_becomes_a_linear_layer(sizes):
    torch.manual_seed(0)
    module = Function(lambda _, x: (x.mean(-1, keepdim=True), x.mean(0, keepdim=True), x.half().mean(-1, keepdim=True)))
    found = operators(rewritten(module, (torch.randn(sizes),), "delegated-means"))
    assert (found.count("linear"), found.count("mean")) == (1, 2)
