import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch import nn

from tests.support.rewriting import operators, rewritten

# The size of the input, the kernel, the stride and the padding.
AXES = st.tuples(st.integers(5, 9), st.integers(1, 5), st.integers(1, 4), st.integers(0, 2))


@settings(max_examples=10)
@given(st.lists(AXES, min_size=1, max_size=2).filter(lambda axes: max(axes[0][1:3]) > 1), st.booleans(), st.booleans())
def test_a_convolution_and_its_norm_become_one_linear_layer(axes, has_bias, has_norm):
    torch.manual_seed(0)
    sizes, *settings = zip(*axes, strict=True)
    convolution, norm = [(nn.Conv1d, nn.BatchNorm1d), (nn.Conv2d, nn.BatchNorm2d)][len(axes) - 1]
    model = nn.Sequential(convolution(3, 4, *settings, bias=has_bias), *[norm(4)] * has_norm)
    for tensor in model[1:].state_dict().values():
        tensor.copy_(torch.rand(tensor.shape) + 0.5)
    found = operators(rewritten(model, (torch.randn(2, 3, *sizes),), "unfolded-convolutions"))
    assert [name for name in found if "conv" in name or "norm" in name or name == "linear"] == ["linear"]


def test_grouped_dilated_and_pointwise_convolutions_are_left_alone():
    model = nn.Sequential(nn.Conv2d(4, 4, 3, groups=4), nn.Conv2d(4, 4, 3, dilation=2), nn.Conv2d(4, 4, 1))
    rewritten(model, (torch.randn(1, 4, 9, 9),), "unfolded-convolutions", idle=["unfolded-convolutions"])
