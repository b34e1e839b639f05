"""Tests and intervals, against statsmodels and against loops in plain NumPy."""

import numpy as np
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from scipy import sparse, stats

import robustsparse as rs
from robustsparse.inference.evidence import Evidence
from tests.models.ols.support import simulate


def assert_same_table(fit, expected, rtol=1e-6):
    for name in ("bse", "tvalues"):
        assert_allclose(getattr(fit, name), getattr(expected, name), rtol=rtol)
    assert_allclose(fit.pvalues, expected.pvalues, rtol=100 * rtol, atol=1e-12)
    assert_allclose(fit.conf_int(0.1), expected.conf_int(0.1), rtol=rtol, atol=rtol)


@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("shape", [(40, 5), (230, 210)])
def test_no_penalty_gives_the_weighted_least_squares_table(shape, intercept):
    y, X = simulate(*shape)
    X += 2
    weights, offset = np.random.default_rng(1).uniform(0.5, 2, (2, y.size))

    model = rs.PenalizedOLS(y, X, weights=weights, offset=offset, intercept=intercept)
    fit = model.fit(0.0, cov_type="nonrobust")

    exog = sm.add_constant(X) if intercept else X
    assert_same_table(fit, sm.WLS(y - offset, exog, weights).fit(), 1e-4)
    assert dict(fit.summary().facts)["Standard errors"] == "classical"
    assert "mfdr" not in fit.summary_frame()


@pytest.mark.parametrize("family", ["binomial", "poisson"])
def test_no_penalty_gives_the_glm_table(family):
    y, X = simulate(200, 5, noise=5)
    y = (y > 1) * 1.0 if family == "binomial" else np.round(np.exp(y / 8))
    weights, offset = np.random.default_rng(1).uniform(0.5, 1.5, (2, y.size))

    fit = rs.PenalizedGLM(y, X + 1, family=family, weights=weights, offset=offset).fit(
        0, cov_type="nonrobust"
    )

    expected = sm.GLM(
        y,
        sm.add_constant(X + 1),
        getattr(sm.families, family.capitalize())(),
        offset=offset,
        var_weights=weights / weights.mean(),
    ).fit(tol=1e-12)
    assert_same_table(fit, expected, 1e-5)
    influence = expected.get_influence()
    assert_allclose(
        fit.get_influence().hat_matrix_diag, influence.hat_matrix_diag, 1e-5
    )
    assert_allclose(
        fit.get_influence().cooks_distance, influence.cooks_distance[0], 1e-4
    )


def test_no_penalty_gives_the_cox_table():
    y, X = simulate(120, 4, noise=5)
    time, rows = np.ceil(np.exp(y / 5) * 4), np.arange(120)
    options = {"status": rows % 4 > 0, "strata": rows % 3, "ties": "efron"}

    fit = rs.PenalizedPHReg(time, X, **options).fit(0, cov_type="nonrobust")

    assert_same_table(fit, sm.PHReg(time, X, **options).fit(), 1e-5)


def test_no_penalty_gives_hubers_errors():
    y, X = simulate(400, 4)
    y[::10] += 15 * (-1) ** np.arange(40)
    expected = sm.RLM(y, sm.add_constant(X)).fit()

    fit = rs.PenalizedRLM(y, X, scale=expected.scale).fit(0, cov_type="nonrobust")

    # statsmodels adds a correction of order p / n.
    assert_allclose(fit.bse, expected.bse, rtol=0.01)


def test_coefficients_that_the_data_cannot_fix_have_no_errors():
    y, X = simulate(50, 5)
    expected = sm.OLS(y, sm.add_constant(X[:, :4])).fit().bse
    X[:, 4] = X[:, 0] + X[:, 1]

    fit = rs.PenalizedOLS(y, X).fit(0, cov_type="nonrobust")

    assert fit.bse[["x1", "x2", "x5"]].isna().all()
    assert_allclose(fit.bse[["x3", "x4"]], expected[3:5])
    assert (
        "no standard errors" in rs.PenalizedOLS(y[:4], X[:4]).fit(0).summary().notes[-1]
    )


def test_with_rows_to_spare_tests_are_bonferronis_in_the_full_model():
    y, X = simulate(120, 12, noise=5)
    fit = rs.PenalizedOLS(y, X, unpenalized=["x12"]).fit(0.3, cov_type="nonrobust")
    full = sm.OLS(y, sm.add_constant(X)).fit()

    shown = (fit.params != 0).to_numpy()
    factor = np.array([1, *[11] * 11, 1])
    assert 4 < shown.sum() < 13
    assert_allclose(fit.debiased[shown], full.params[shown])
    assert_allclose(fit.bse[shown], full.bse[shown])
    assert_allclose(fit.pvalues[shown], np.minimum(factor * full.pvalues, 1)[shown])
    assert_allclose(fit.conf_int().loc["x12"], full.conf_int()[-1])
    assert fit.pvalues[~shown].isna().all()


