import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support.rewriting import Function, operators, rewritten

IDLE = [
    torch.clone,
    lambda x: x.expand(x.shape),
    lambda x: x.view(x.shape),
    lambda x: x.repeat([1] * x.dim()),
    lambda x: torch.dropout(x, 0.5, False),
    lambda x: x.to(x.dtype, copy=True),
]
SHAPES = st.lists(st.integers(1, 3), min_size=3, max_size=5)


@settings(max_examples=4)
@given(SHAPES, st.lists(st.sampled_from(IDLE), min_size=1, max_size=4))
def test_idle_copies_go_and_lowering_adds_no_expand(sizes, steps):
    def forward(_, x):
        for step in steps:
            x = step(x)
        return x @ x.mT

    program = rewritten(Function(forward), (torch.randint(9, sizes).float(),), "idle-copies", exact=True)
    assert set(operators(program)) <= {"reshape", "mT", "transpose", "bmm"}


def test_a_copy_that_is_then_changed_in_place_or_returned_keeps_its_meaning():
    module = Function(lambda _, x: (x.clone().add_(1), x.clone(), x.expand(2, 3) * 2))
    given = torch.zeros(3)
    program = rewritten(module, (given,), "idle-copies", exact=True)
    assert (given.tolist(), operators(program)) == ([0, 0, 0], ["add", "clone", "expand", "mul"])
