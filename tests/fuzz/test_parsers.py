"""The fuzzer's parsers on seeded damage."""

import contextlib

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ci_prof.errors import CiProfError
from tests.fuzz.parsers import PARSERS

EDITS = st.lists(
    st.tuples(st.integers(0, 1 << 20), st.binary(min_size=1, max_size=4), st.booleans()), min_size=1, max_size=4
)


@pytest.mark.parametrize("name", PARSERS)
@given(edits=EDITS)
def test_damaged_input_is_read_or_refused_and_never_crashes(name, edits):
    parse, seeds = PARSERS[name]
    data = bytearray(seeds[edits[0][0] % len(seeds)])
    for place, new, overwrites in edits:
        data[place % len(data) : place % len(data) + len(new) * overwrites] = new
    with contextlib.suppress(CiProfError):
        assert parse(bytes(data)) is None
