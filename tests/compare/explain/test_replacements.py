from ci_prof.report import operators
from tests.support.records import judged, launches, operator, planned, result, side

LINEAR = "Fully Connected (NC, F32) GEMM"


def compared(before, after):
    """Two layers, each a linear layer and then the operators with these times."""

    def timed(name, activation):
        own = [
            operator(kind, time_ns, module=f"layer{layer}.{'linear' if kind == LINEAR else 'act'}")
            for layer in range(2)
            for kind, time_ns in {LINEAR: 1e6, **activation}.items()
        ]
        return side(name, launches(sum(each.launches_ns[0] for each in own)), operators=tuple(own))

    return judged(planned(), result(timed("a", before), timed("b", after)))


def test_a_replacement_is_one_row_with_its_net_cost():
    case = compared({"GELU (NC)": 650e3}, {"Sigmoid (NC)": 850e3, "Multiply (ND)": 300e3})
    (row,) = operators.cause_rows(case)
    assert row.remark == "`GELU` was replaced by `Sigmoid` and `Multiply` in 2 places"
    assert (row.base, row.head, row.change, row.part) == ("1.30 ms", "2.30 ms", "+1.00 ms", "100%")
    assert [source.module for source in row.sources] == ["layer0.act", "layer1.act"]
    assert case.summary.endswith("mostly where GELU was replaced by Sigmoid and Multiply")


def test_so_is_one_that_makes_the_model_faster():
    (row,) = operators.cause_rows(compared({"Sigmoid (NC)": 850e3, "Multiply (ND)": 300e3}, {"GELU (NC)": 650e3}))
    assert (row.remark, row.change) == ("`Sigmoid` and `Multiply` were replaced by `GELU` in 2 places", "-1.00 ms")


def test_operators_that_only_came_or_replaced_next_to_nothing_keep_their_own_rows():
    for before in ({}, {"Clamp (NC)": 1e3}):
        case = compared(before, {"Sigmoid (NC)": 850e3, "Multiply (ND)": 300e3})
        assert [(cause.operator, cause.replaced) for cause in case.causes] == [
            ("Sigmoid (NC)", ()),
            ("Multiply (ND)", ()),
        ]
