"""The pure ridge."""

from functools import partial

import dask.array as da
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, sparse
from scipy.special import expit
from statsmodels.tools.sm_exceptions import ConvergenceWarning

import robustsparse as rs
from tests.from_r.data import BOSTON, assert_same_params, public, stored
from tests.models.test_families import DATA, OBJECTS

SHAPES = [(120, 15), (40, 90), (50, 400)]


def draw(n, p, seed=0):
    """Return a response with many small effects, and correlated columns with zeros."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, p)) + rng.normal(size=(n, 3)) @ rng.normal(size=(3, p))
    X *= (rng.random((n, p)) < 0.6) * rng.uniform(0.5, 2, p)
    return X @ rng.normal(size=p) / np.sqrt(p) + rng.normal(size=n), X


def closed_form(y, X, alpha, ridge, weights):
    """Return the intercept and slopes, and the leverages; `ridge` is on X's scale."""
    design = np.column_stack([np.ones(len(y)), X])
    weighted = design.T * weights / weights.sum()
    solver = np.linalg.solve(weighted @ design + alpha * np.diag([0, *ridge]), weighted)
    return solver @ y, np.diag(design @ solver)


@pytest.mark.parametrize("standardize", [True, False])
@pytest.mark.parametrize("kind", [np.asarray, sparse.csc_array, da.from_array])
@pytest.mark.parametrize("shape", SHAPES)
def test_least_squares_has_its_closed_form(shape, kind, standardize):
    y, X = draw(*shape)
    rows, columns = 1.0 + np.arange(len(y)) % 3, np.arange(shape[1]) % 7 / 2
    columns[7:] += 0.5
    fit = rs.PenalizedOLS(
        y,
        kind(X),
        l1_ratio=0,
        weights=rows,
        penalty_weights=columns,
        standardize=standardize,
    ).fit(0.3)
    variances = np.cov(X.T, aweights=rows, ddof=0).diagonal() if standardize else 1.0
    params, hat = closed_form(y, X, 0.3, columns * variances, rows)
    assert_allclose(fit.params, params, atol=1e-9)
    assert_allclose(fit.get_influence().hat_matrix_diag, hat, atol=1e-9)
    assert_allclose(fit.df_resid, len(y) - hat.sum())
    assert fit.converged


@pytest.mark.parametrize("shape", SHAPES)
def test_tuning_finds_the_best_alpha_of_a_plain_cross_validation(shape):
    (y, X), folds = draw(*shape), np.arange(shape[0]) % 4
    fit = rs.PenalizedOLS(y, X, l1_ratio=0).fit(cv=folds)

    def score(alpha):
        errors = np.empty(len(y))
        for test in folds == np.arange(4)[:, None]:
            params = closed_form(y, X, alpha, X[~test].var(0), 1.0 * ~test)[0]
            errors[test] = (y - params[0] - X @ params[1:])[test]
        return np.mean(errors**2)

    assert_allclose(fit.tuning.score, score(fit.alpha))
    assert fit.tuning.score < 1.002 * min(map(score, np.geomspace(1e-4, 1e4, 17)))


@pytest.mark.parametrize("size", [6, 250])
def test_unstandardised_columns_may_differ_vastly_in_size(size):
    y, X = draw(60, size)
    sizes = np.append([1e-8, 1e8], np.ones(size - 2))
    model = rs.PenalizedOLS(y, X * sizes, l1_ratio=0, standardize=False)
    expected = closed_form(y, X, 0.3, 1 / sizes**2, np.ones(60))[0]
    assert_allclose(model.fit(0.3).slopes * sizes, expected[1:], atol=1e-7)
    # A ridge beyond floating point cannot be checked, and must not derail the solver.
    with pytest.warns(ConvergenceWarning, match="did not converge"):
        assert_allclose(model.fit(1e295).slopes, 0, atol=1e-200)


def test_collinear_spectra_get_a_very_small_ridge():
    meats = public("modeldata", "meats")
    fit = rs.PenalizedOLS(meats["fat"], meats.iloc[:, :100], l1_ratio=0).fit()
    assert fit.alpha < 1e-4
    assert fit.rsquared_cv > 0.94


@pytest.mark.parametrize("name", OBJECTS)
def test_families_match_glum(name):
    glum, (y, X) = stored("glum"), DATA[name]
    model = rs.PenalizedGLM(y, X, family=OBJECTS[name], l1_ratio=0)
    path = model.fit_path(glum["alphas"], tol=1e-9)
    assert_same_params(path.params, np.array(glum[f"{name} ridge"]), X)


