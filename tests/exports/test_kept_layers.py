"""`keep_fp32` and `memory_format`, on the eager model."""

import pytest
import torch
from torch import nn

from ci_prof.exports.worker.precision import convert
from ci_prof.exports.worker.problems import ExportProblem
from ci_prof.exports.worker.source import Example


def converted(example, precision, **keys):
    request = {"precision": precision, "keep_fp32": [], "memory_format": None} | keys
    return convert(example, request, [example.fresh_inputs()])[0]


class TwoHeads(nn.Module):
    def __init__(self):
        super().__init__()
        self.coarse, self.fine = nn.Linear(32, 32), nn.Sequential(nn.Linear(32, 32))

    def forward(self, one, other):
        return self.coarse(one), self.fine(other)


@pytest.mark.parametrize("precision", ["int8", "int8-dynamic", "int4", "int4-channel"])
def test_a_kept_module_computes_as_before_and_the_others_do_not(precision):
    torch.manual_seed(0)
    example = Example(TwoHeads(), (torch.randn(4, 32), torch.randn(4, 32)), {})
    coarse, fine = example.run_eagerly().outputs
    new_coarse, new_fine = converted(example, precision, keep_fp32=["fi*e"]).run_eagerly().outputs
    assert torch.equal(new_fine, fine)
    assert not torch.equal(new_coarse, coarse)


def test_a_kept_module_holds_weights_that_fp16_cannot():
    model = nn.Sequential(nn.Linear(4, 4, bias=False), nn.Linear(4, 4, bias=False))
    nn.init.constant_(model[0].weight, 1e-3)
    nn.init.constant_(model[1].weight, 1e5)
    half = converted(Example(model, (torch.ones(1, 4),), {}), "fp16", keep_fp32=["1"])
    (output,) = torch.utils._pytree.tree_leaves(half.export().module()(*half.args))
    assert (output.dtype, output[0, 0].item()) == (torch.float16, pytest.approx(1600, rel=0.01))


def test_channels_last_lays_out_the_pictures_and_keeps_their_values():
    example = Example(nn.Conv2d(3, 4, 1), (torch.randn(1, 3, 5, 5),), {})
    (picture,) = converted(example, "fp32", memory_format="channels-last").args
    assert picture.dim_order() == (0, 2, 3, 1)
    assert torch.equal(picture, example.args[0])


@pytest.mark.parametrize(
    ("keys", "said"),
    [
        ({"keep_fp32": ["fnie"]}, "'fnie', which names no module.*'fine.0'"),
        ({"memory_format": "channels-last"}, "no four"),
    ],
)
def test_a_key_that_would_change_nothing_is_refused(keys, said):
    with pytest.raises(ExportProblem) as raised:
        converted(Example(TwoHeads(), (torch.ones(1, 32), torch.ones(1, 32)), {}), "int8", **keys)
    raised.match(said)
