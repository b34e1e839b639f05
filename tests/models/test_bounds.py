"""Bounds on the slopes."""

from functools import partial

import dask.array as da
import numpy as np
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from scipy import optimize, sparse
from scipy.special import expit

import robustsparse as rs
from robustsparse.sklearn import PenalizedRegressor
from tests.from_r.data import BIRTHS, BOSTON
from tests.penalty_formulas import GAMMA, penalty_slope

# Each model, its response given the linear predictor, and its scores and weights.
MODELS = {
    "linear": (
        rs.PenalizedOLS,
        lambda eta, rng: eta + rng.normal(size=eta.size),
        lambda y, eta: (y - eta, np.ones(y.size)),
    ),
    "huber": (
        partial(rs.PenalizedRLM, t=1.0, scale=1.0),
        lambda eta, rng: eta + rng.standard_t(4, eta.size),
        lambda y, eta: (np.clip(y - eta, -1, 1), np.ones(y.size)),
    ),
    "binomial": (
        rs.PenalizedGLM,
        lambda eta, rng: 1.0 * (rng.random(eta.size) < expit(eta)),
        lambda y, eta: (y - expit(eta), np.maximum(expit(eta) * expit(-eta), 1e-4)),
    ),
    "poisson": (
        partial(rs.PenalizedGLM, family="poisson"),
        lambda eta, rng: rng.poisson(np.exp(eta / 2)),
        lambda y, eta: (y - np.exp(eta), np.exp(eta)),
    ),
}


def draw(name, n, p, seed=0):
    rng = np.random.default_rng(seed)
    X = (rng.normal(size=(n, p)) + rng.normal(size=(n, 1)) / 2) * rng.uniform(1, 2, p)
    return MODELS[name][1](X[:, :4] @ [1, -1, 0.5, -0.5], rng), X


def violation(name, y, X, params, alpha, penalty, bounds):
    score, weights = MODELS[name][2](y, params[0] + X @ params[1:])
    Z, slopes = (X - X.mean(0)) / X.std(0), params[1:]
    size = abs(slopes) * X.std(0) * (weights @ Z**2 / y.size)
    slope, gradient = (
        penalty_slope(penalty, size, alpha, GAMMA[penalty]),
        score @ Z / y.size,
    )
    rise = (gradient - np.where(slopes < 0, -slope, slope))[slopes < bounds[1]]
    fall = (np.where(slopes > 0, slope, -slope) - gradient)[slopes > bounds[0]]
    return max(*rise, *fall, abs(score.mean()))


@pytest.mark.parametrize("bounds", [(0, np.inf), (-0.15, 0.3), (-0.2, 0)])
@pytest.mark.parametrize("penalty", ["lasso", "mcp", "scad"])
@pytest.mark.parametrize("shape", [(200, 30), (150, 1500)])
@pytest.mark.parametrize("name", MODELS)
def test_a_path_is_feasible_and_stationary(name, shape, penalty, bounds):
    y, X = draw(name, *shape)
    model = MODELS[name][0](y, X, penalty=penalty, bounds=bounds)
    path = model.fit_path(n_alphas=25, max_selected=30)
    params = path.params.to_numpy()
    assert bounds[0] <= params[:, 1:].min() <= params[:, 1:].max() <= bounds[1]
    assert path.n_selected[0] == 0 < path.n_selected[1]
    for alpha, row in zip(path.alphas, params, strict=True):
        assert (
            violation(name, y, X, row, alpha, penalty, bounds) < 1e-5 * path.alpha_max
        )


@pytest.mark.parametrize("shape", [(100, 20), (60, 90), (150, 250)])
def test_without_a_penalty_the_fit_is_non_negative_least_squares(shape):
    y, X = draw("linear", *shape)
    fit = rs.PenalizedOLS(y, X, bounds=(0, None), intercept=False).fit(0)
    assert_allclose(fit.params, optimize.nnls(X, y)[0], atol=1e-6)


def test_bounds_by_name_hold_unpenalised_columns_too():
    y, X = BOSTON
    bounds = {"rm": (0, 2.5), "nox": (-10, None), "crim": (0, None), "dis": (-9, 0)}
    model = rs.PenalizedOLS(y, X, bounds=bounds, unpenalized=["rm", "crim"])
    design = sm.add_constant(X)
    limits = np.array([bounds.get(name, (None, None)) for name in design], float).T
    limits = np.where(np.isnan(limits), [[-np.inf], [np.inf]], limits)
    expected = optimize.lsq_linear(design, y, tuple(limits), method="bvls").x
    assert_allclose(model.fit(0).params, expected, atol=1e-6)
    assert model.fit(0).at_bounds.tolist() == ["crim", "nox", "rm"]
    assert model.fit().params[["rm", "crim"]].tolist() == [2.5, 0]
    assert model.fit().refit().params["rm"] == 2.5


