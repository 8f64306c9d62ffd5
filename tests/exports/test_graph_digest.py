"""A lowering is reused for a graph that differs in nothing but names and lines."""

import sys
import sysconfig
import types

import pytest
import torch
from torch import nn

from ci_prof.exports.worker import graph_digest
from tests.support.cli import PROJECT

pytestmark = pytest.mark.slow
INSTALLED = [sysconfig.get_path("purelib"), sysconfig.get_path("stdlib"), str(PROJECT)]


class Net(nn.Module):
    def __init__(self, after=lambda x: x * 2.0, name="layer", seed=0, tied=False):
        super().__init__()
        torch.manual_seed(seed)
        self.name, self.after, self.second = name, after, nn.Linear(4, 4)
        self.add_module(name, nn.Linear(4, 4))
        weight = self.get_submodule(name).weight
        self.second.weight = weight if tied else nn.Parameter(weight.detach().clone())

    def forward(self, x):
        return self.after(self.second(self.get_submodule(self.name)(x)))


def digest(module, example=None, **options):
    example = torch.ones(2, 4) if example is None else example
    return graph_digest.of(torch.export.export(module, (example,), **options), INSTALLED)


def test_names_lines_and_the_values_of_inputs_do_not_count():
    def doubled(result):
        return result * 2.0

    assert digest(Net()) == digest(Net(doubled, name="renamed"), torch.zeros(2, 4))


def test_all_else_does():
    def branching(factor):
        return lambda x: torch.cond(x.sum() > 0, lambda y: y * factor, lambda y: y + 1, (x,))

    def rows(most):
        return digest(Net(), dynamic_shapes=({0: torch.export.Dim("rows", max=most)},))

    constants = torch.ones(4), torch.zeros(4)
    ends = [
        *(lambda x: x * 2.0, lambda x: x * 2.0000001, lambda x: x * 2, lambda x: x + 2.0, lambda x: (x * 2.0,)),
        *(lambda x: x * constants[0], lambda x: x * constants[1], lambda x: x - x.relu(), lambda x: x.relu() - x),
        *(nn.GELU(), nn.GELU("tanh"), branching(2), branching(3)),
    ]
    digests = [digest(Net(after)) for after in ends]
    digests += [digest(Net(seed=1)), digest(Net(tied=True)), rows(8), rows(9)]
    digests += [digest(Net(), torch.ones(3, 4)), digest(Net(), torch.ones(4, 2).T)]
    digests += [digest(Net().half(), torch.ones(2, 4).half())]
    assert len(set(digests)) == len(digests)


def test_a_file_of_the_users_that_may_reach_into_the_lowering_counts(tmp_path, monkeypatch):
    program, path = torch.export.export(Net(), (torch.ones(2, 4),)), tmp_path / "patches.py"
    monkeypatch.setitem(sys.modules, "patches", types.SimpleNamespace(__file__=str(path)))

    def with_code(text):
        path.write_text(text)
        return graph_digest.of(program, INSTALLED)

    assert with_code("a = 1") == with_code("a = 2")
    assert with_code("executorch.a = 1") != with_code("executorch.a = 2")


def test_an_operator_of_the_users_is_never_cached():
    @torch.library.custom_op("tests::twice", mutates_args=())
    def twice(x: torch.Tensor) -> torch.Tensor:
        return x * 2

    twice.register_fake(torch.empty_like)
    with pytest.raises(graph_digest.Undigestible, match="twice"):
        digest(Net(twice))
