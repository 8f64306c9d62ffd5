import pytest

from ci_prof.runtimes.onnxruntime import traits
from tests.support.records import operator


@pytest.mark.parametrize(
    ("names", "found"),
    [
        ("ReorderInput Conv ReorderOutput Softmax ReorderInput Conv ReorderOutput", {2: "conversion", 4: "conversion"}),
        ("ReorderInput Conv Conv ReorderOutput Softmax", {}),
        ("IsNaN Where Softmax", {}),
    ],
)
def test_only_changes_of_layout_between_convolutions_are_avoidable(names, found):
    assert traits.of([operator(name, 1, kind="builtin") for name in names.split()]) == found


@pytest.mark.parametrize(("activation_size", "trait"), [("0", "dequantising"), ("4096", None)])
def test_dequantising_is_a_fault_only_of_weights(activation_size, trait):
    inputs = [{"int8": [64, 64]}, {"float": []}]
    about = {"op_name": "DequantizeLinear", "input_type_shape": inputs, "activation_size": activation_size}
    assert traits.of_node(about) == trait
