"""What PenalizedRLM and PenalizedQuantReg must both do."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from statsmodels.tools.sm_exceptions import ConvergenceWarning

import robustsparse as rs
from tests.heavy_tails import simulate

pytestmark = pytest.mark.parametrize("model", [rs.PenalizedRLM, rs.PenalizedQuantReg])


def cauchy_data(seed):
    rng = np.random.default_rng(seed)
    x, slopes = rng.normal(size=(120, 150)), np.zeros(150)
    slopes[:3] = 2.0, -1.5, 1.5
    return x, x @ slopes + 0.5 * rng.standard_cauchy(120), slopes


@pytest.mark.parametrize("select", ["cv", "cv1se", "ebic"])
def test_effects_are_recovered_under_cauchy_errors(model, select):
    ours, plain = [], []
    for seed in range(3):
        x, y, slopes = cauchy_data(seed)
        fit = model(y, x).fit(select=select, cv=5)
        assert {"x1", "x2", "x3"} <= set(fit.selected)
        ours.append(np.sum((fit.params[1:] - slopes) ** 2))
        plain.append(np.sum((rs.PenalizedOLS(y, x).fit().params[1:] - slopes) ** 2))
    assert np.mean(ours) < np.mean(plain) / 4


def test_mcp_removes_the_lassos_bias(model):
    x, y, slopes = cauchy_data(0)
    mcp, lasso = (model(y, x, penalty=p).fit(alpha=0.15) for p in ("mcp", "lasso"))
    assert np.abs(mcp.params[1:4] - slopes[:3]).max() < 0.2
    shrinkage = [
        np.mean(np.abs(slopes[:3]) - f.params[1:4].abs()) for f in (mcp, lasso)
    ]
    assert abs(shrinkage[0]) < shrinkage[1] / 3


@pytest.mark.parametrize("select", ["cv", "cv1se", "bic"])
@pytest.mark.parametrize("wild", [-1e12, -1e300])
def test_how_wild_a_response_is_does_not_matter(model, select, wild):
    x, y = simulate(100, 10)
    fits = [
        model(np.where(np.arange(100) < 10, value, y), x).fit(select=select)
        for value in (-1e3, wild)
    ]
    assert {"x1", "x2"} <= set(fits[1].selected)
    assert_allclose(fits[1].params, fits[0].params, atol=0.15)
    assert_allclose(
        fits[1].path.params.iloc[:100], fits[0].path.params.iloc[:100], atol=1e-3
    )


@pytest.mark.parametrize("unit", [1e-150, 1e-8, 1e150])
def test_units_change_nothing(model, unit):
    x, y = simulate(61, 8)
    plain = model(y, x).fit(cv=4).params.to_numpy()
    in_y = model(y * unit, x).fit(cv=4).params / unit
    in_x = model(y, x * unit).fit(cv=4).params * np.append(1, np.full(8, unit))
    assert_allclose([in_y, in_x], [plain, plain], atol=1e-6)


def test_a_huge_mean_changes_no_slope(model):
    x, y = simulate(61, 8)
    plain, shifted = (
        model(y, x).fit(alpha=0.05),
        model(y + 1e9, x + 1e9).fit(alpha=0.05),
    )
    assert_allclose(shifted.params[1:], plain.params[1:], atol=1e-5)


def test_the_order_of_columns_changes_nothing(model):
    x, y = simulate(51, 500)
    forward, backward = (model(y, z).fit_path(max_selected=20) for z in (x, x[:, ::-1]))
    slopes = forward.params.to_numpy()[:, 1:]
    assert_allclose(backward.params.to_numpy()[:, :0:-1], slopes, atol=1e-4)


def test_threads_change_nothing(model):
    x, y = simulate(50, 60)
    one, two = (model(y, x).fit(cv=4, n_jobs=n_jobs) for n_jobs in (1, 2))
    assert_array_equal(one.params, two.params)
    assert_array_equal(one.cv, two.cv)


def test_zero_weights_drop_rows_and_their_scale_is_nothing(model):
    x, y = simulate(70, 6)
    weights = np.random.default_rng(0).uniform(size=70) * (np.arange(70) >= 10)
    whole = model(y, x, weights=100 * weights).fit(alpha=0.05)
    part = model(y[10:], x[10:], weights=weights[10:]).fit(alpha=0.05)
    assert_allclose(whole.params, part.params, atol=1e-7)


def test_an_offset_is_taken_off_the_response(model):
    x, y = simulate(61, 6)
    given = model(y, x, offset=5 * x[:, 4]).fit(cv=4)
    assert_allclose(given.params, model(y - 5 * x[:, 4], x).fit(cv=4).params, atol=1e-7)


def test_constant_columns_get_zero(model):
    x, y = simulate(61, 6)
    fit = model(y, np.column_stack([x, np.full(61, 0.3), np.zeros(61)])).fit(cv=4)
    assert_allclose(fit.params, [*model(y, x).fit(cv=4).params, 0, 0], atol=1e-7)


def test_dependent_unpenalized_columns_fit(model):
    x, y = simulate(61, 4)
    twice = model(y, np.column_stack([x, x[:, 0]]), unpenalized=["x1", "x5"])
    once = model(y, x, unpenalized="x1")
    assert_allclose(
        twice.fit(alpha=0.05).fittedvalues, once.fit(alpha=0.05).fittedvalues, atol=1e-6
    )


def test_a_constant_response_warns_once(model):
    x, _ = simulate(30, 3)
    with pytest.warns(rs.DataWarning, match="constant") as caught:
        fit = model(np.full(30, 4.2), x).fit()
    assert len(caught) == 1
    assert_allclose(fit.params, [4.2, 0, 0, 0])
    assert "Intercept" in str(fit.summary())


def test_no_columns_gives_the_location(model):
    fit = model(
        np.array([-500.0, 0.0, 1.0, 2.0, 3.0, 4.0, 900.0]), np.empty((7, 0))
    ).fit()
    assert_allclose(fit.params, [2.0])


def test_two_rows_fit(model):
    fit = model(np.array([1.0, 3.0]), np.array([[0.0], [1.0]])).fit(alpha=0)
    assert_allclose(fit.params, [1.0, 2.0], atol=1e-7)


def test_a_response_without_noise_is_recovered(model):
    x, _ = simulate(50, 8)
    fit = model(1 + x[:, :2] @ [2.0, -1.0], x).fit()
    assert_allclose(fit.params, [1, 2, -1, 0, 0, 0, 0, 0, 0], atol=1e-6)


def test_refit_is_the_unpenalized_fit_on_the_selection(model):
    x, y = simulate(81, 10)
    fit = model(y, x, penalty="lasso").fit(alpha=0.05)
    fixed = {"scale": fit.scale} if model is rs.PenalizedRLM else {}
    direct = model(y, x[:, fit.support], **fixed).fit(alpha=0)
    assert_allclose(fit.refit().fittedvalues, direct.fittedvalues, atol=1e-4)


def test_running_out_of_steps_warns(model):
    x, y = simulate(60, 30)
    with pytest.warns(ConvergenceWarning, match="did not converge"):
        fit = model(y, x).fit(alpha=0.01, alphas=[1.0], max_iter=1)
    assert not fit.converged


def test_gcv_is_refused_with_the_reason(model):
    x, y = simulate(20, 3)
    with pytest.raises(ValueError, match="squared error"):
        model(y, x).fit(select="gcv")