@pytest.mark.parametrize("kind", [np.asarray, sparse.csc_array])
@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("name", ["binomial", "huber", "cox"])
def test_smooth_losses_are_stationary(name, shape, kind):
    y, X = draw(*shape)
    model, endog = {
        "binomial": (rs.PenalizedGLM, y > 0),
        "huber": (partial(rs.PenalizedRLM, t=1.0, scale=0.5), y),
        "cox": (rs.PenalizedPHReg, np.exp(-y)),
    }[name]
    fit = model(endog, kind(X), l1_ratio=0, unpenalized="x1").fit(cv=3)
    linear, at_risk = fit.intercept + X @ fit.slopes, y <= y[:, None]
    score = {
        "binomial": lambda: endog - expit(linear),
        "huber": lambda: np.clip(y - linear, -0.5, 0.5),
        "cox": lambda: 1 - np.exp(linear) * (1 / (at_risk @ np.exp(linear)) @ at_risk),
    }[name]()
    ridge = fit.alpha * fit.slopes * X.std(0) * (np.arange(shape[1]) > 0)
    assert_allclose(score @ (X - X.mean(0)) / X.std(0) / len(y), ridge, atol=1e-8)
    assert "ridge" in str(fit.summary())


@pytest.mark.filterwarnings("ignore:Values in x were outside")  # From an older SLSQP.
@pytest.mark.parametrize("shape", SHAPES)
def test_a_quantile_ridge_closes_its_duality_gap(shape):
    y, X = draw(*shape)
    fit = rs.PenalizedQuantReg(y, X, q=0.3, l1_ratio=0).fit(0.5)
    Z, ridge, n = (X - X.mean(0)) / X.std(0), 0.5 / fit.sparsity, len(y)
    resid, coef = fit.resid.to_numpy(), fit.slopes * X.std(0)
    primal = np.mean(resid * (0.3 - (resid < 0))) + ridge * coef @ coef / 2
    kernel = Z @ Z.T / ridge / n
    dual = optimize.minimize(
        lambda s: (s @ kernel @ s / 2 - s @ y, kernel @ s - y),
        np.zeros(n),
        jac=True,
        bounds=[(-0.7, 0.3)] * n,
        constraints=optimize.LinearConstraint(np.ones(n), 0, 0),
        options={"ftol": 1e-12, "maxiter": 1000},
    )
    assert_allclose(primal, -dual.fun / n, rtol=1e-6)


@pytest.mark.parametrize("shape", SHAPES)
def test_a_ridge_takes_bounds(shape):
    y, X = draw(*shape)
    fit = rs.PenalizedOLS(y, X, l1_ratio=0, bounds=(0, None)).fit(0.3)
    stacked = np.vstack([X - X.mean(0), np.diag(X.std(0)) * np.sqrt(0.3 * len(y))])
    expected = optimize.nnls(stacked, np.append(y - y.mean(), np.zeros(shape[1])))[0]
    assert_allclose(fit.slopes, expected, atol=1e-7)


def test_separable_classes_do_not_end_a_ridge_path():
    y, X = draw(40, 300)
    path = rs.PenalizedGLM(y > 0, X, l1_ratio=0).fit_path()
    assert len(path) == 100
    assert path.converged.all()


@pytest.mark.parametrize("remove_data", [False, True])
def test_a_wide_ridge_has_no_tests_and_is_saved_whole(remove_data, tmp_path):
    y, X = draw(40, 300)
    fit = rs.PenalizedOLS(y, X, l1_ratio=0).fit(cv=3)
    assert fit.pvalues.isna().all()
    assert fit.signals.empty
    assert "There are no tests" in str(fit.summary())
    fit.save(tmp_path / "fit", remove_data=remove_data)
    loaded = rs.load(tmp_path / "fit")
    assert str(loaded.summary()) == str(fit.summary())
    assert loaded.aic == fit.aic


@pytest.mark.parametrize("unit", [1e-100, 1e100])
def test_a_ridge_does_not_depend_on_the_units_of_y(unit):
    y, X = draw(40, 300)
    plain, scaled = (rs.PenalizedOLS(v, X, l1_ratio=0).fit(cv=3) for v in (y, y * unit))
    assert_allclose(scaled.params / unit, plain.params, atol=1e-9)


def test_what_a_ridge_cannot_do_is_refused():
    with pytest.raises(ValueError, match="counts the selected columns"):
        rs.PenalizedOLS(*BOSTON, l1_ratio=0).fit(select="bic")
    with pytest.raises(ValueError, match="takes no groups"):
        rs.PenalizedOLS(*BOSTON, l1_ratio=0, groups="terms")
    with pytest.raises(ValueError, match="takes neither"):
        rs.PenalizedLTS(*BOSTON, l1_ratio=0)