@pytest.mark.parametrize("grouped", [False, True])
def test_double_selection_matches_a_search_by_brute_force(grouped):
    y, X = simulate(70, 40, rho=0.5)
    groups = np.arange(40) // (2 if grouped else 1)
    model = rs.PenalizedOLS(y, X, penalty="lasso", groups=groups)
    fit = model.fit(0.08, cov_type="nonrobust")
    core, df = {0, 1, 2, 3}, 70 - 5
    sigma = np.sqrt(sm.OLS(y, sm.add_constant(X[:, :4])).fit().scale)

    def exog(columns):
        return np.column_stack([np.ones(70), X[:, list(columns)]])

    def volume(own, controls):
        left = (
            X[:, own] - exog(controls) @ np.linalg.lstsq(exog(controls), X[:, own])[0]
        )
        return np.log(np.linalg.det(left.T @ left))

    expected = []
    for j in fit.support:
        own = np.flatnonzero(groups == groups[j])
        controls, price = core - {*own}, stats.chi2.isf(1 / 40, own.size)
        for added in range(df):
            others = set(range(40)) - controls - {*own}
            best = min(others, key=lambda k: volume(own, controls | {k}))
            gain = volume(own, controls) - volume(own, controls | {best})
            if (df - added) * gain < price:
                break
            controls.add(best)
        row = np.linalg.pinv(exog([j, *({*own} | controls) - {j}]))[1]
        expected.append((row @ y, sigma * np.linalg.norm(row)))

    assert fit.support.size > 8
    found = np.column_stack([fit.debiased, fit.bse])[fit.support + 1]
    assert_allclose(found, expected)


def test_a_column_with_a_near_copy_shares_its_star():
    y, X = simulate(80, 400)
    X[:, 300] = X[:, 0] + 0.01 * X[:, 300]

    fit = rs.PenalizedOLS(y, X).fit(0.3)

    pair = fit.selected.intersection(["x1", "x301"])
    assert (fit.pvalues[pair] > 0.05).all()
    assert (fit.pvalues[["x2", "x3", "x4"]] < 1e-6).all()
    signals = {frozenset(row.members): row.pvalue for row in fit.signals.itertuples()}
    assert signals[frozenset(["x1", "x301"])] < 1e-6
    assert len(signals) == 4


def test_noise_is_not_starred_for_effects_that_the_fit_lacks():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(400, 500))
    X[:, 9] = X[:, :4].sum(axis=1) + rng.normal(size=400)
    y = X[:, :4].sum(axis=1) + 0.3 * rng.normal(size=400)

    fit = rs.PenalizedOLS(y, X).fit(1.0)

    assert list(fit.selected) == ["x10"]
    assert fit.pvalues["x10"] > 0.05


@pytest.mark.parametrize("n_tests", [1, 20, 5000])
@pytest.mark.parametrize("df", [8.0, np.inf])
def test_intervals_agree_with_pvalues_and_hold_the_usual_ones(n_tests, df):
    t = np.linspace(-30, 30, 1201)[None]
    ones = np.ones(t.shape)
    evidence = Evidence(
        estimates=t,
        errors=ones,
        n_tests=n_tests * ones,
        df=df * ones,
        n_searched=n_tests,
        is_full=True,
        columns=None,
    )

    lower, upper = evidence.limits(0.05)

    assert ((lower * upper > 0) == (evidence.pvalues() < 0.05)).all()
    usual = stats.t.ppf(0.975, df) - 1e-9
    assert (np.minimum(t - lower, upper - t) >= usual).all()
    if df == np.inf:
        assert_allclose(upper[-1] - lower[-1], 2 * usual, rtol=1e-6)


def test_intervals_cover_given_selection():
    rng, threshold = np.random.default_rng(0), stats.norm.isf(0.5 / 100)
    for effect in (0.0, 1.0, 3.0):
        t = effect + rng.normal(size=400_000)
        t = t[np.abs(t) > threshold][None, :4000]
        ones = np.ones(t.shape)
        lower, upper = Evidence(
            estimates=t,
            errors=ones,
            n_tests=100 * ones,
            df=np.inf * ones,
            n_searched=100,
            is_full=True,
            columns=None,
        ).limits(0.05)
        assert 0.935 < np.mean((lower <= effect) & (effect <= upper)) < 0.985


