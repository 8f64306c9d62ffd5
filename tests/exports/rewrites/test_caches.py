import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch.export import Dim

from ci_prof.exports.worker.kv_cache import KvCache
from ci_prof.rewrites import apply
from tests.support.rewriting import Function, operators, rewritten


@settings(max_examples=4)
@given(st.integers(0, 2), st.lists(st.integers(0, 4), min_size=1, unique=True), st.booleans())
def test_rows_are_written_where_they_were(axis, places, copying):
    def write(_, cache, places, rows):
        if copying:
            return cache.index_copy(axis, places, rows)
        cache = cache.clone()
        cache[(*[slice(None)] * axis, places - 5)] = rows
        return cache

    torch.manual_seed(0)
    cache, places = torch.randn(5, 5, 5, 8), torch.tensor(places)
    inputs = (cache, places, -cache.index_select(axis, places))
    assert "index_select" in operators(rewritten(Function(write), inputs, "cache-writes", exact=True))


def test_a_cache_keeps_its_rows_from_call_to_call_at_any_length():
    def call(*places):
        return torch.tensor(places), torch.randn(1, 2, len(places), 8), torch.randn(1, 2, len(places), 8)

    length = Dim("length", max=4)
    exported = torch.export.export(KvCache(2, 6, 8), call(0, 1), dynamic_shapes=({0: length}, {2: length}, {2: length}))
    program, eager = apply(exported, "cache-writes"), KvCache(2, 6, 8)
    runnable = program.module()
    for inputs in (call(0, 1, 2), call(3), call(1, 5)):
        torch.testing.assert_close(runnable(*inputs), eager(*inputs), rtol=0, atol=0)
    assert operators(program).count("index_select") == 2


def test_a_write_that_adds_or_broadcasts_is_left_alone():
    module = Function(lambda _, x, at: (x.index_put([at], x[:2], accumulate=True), x.index_put([at], x[0])))
    rewritten(module, (torch.randn(4, 8), torch.tensor([1, 3])), "cache-writes", idle=["cache-writes"])
