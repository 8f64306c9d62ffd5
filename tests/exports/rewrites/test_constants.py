import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch.nn.functional import interpolate

from ci_prof.rewrites import apply
from tests.support.rewriting import Function, operators, rewritten


@settings(max_examples=3)
@given(st.integers(1, 6), st.sampled_from(["bicubic", "nearest"]))
def test_what_depends_on_no_input_is_stored(side, mode):
    def forward(module, x):
        nothing_hidden = (torch.arange(side) < 0).float()
        return (x + interpolate(module.places, side, mode=mode) + nothing_hidden) * 1.0, module.places.sum()

    torch.manual_seed(0)
    module = Function(forward, places=torch.randn(1, 2, 4, 4))
    program = rewritten(module, (torch.randn(1, 2, side, side),), "fold-constants")
    assert (operators(program), list(program.state_dict)) == (["add", "clone"], [])


def test_random_numbers_large_results_and_packed_weights_are_not_stored():
    module = Function(
        lambda m, x: (x + torch.rand(3), x + m.row.expand(10**6, 3), x * m.packed.float()), row=torch.randn(3)
    )
    module.register_buffer("packed", torch.arange(3, dtype=torch.int8))
    program = torch.export.export(module, (torch.zeros(3),))
    assert apply(program, "fold-constants") is program


def test_adding_zeros_stays_when_it_changes_the_shape_or_the_type():
    module = Function(lambda _, x: (x + torch.zeros(2, 3), x.long() * 1.0))
    rewritten(module, (torch.randn(3),), "fold-constants", exact=True)


def test_adding_zero_stays_when_it_gives_an_output_memory_of_its_own():
    def forward(module, x):
        module.older.copy_(module.old.clone())
        module.old.copy_(x)
        return module.older + 0

    module = Function(forward)
    for name in ("old", "older"):
        module.register_buffer(name, torch.zeros(4))
    program = torch.export.export(module, (torch.ones(4),))
    assert apply(program, "fold-constants") is program