def test_one_pair_leaves_unpenalised_columns_free():
    fit = rs.PenalizedOLS(*BOSTON, bounds=(0, None), unpenalized="lstat").fit()
    assert fit.selected[fit.slopes[fit.support] < 0].tolist() == ["lstat"]


@pytest.mark.parametrize("kind", [sparse.csc_array, partial(da.from_array, chunks=100)])
@pytest.mark.parametrize("name", ["linear", "binomial"])
def test_every_kind_of_matrix_gives_one_tuned_fit(name, kind):
    y, X = draw(name, 150, 300)
    X *= abs(X) > 1
    model = partial(MODELS[name][0], y, penalty="lasso", bounds=(0, 0.1))
    dense, other = (model(exog).fit(cv=3) for exog in (X, kind(X)))
    assert_allclose(other.params, dense.params, atol=1e-6)
    assert dense.at_bounds.size
    assert other.at_bounds.equals(dense.at_bounds)


def test_sweeps_over_many_sparse_columns_keep_the_bounds():
    rng = np.random.default_rng(0)
    X = sparse.random_array((4000, 3000), density=0.003, rng=rng, format="csc")
    y = X @ rng.normal(size=3000) + rng.normal(size=4000) / 10
    model = rs.PenalizedOLS(y, X, penalty="lasso", bounds=(0, 1))
    fit = model.fit_path(n_alphas=8, alpha_min_ratio=0.003)
    params, alpha = fit.params.to_numpy()[-1], fit.alphas[-1]
    assert fit.n_selected[-2] > 1000
    assert (params[1:].min(), params[1:].max()) == (0, 1)
    assert violation("linear", y, X.toarray(), params, alpha, "lasso", (0, 1)) < 1e-5


def test_the_table_tests_no_slope_at_its_bound_and_the_rest_without_bounds(tmp_path):
    y, X = BIRTHS
    fit = rs.PenalizedGLM(y, X, bounds=(0, 1)).fit(0, cov_type="nonrobust")
    free = sm.Logit(y, sm.add_constant(X)).fit(disp=False)
    held = fit.params.index.isin(fit.at_bounds)
    assert fit.at_bounds.tolist() == ["age", "lwt", "ht", "ftv"]
    assert fit.pvalues[held].isna().all()
    assert fit.conf_int()[held].isna().all(axis=None)
    assert_allclose(fit.debiased, free.params, atol=1e-4)
    assert_allclose(fit.bse[~held], free.bse[~held], rtol=1e-3)
    assert "held at its bound" in str(fit.summary())
    fit.save(tmp_path / "fit")
    loaded = rs.load(tmp_path / "fit")
    assert loaded.at_bounds.equals(fit.at_bounds)
    assert loaded.path.at(0.001).params["ht"] == 1


def test_bounds_that_let_no_column_in_leave_the_intercept():
    y, X = BOSTON
    fit = rs.PenalizedOLS(y, X[["lstat", "crim"]], bounds=(0, None)).fit()
    assert_allclose(fit.params, [y.mean(), 0, 0])
    assert fit.converged


def test_the_estimator_takes_bounds():
    y, X = BOSTON
    assert PenalizedRegressor(bounds=(0, None)).fit(X, y).coef_.min() == 0
    with pytest.raises(ValueError, match="smooth loss"):
        PenalizedRegressor(loss="quantile", bounds=(0, None)).fit(X, y)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"bounds": (1, 2)}, "lower <= 0 <= upper"),
        ({"bounds": (np.nan, 2)}, "lower <= 0 <= upper"),
        ({"bounds": 0}, r"must be \(lower, upper\)"),
        ({"bounds": {"rm": (0, "1")}}, "bounds of 'rm' must be"),
        ({"bounds": {"rn": (0, 1)}}, "'rn'"),
        ({"bounds": (0, 1), "groups": {"rm": 1, "age": 1}}, "'rm' has bounds"),
    ],
)
def test_bad_bounds_are_refused(options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        rs.PenalizedOLS(*BOSTON, **options)