def test_refit_shares_the_inference():
    y, X = simulate(60, 300)
    fit = rs.PenalizedOLS(y, X, penalty="lasso").fit(0.2)

    refit = fit.refit()

    for name in ("bse", "tvalues", "pvalues", "mfdr"):
        assert getattr(refit, name).equals(getattr(fit, name))
    for each in (fit, refit):
        table = each.summary_frame()
        assert table["coef"].between(table["[0.025"], table["0.975]"]).all()


def make_model(kind, y, X, **options):
    if kind == "linear":
        return rs.PenalizedOLS(y, X, **options)
    if kind == "logistic":
        return rs.PenalizedGLM(y > 1, X, family="binomial", **options)
    return rs.PenalizedPHReg(np.exp(y / 4), X, **options)


@pytest.mark.parametrize("storage", ["sparse", "memmap", "dask"])
@pytest.mark.parametrize(
    ("kind", "options"),
    [("linear", {}), ("linear", {"intercept": False}), ("logistic", {}), ("cox", {})],
)
def test_storage_changes_nothing(storage, kind, options, tmp_path):
    rng = np.random.default_rng(0)
    X = rng.normal(1, size=(150, 250)) * (rng.random((150, 250)) < 0.3)
    y = X[:, :3] @ [3, -3, 3] + rng.normal(size=150)
    options = options | {"weights": rng.uniform(0.5, 2, 150), "penalty": "lasso"}
    if storage == "memmap":
        np.save(tmp_path / "X.npy", X)
        stored = np.load(tmp_path / "X.npy", mmap_mode="r")
    elif storage == "dask":
        stored = pytest.importorskip("dask.array").from_array(X, chunks=(75, 250))
    else:
        stored = sparse.csc_array(X)
    alpha = {"linear": 0.15, "logistic": 0.06, "cox": 0.12}[kind]

    fit = make_model(kind, y, stored, **options).fit(alpha, alphas=[2 * alpha])
    before = fit.problem.matrix.passes
    table = fit.summary_frame()

    assert fit.problem.matrix.passes - before <= 12
    expected = make_model(kind, y, X, **options).fit(alpha).summary_frame()
    assert_allclose(table, expected, rtol=1e-4, atol=1e-5)


@pytest.mark.parametrize(
    "model", [rs.PenalizedOLS, rs.PenalizedRLM, rs.PenalizedQuantReg]
)
@pytest.mark.parametrize("shape", [(100, 6), (80, 250)])
@pytest.mark.parametrize("unit", [1e-150, 1e150])
def test_units_change_nothing(model, shape, unit):
    y, X = simulate(*shape)
    expected = model(y, X).fit(0.15)
    X = X.copy()
    X[:, 0], X[:, 1] = X[:, 0] * unit, X[:, 1] + 1e6

    fit = model(y * unit, X).fit(0.15 * (1 if model is rs.PenalizedQuantReg else unit))

    assert_allclose(fit.tvalues[1:], expected.tvalues[1:], rtol=1e-3)
    assert_allclose(fit.conf_int()[2:] / unit, expected.conf_int()[2:], rtol=1e-3)
    assert_allclose(fit.mfdr, expected.mfdr, atol=1e-3)
    assert_allclose(
        fit.get_influence().dffits, expected.get_influence().dffits, atol=1e-4
    )


@pytest.mark.parametrize("shape", [(100, 6), (40, 300)])
def test_an_exact_fit_stars_its_own_columns(shape):
    y, X = simulate(*shape, noise=0, signals=2)

    fit = rs.PenalizedOLS(y, X, penalty="lasso").fit(0.01)

    assert list(fit.pvalues[1:][lambda p: p < 0.05].index) == ["x1", "x2"]


def test_inference_outlives_the_data(tmp_path):
    y, X = simulate(60, 300)
    fit = rs.PenalizedOLS(y, X).fit(0.2)

    for each in (fit, fit.refit()):
        each.save(tmp_path / "fit", remove_data=True)
        loaded = rs.load(tmp_path / "fit")

        assert loaded.summary_frame(0.2).equals(each.summary_frame(0.2))
        assert loaded.mfdr.equals(fit.mfdr)
        assert_allclose(loaded.path.mfdr, fit.path.mfdr)
        for needs_rows in (loaded.stability, loaded.get_influence):
            with pytest.raises(ValueError, match="remove_data"):
                needs_rows()


def test_trimming_widens_the_errors_of_the_inliers():
    y, X = simulate(100, 5)
    y[:10] += 20

    fit = rs.PenalizedLTS(y, X).fit(0.1, cov_type="nonrobust")

    plain = sm.OLS(y[fit.inliers], sm.add_constant(X[fit.inliers])).fit()
    assert_allclose(fit.bse[:5], plain.bse[:5] / stats.truncnorm.var(-2.5, 2.5))
