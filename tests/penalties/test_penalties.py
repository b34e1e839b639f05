import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.integrate import cumulative_trapezoid

import robustsparse as rs

PENALTIES = [rs.Lasso(), rs.MCP(), rs.MCP(1.3), rs.SCAD(), rs.SCAD(2.2)]


@pytest.mark.parametrize(
    ("penalty", "values", "slopes"),
    [
        (rs.Lasso(), [0, 2, 8, 20], [2, 2, 2, 2]),
        (rs.MCP(3), [0, 2 - 1 / 6, 8 - 16 / 6, 6], [2, 2 - 1 / 3, 2 / 3, 0]),
        (rs.SCAD(3), [0, 2, 7, 8], [2, 2, 1, 0]),
    ],
    ids=["lasso", "mcp", "scad"],
)
def test_values_and_slopes_follow_the_published_formulas(penalty, values, slopes):
    coefs = [0, 1, -4, 10]

    assert_allclose(penalty.value(coefs, alpha=2), values)
    assert_allclose(penalty.derivative(coefs, alpha=2), slopes)


@pytest.mark.parametrize("penalty", PENALTIES, ids=repr)
def test_value_is_the_integral_of_the_derivative(penalty):
    sizes = np.linspace(0, 5, 5001)
    integral = cumulative_trapezoid(penalty.derivative(sizes, 0.7), sizes, initial=0)

    assert_allclose(penalty.value(sizes, 0.7), integral, atol=1e-6)


@pytest.mark.parametrize("penalty", PENALTIES, ids=repr)
def test_threshold_is_the_minimiser_found_by_search(penalty):
    estimates, trials = np.linspace(-4, 4, 81), np.linspace(-4, 4, 8001)
    objective = (trials - estimates[:, None]) ** 2 / 2 + penalty.value(trials, 0.7)

    best = trials[objective.argmin(axis=1)]

    assert_allclose(penalty.threshold(estimates, 0.7), best, atol=1e-3)


def test_shapes_and_missing_values_pass_through():
    assert rs.MCP().value(np.ones((2, 3))).shape == (2, 3)
    assert rs.MCP().threshold(5.0) == 5.0
    assert np.isnan(rs.SCAD().derivative(np.nan))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: rs.MCP(1.0), "above 1"),
        (lambda: rs.SCAD(2), "above 2"),
        (lambda: rs.MCP(np.nan), "gamma"),
        (lambda: rs.Lasso().value(1.0, alpha=-1), "alpha"),
    ],
)
def test_invalid_settings_are_refused(call, message):
    with pytest.raises(ValueError, match=message):
        call()
