"""False discovery rates, stability and influence."""

import joblib
import numpy as np
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from scipy import stats

import robustsparse as rs
from tests import reference
from tests.models.ols.support import simulate


@pytest.mark.parametrize("name", ["lasso", "scad", "scad_unpenalized", "mcp_ridge"])
def test_mfdr_matches_ncvreg(name):
    case = reference.case("gaussian_hitters", name)
    options = {k: v for k, v in case["options"].items() if k != "family"}
    formula = reference.read("gaussian_hitters")["formula"]
    data = reference.frame("gaussian_hitters")

    path = rs.PenalizedOLS.from_formula(formula, data, **options).fit_path(
        case["alphas"], tol=1e-10
    )

    # Elsewhere a non-convex path may have reached another local minimum.
    same = np.isclose(path.objective, case["objective"], rtol=1e-8)
    same &= path.n_selected == case["n_nonzero"]
    assert same.sum() >= 50
    for ours, theirs in [(path.mfdr, "rate"), (path.expected_false, "expected_false")]:
        assert_allclose(ours[same], np.array(case["mfdr"][theirs])[same], 1e-5, 1e-9)
    stored = {int(i): v for i, v in case["local_mfdr"].items() if same[int(i)]}
    assert stored
    for index, local in stored.items():
        rates = path.at(path.alphas[index]).mfdr.dropna()
        assert list(rates.index) == local["names"]
        least = np.exp(-np.square(local["z"]) / 2)
        assert_allclose(rates, np.maximum(local["mfdr"], least), atol=3e-3)


def null_share(z):
    quartiles = stats.iqr(z) / 1.34
    bandwidth = 0.9 * min(z.std(ddof=1), quartiles) * z.size**-0.2
    density = stats.norm.pdf(z[:, None], z, bandwidth).mean(axis=1)
    return np.minimum(stats.norm.pdf(z) / np.minimum(density, stats.norm.pdf(0)), 1)


def test_noise_is_no_discovery_in_a_fit_that_nearly_separates():
    X = np.random.default_rng(0).normal(size=(150, 51))
    y = np.arange(150) < 50
    X[:, 0] += 10 * y

    fit = rs.PenalizedGLM(y, X, family="binomial", penalty="lasso").fit(0.015)

    effect, *noise = fit.mfdr.dropna()
    assert effect < 0.01
    assert min(noise) > 0.8


def test_logistic_mfdr_uses_each_columns_curvature():
    y, X = simulate(200, 80, noise=3)
    fit = rs.PenalizedGLM(y > 1, X, family="binomial", penalty="lasso").fit(0.06)

    Z, mean = stats.zscore(X), fit.fittedvalues.to_numpy()
    curvature = (mean * (1 - mean)) @ Z**2 / 200
    pull = ((y > 1) - mean) @ Z / 200 + curvature * fit.slopes * X.std(axis=0)
    assert_allclose(
        fit.mfdr[1:], null_share(pull / np.sqrt(curvature / 200)), atol=1e-3
    )
    expected = 2 * stats.norm.sf(0.06 / np.sqrt(curvature / 200)).sum()
    assert expected < fit.df_model
    assert_allclose(fit.path.expected_false[-1], expected, rtol=1e-3)


def test_group_mfdr_counts_groups():
    y, X = simulate(200, 90, rho=0, signals=3)
    fit = rs.PenalizedOLS(y, X, groups=np.arange(90) // 3).fit(0.12)

    rates = fit.mfdr.to_numpy()[1:].reshape(30, 3)
    assert (rates == rates[:, :1]).all()
    assert rates[0, 0] < 1e-6 < 0.5 < np.median(rates)
    variance = fit.ssr / fit.df_resid
    expected = 30 * stats.chi2.sf(200 * 3 * 0.12**2 / variance, 3)
    assert_allclose(fit.path.expected_false[-1], min(expected, fit.df_model / 3), 1e-3)


@pytest.mark.parametrize("shape", [(61, 12), (50, 220)])
def test_stability_equals_fits_of_each_half(shape):
    y, X = simulate(*shape)
    fit = rs.PenalizedOLS(y, X, penalty="lasso", unpenalized=["x1"]).fit(0.3)

    found = fit.stability(24, threshold=0.75, seed=3)

    rng, chosen = np.random.default_rng(3), []
    for _ in range(12):
        order = rng.permutation(y.size)
        for rows in (order[::2], order[1::2]):
            half = rs.PenalizedOLS(
                y[rows], X[rows], penalty="lasso", unpenalized=["x1"]
            )
            chosen.append(half.fit(0.3).slopes[1:] != 0)
    assert_allclose(found.frequency, np.mean(chosen, axis=0), atol=1.01 / 24)
    size = np.sum(chosen) / 24
    assert_allclose(found.expected_false, size**2 / (0.5 * (shape[1] - 1)), rtol=0.02)
    assert list(found.selected) == ["x2", "x3", "x4"]
    assert found.summary_frame()["stable"].sum() == 3


def test_stability_is_the_same_on_any_backend_and_obeys_max_selected():
    y, X = simulate(60, 220)
    fit = rs.PenalizedOLS(y, X).fit(0.1)

    found = fit.stability(4, max_selected=6, n_jobs=2)

    with joblib.parallel_config(backend="sequential"):
        spread = fit.refit().stability(4, max_selected=6)
    assert found.frequency.equals(spread.frequency)
    assert 0 < found.mean_selected <= 6
    assert found.n_stopped == spread.n_stopped == 4


@pytest.mark.parametrize(
    "options", [{"n_subsamples": 5}, {"threshold": 0.5}, {"max_selected": -1}]
)
def test_stability_refuses_bad_options(options):
    fit = rs.PenalizedOLS(*simulate(30, 5)).fit(0.1)
    with pytest.raises(ValueError, match=next(iter(options))):
        fit.stability(**options)


def test_influence_of_a_refit_is_that_of_least_squares():
    y, X = simulate(50, 200)
    fit = rs.PenalizedOLS(y, X).fit(0.3).refit()

    ours = fit.get_influence().summary_frame()

    expected = sm.OLS(y, sm.add_constant(X[:, fit.support])).fit().get_influence()
    shared = ours.columns.drop("resid")
    assert_allclose(ours[shared], expected.summary_frame()[shared], rtol=1e-5)


def test_leverage_is_the_derivative_of_a_rows_own_fitted_value():
    y, X = simulate(30, 60)
    weights = np.linspace(1, 3, 30)

    def fit(y):
        return rs.PenalizedOLS(
            y, X, penalty="lasso", l1_ratio=0.3, weights=weights
        ).fit(0.5)

    moved = fit(y + 1e-3 * (np.arange(30) == 7)).fittedvalues - fit(y).fittedvalues

    assert_allclose(fit(y).get_influence().hat_matrix_diag[7], moved[7] / 1e-3, 1e-3)


def test_a_row_with_a_column_of_its_own_has_no_studentised_residual():
    y, X = simulate(30, 5)
    X[:, 4] = np.arange(30) == 3

    frame = rs.PenalizedOLS(y, X).fit(0).get_influence().summary_frame()

    assert frame["hat_diag"][3] == 1
    assert list(frame.index[frame["cooks_d"].isna()]) == [3]
