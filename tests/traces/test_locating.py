import pytest

from ci_prof.records.sources import Call, Source, SourceMap
from ci_prof.traces.locating import located
from tests.support.records import operator

PARTITION = Source(partition=("a", "b"), modules=2)
NODES = ("Convolution", "conv"), ("Add", "first"), ("Fully Connected", "linear"), ("Add", "second"), ("Transpose", None)


@pytest.mark.parametrize(
    ("ran", "modules"),
    [
        (
            "Fully Connected, Add, Convert, Fully Connected, Add, Transpose",
            ["conv", "first", None, "linear", "second", None],
        ),
        ("Convolution, Add, Fully Connected", ["conv", None, "linear"]),
        ("Convolution, Add, Add, Fully Connected", ["conv", None, None, "linear"]),
        ("Convolution, Add, Fully Connected, Fully Connected, Add", [None, "first", None, None, "second"]),
    ],
    ids=["converted and added", "one was fused", "reordered", "one was split"],
)
def test_an_operator_gets_its_node_only_where_that_is_certain_and_else_its_partition(ran, modules):
    call = Call(source=PARTITION, nodes=tuple((kind, name and Source(module=name)) for kind, name in NODES))
    sites = located([operator(name, 1) for name in ran.split(", ")], SourceMap(calls={0: call}))
    assert [site.source for site in sites] == [Source(module=name) if name else PARTITION for name in modules]
