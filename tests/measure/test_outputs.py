import numpy as np
import pytest

from ci_prof.measure import outputs

NAN, INF = float("nan"), float("inf")


@pytest.mark.parametrize(
    ("actual", "expected", "error_pct"),
    [
        ([1.01, -1.01], [1.0, -1.0], 1),
        ([1.0] * 9999 + [0.5], [1.0] * 10000, 50),
        ([2.0] * 100 + [100.0], [0.0] * 100 + [100.0], 20),
        ([1.0, -INF], [1.0, -INF], 0),
        ([7, 8, 9, 11], [7, 8, 9, 10], 25),
        (np.int8([100, 1]), np.int8([99, 1]), 100 / 99),
        ([1e-3], [0.0], outputs.MAX_ERROR_PCT),
        ([], [], 0),
        (2.0, 4.0, 50),
    ],
)
def test_the_error_notices_both_spread_and_lone_differences(actual, expected, error_pct):
    assert outputs.agreement([np.array(actual)], [np.array(expected)]).error_pct == pytest.approx(error_pct)


@pytest.mark.parametrize(
    ("actual", "mismatch"),
    [([], "0 outputs, not 1"), ([np.ones(3)], "shape [3], not [2]"), ([np.array([1, NAN])], "NaN or infinite")],
)
def test_outputs_that_cannot_be_compared_give_no_figure(actual, mismatch):
    agreement = outputs.agreement(actual, [np.ones(2)])
    assert (agreement.error_pct, mismatch in agreement.mismatch) == (None, True)


def test_nan_always_counts_and_infinity_only_where_the_reference_has_none():
    actual = [np.array([NAN, -INF, INF])]
    assert outputs.count_non_finite(actual, [np.array([NAN, -INF, 1])]) == 2
    assert outputs.count_non_finite(actual, None) == 1
