"""Fits against closed forms, statsmodels and the optimality conditions."""

import numpy as np
import pandas as pd
import pytest
import scipy.linalg
import statsmodels.api as sm
from numpy.testing import assert_allclose
from statsmodels.tools.sm_exceptions import ConvergenceWarning

import robustsparse as rs
from tests.models.ols.support import judge, simulate

GAMMAS = {"mcp": 3.0, "scad": 3.7, "lasso": None}
SHAPES = pytest.mark.parametrize("shape", [(120, 15), (60, 700)], ids=["tall", "wide"])


@pytest.mark.parametrize(
    ("penalty", "expected"),
    [
        ("lasso", [0, 0.5, -1.5, 2.5, -4]),
        ("mcp", [0, 0.75, -2.25, 3.5, -5]),
        ("scad", [0, 0.5, -3.05 / 1.7, 5.75 / 1.7, -5]),
    ],
)
def test_orthonormal_design_gives_the_thresholding_rule(penalty, expected):
    X = scipy.linalg.hadamard(16, dtype=float)[:, 1:7]
    y = 7 + X @ [0.5, 1.5, -2.5, 3.5, -5, 0.3]

    fit = rs.PenalizedOLS(y, X[:, :5], penalty=penalty).fit(1.0)

    assert_allclose(fit.params, [7, *expected], atol=1e-12)
    assert list(fit.selected) == ["x2", "x3", "x4", "x5"]


@SHAPES
@pytest.mark.parametrize("penalty", GAMMAS)
@pytest.mark.parametrize("plain", [True, False], ids=["plain", "options"])
def test_reported_fit_is_polished(shape, penalty, plain):
    y, X = simulate(*shape)
    rng = np.random.default_rng(1)
    options = {
        "weights": rng.uniform(0.2, 3, shape[0]),
        "penalty_weights": rng.uniform(0.5, 2, shape[1]),
        "unpenalized": "x9",
        "l1_ratio": 0.7,
    }
    options = {} if plain else options
    model = rs.PenalizedOLS(y, X, penalty=penalty, **options)

    fit = model.fit(cv=3)

    objective, worst = judge(
        model, fit.params, fit.alpha, penalty, GAMMAS[penalty], options.get("weights")
    )
    assert fit.converged
    assert max(fit.kkt, worst[0] / fit.path.alpha_max) <= 1e-8
    assert fit.objective == pytest.approx(objective[0])
    assert plain or "x9" in fit.selected


def test_scad_and_mcp_remove_the_lassos_bias():
    biases = {penalty: [] for penalty in GAMMAS}
    for seed in range(10):
        y, X = simulate(200, 50, rho=0, seed=seed)
        for penalty, found in biases.items():
            slopes = rs.PenalizedOLS(y, X, penalty=penalty).fit(0.3).slopes
            found.append(np.abs(slopes[:4]).mean() - 2)

    assert np.mean(biases["lasso"]) == pytest.approx(-0.3, abs=0.05)
    assert abs(np.mean(biases["mcp"])) < 0.04
    assert abs(np.mean(biases["scad"])) < 0.04


@pytest.mark.parametrize("intercept", [True, False])
def test_no_penalty_is_statsmodels_wls(intercept):
    y, X = simulate(80, 6)
    weights, offset = np.random.default_rng(2).uniform(0.5, 2, (2, 80))
    expected = sm.WLS(y - offset, sm.add_constant(X) if intercept else X, weights).fit()

    model = rs.PenalizedOLS(y, X, weights=weights, offset=offset, intercept=intercept)
    fit = model.fit(0)

    names = ["params", "resid", "llf", "aic", "bic", "rsquared", "rsquared_adj"]
    for name in [*names, "df_model", "df_resid"]:
        assert_allclose(getattr(fit, name), getattr(expected, name), atol=1e-6)
    assert_allclose(fit.predict(X, offset=offset), fit.fittedvalues)


@SHAPES
def test_refit_is_least_squares_on_the_selected_columns(shape):
    y, X = simulate(*shape)
    fit = rs.PenalizedOLS(y, X, penalty="lasso").fit(0.4)
    expected = sm.OLS(y, sm.add_constant(X[:, fit.support])).fit()

    refit = fit.refit()

    assert refit.selected.equals(fit.selected)
    assert_allclose(refit.params[refit.params != 0], expected.params, atol=1e-8)
    assert_allclose(refit.predict(X), expected.fittedvalues, atol=1e-8)
    assert refit.rsquared == pytest.approx(expected.rsquared)
    assert "without the penalty" in str(refit.summary())


def test_unstandardised_lasso_is_statsmodels_elastic_net():
    y, X = simulate(100, 8)
    X *= np.geomspace(0.3, 5, 8)
    expected = sm.OLS(y, X).fit_regularized(alpha=0.2, cnvrg_tol=1e-13, maxiter=5000)

    model = rs.PenalizedOLS(y, X, penalty="lasso", standardize=False, intercept=False)

    assert_allclose(model.fit(0.2).params, expected.params, atol=1e-5)


@SHAPES
def test_a_single_alpha_is_reached_along_the_path(shape):
    model = rs.PenalizedOLS(*simulate(*shape, rho=0.7))
    path = model.fit_path(tol=1e-9)
    between = np.sqrt(path.alphas[70] * path.alphas[71])

    assert_allclose(model.fit(path.alphas[70]).params, path.params.iloc[70], atol=1e-6)
    assert_allclose(path.at(path.alphas[70]).params, path.params.iloc[70], atol=1e-6)
    assert_allclose(path.at(between).params, model.fit(between).params, atol=1e-6)
    assert judge(model, path.at(between).params, between, "mcp", 3.0)[1] < 1e-7
    assert path.at(10 * path.alpha_max).selected.empty


def test_grid_may_be_unsorted():
    model = rs.PenalizedOLS(*simulate(50, 10))

    path = model.fit_path([0.1, 1, 0.3, 0.1])

    pd.testing.assert_frame_equal(path.params, model.fit_path([1, 0.3, 0.1]).params)


def test_path_says_why_it_ended():
    path = rs.PenalizedOLS(*simulate(60, 300)).fit_path(max_selected=3)

    assert len(path) < 100
    assert path.n_selected.max() <= 3
    assert "more than 3 columns" in path.stop


def test_iteration_limit_warns_once_and_names_the_alphas():
    model = rs.PenalizedOLS(*simulate(60, 40, rho=0.95))

    with pytest.warns(ConvergenceWarning, match=r"converge at alpha = \d") as caught:
        fit = model.fit(max_iter=1)

    assert len(caught) == 1
    assert caught[0].filename == __file__
    assert not fit.converged
    assert "did not converge" in str(fit.summary())
