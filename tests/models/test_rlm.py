"""PenalizedRLM against statsmodels and its optimality conditions."""

import numpy as np
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from scipy.integrate import quad

import robustsparse as rs
from tests.heavy_tails import simulate
from tests.penalty_formulas import penalty_slope


def huber(resid, threshold):
    size = np.abs(resid)
    return np.where(size < threshold, size**2 / 2, threshold * (size - threshold / 2))


@pytest.mark.parametrize("t", [1.345, 0.7])
def test_no_penalty_matches_statsmodels_at_the_same_scale(t):
    data = sm.datasets.stackloss.load_pandas()
    norm = sm.robust.norms.HuberT(t)
    theirs = sm.RLM(data.endog, sm.add_constant(data.exog), norm).fit(
        conv="coefs", tol=1e-12, maxiter=1000
    )

    fit = rs.PenalizedRLM(data.endog, data.exog, t=t, scale=theirs.scale).fit(alpha=0)

    assert_allclose(fit.params, theirs.params, rtol=1e-6)
    assert_allclose(fit.weights, theirs.weights, rtol=1e-6)


@pytest.mark.parametrize("l1_ratio", [1.0, 0.5])
@pytest.mark.parametrize("penalty", ["mcp", "scad", "lasso"])
@pytest.mark.parametrize(("nobs", "size"), [(50, 200), (400, 10)])
def test_fit_is_stationary(nobs, size, penalty, l1_ratio):
    x, y = simulate(nobs, size)
    model = rs.PenalizedRLM(y, x, penalty=penalty, l1_ratio=l1_ratio)

    fit = model.fit(alpha=0.12 / l1_ratio)

    coef = fit.params.to_numpy()[1:] * x.std(0)
    resid, ridge = y - fit.predict(x).to_numpy(), fit.alpha * (1 - l1_ratio)
    psi = np.clip(resid, -1.345 * fit.scale, 1.345 * fit.scale)
    gradient = psi @ (x - x.mean(0)) / x.std(0) / nobs - ridge * coef
    slopes = penalty_slope(penalty, np.abs(coef), 0.12)
    assert_allclose(psi.mean(), 0, atol=1e-7)
    assert_allclose(gradient[coef != 0], (np.sign(coef) * slopes)[coef != 0], atol=1e-7)
    assert np.abs(gradient[coef == 0]).max() <= 0.12 + 1e-7
    cost = fit.problem.penalty.value(coef, 0.12).sum() + ridge * coef @ coef / 2
    assert_allclose(fit.objective, huber(resid, fit.threshold).mean() + cost)


@pytest.mark.parametrize("groups", [None, [0, 0, 1, 1, 1, 2, 2, 3]])
def test_a_wide_threshold_is_least_squares(groups):
    x, y = simulate(100, 8)
    robust = rs.PenalizedRLM(y, x, t=100, groups=groups).fit(alpha=0.2)
    plain = rs.PenalizedOLS(y, x, groups=groups).fit(alpha=0.2)
    assert_allclose(robust.params, plain.params, atol=1e-6)


@pytest.mark.parametrize(("nobs", "size"), [(100, 1000), (500, 50), (40, 3)])
def test_the_scale_is_that_of_the_errors_not_of_the_response(nobs, size):
    scales = []
    for seed in range(8):
        rng = np.random.default_rng(seed)
        x = rng.normal(size=(nobs, size))
        y = x[:, :3] @ [8.0, 2.0, 1.5] + 0.5 * rng.normal(size=nobs)
        y[: nobs // 20] += 100
        scales.append(rs.PenalizedRLM(y, x).fit(alpha=10).scale)
    assert 0.42 < np.mean(scales) < 0.65


def test_the_likelihood_is_that_of_a_density():
    x, y = simulate(30, 3)
    fit = rs.PenalizedRLM(y, x, scale=2.0).fit(alpha=0.1)
    area, _ = quad(lambda r: np.exp(-huber(r / 2, 1.345)), -np.inf, np.inf)
    assert_allclose(fit.llf, -(huber(fit.resid / 2, 1.345) + np.log(area)).sum())


def test_a_mostly_exact_fit_warns_about_its_scale():
    x, _ = simulate(60, 4)
    y = 2 * x[:, 0]
    y[:6] += 1000

    with pytest.warns(rs.DataWarning, match="fits most values .* exactly"):
        fit = rs.PenalizedRLM(y, x).fit()

    assert_allclose(fit.params["x1"], 2, atol=0.3)


@pytest.mark.parametrize("option", ["t", "scale"])
@pytest.mark.parametrize("value", [0, -1.0, np.inf, np.nan, "mad", True])
def test_a_threshold_out_of_range_is_refused(option, value):
    x, y = simulate(20, 3)
    with pytest.raises(ValueError, match=f"{option} must be a finite number above 0"):
        rs.PenalizedRLM(y, x, **{option: value})


@pytest.mark.parametrize("seed", [9, 32, 52])
def test_a_wide_fit_sets_aside_a_wild_response_that_it_would_chase(seed):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(40, 300))
    y = rng.normal(size=40) + x[:, :3] @ [2, -2, 1.5]

    fits = [rs.PenalizedRLM(y, x).fit(0.05) for y[0] in (1e2, 1e6, 1e12, 1e300)]

    z = (x - x.mean(axis=0)) / x.std(axis=0)
    for fit in fits:
        assert (fit.alpha, fit.converged, fit.weights[0]) == (0.05, True, 0)
        assert abs(fit.fittedvalues[0]) < 15
        assert_allclose(fit.params, fits[0].params, atol=1e-3)
        pulls = fit.resid.clip(-fit.threshold, fit.threshold)[1:] @ z[1:] / 40
        slopes = penalty_slope("mcp", np.abs(fit.slopes * x.std(axis=0)), 0.05)
        assert (np.abs(pulls) <= slopes + 1e-6).all()
        assert "leaves out 1 wild response" in str(fit.summary())


@pytest.mark.parametrize("penalty", ["mcp", "scad"])
@pytest.mark.parametrize("shape", [(30, 100), (60, 50), (120, 300)])
@pytest.mark.parametrize("wild", [50, 1e6])
def test_no_fit_on_the_path_interpolates_a_wild_response(penalty, shape, wild):
    rng = np.random.default_rng(0)
    x = rng.normal(size=shape)
    mean = x[:, :3] @ [2, -1.5, 1]
    y = mean + 0.5 * rng.normal(size=len(x))
    y[0] += wild
    model = rs.PenalizedRLM(y, x, penalty=penalty)

    path = model.fit_path()

    assert len(path) == 100
    assert np.abs(path.predict().iloc[0] - mean[0]).max() < 12
    assert abs(path.at(path.alphas[-1]).fittedvalues[0] - mean[0]) < 12
    assert abs(model.fit().fittedvalues[0] - mean[0]) < 2


def test_a_huge_effect_on_a_few_rows_is_not_taken_for_wild_responses():
    x, y = simulate(100, 200)
    x[:, 7] = np.arange(100) < 4

    fit = rs.PenalizedRLM(y + 1e3 * x[:, 7], x).fit()

    assert fit.params["x8"] == pytest.approx(1e3, abs=3)
