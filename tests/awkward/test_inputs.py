"""Awkward numbers, degenerate designs and wrong arguments, for every model."""

import pickle
import random
from functools import cache

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from statsmodels.tools.sm_exceptions import ConvergenceWarning

import robustsparse as rs
from robustsparse.runtime import memory
from tests.awkward.cases import (
    CASES,
    NOBS,
    ROUTES,
    as_frame,
    cases,
    every,
    of_the_path_engine,
    penalized,
    real,
    trimming,
    weighted,
)
from tests.every_model import MODELS, assert_labelled_equal

routes = pytest.mark.parametrize("route", ROUTES)
# Each size takes another route, as the routes differ only before the numbers are read.
units = pytest.mark.parametrize(
    ("unit", "route"), list(zip([1e-150, 1e-8, 1e150], ROUTES, strict=True))
)


@cache
def _clean(index):
    return CASES[index].fit(*CASES[index].data())


def clean_fit(case):
    return _clean(CASES.index(case))


def slopes(values):
    return values.drop("Intercept", errors="ignore").to_numpy().T


def assert_same(fit, clean, units=1.0, tol=1e-6):
    """Compare the slopes and their errors, the selection and the outlier flags."""
    assert fit.converged
    assert np.count_nonzero(clean.slopes) >= 2
    assert_allclose(slopes(fit.params) / units, slopes(clean.params), atol=tol)
    assert_array_equal(fit.slopes != 0, clean.slopes != 0)
    assert_allclose(slopes(fit.bse) / units, slopes(clean.bse), rtol=1e3 * tol)
    assert list(getattr(fit, "outliers", [])) == list(getattr(clean, "outliers", []))
    assert_printable(fit)


def assert_printable(fit):
    assert np.isfinite(fit.params).all(axis=None)
    assert np.isfinite(fit.fittedvalues).all(axis=None)
    assert "nan" not in str(fit.summary()).split()


def predict(fit, X, route):
    return fit.predict(X if route == "array" else as_frame(X))


def test_every_public_model_has_a_case():
    assert {case.name for case in CASES} == set(MODELS)


@every
@units
def test_units_of_a_column(case, unit, route):
    y, X = case.data()
    factors = np.array([unit, 1, 1 / unit, 1])

    fit = case.fit(y, X * factors, route)

    assert_same(fit, clean_fit(case), 1 / factors)
    assert_allclose(predict(fit, X * factors, route), clean_fit(case).predict(X), 1e-5)


@cases(lambda case: case.response in ("real", "time"))
@units
def test_units_of_the_response(case, unit, route):
    y, X = case.data()
    change = unit if case.response == "real" else 1.0

    assert_same(case.fit(y * unit, X, route), clean_fit(case), change)


@every
@routes
def test_a_column_far_from_zero(case, route):
    y, X = case.data()
    X[:, [0, 2]] += 1e9

    fit = case.fit(y, X, route)

    assert_same(fit, clean_fit(case), tol=3e-6)
    assert_allclose(predict(fit, X, route), clean_fit(case).fittedvalues, 1e-5, 1e-5)


@real
def test_a_response_far_from_zero(case):
    y, X = case.data()

    assert_same(case.fit(y + 1e9, X), clean_fit(case), tol=3e-6)


@cases(
    lambda case: (
        case.response == "real"
        and case.name not in ("PenalizedOLS", "PenalizedMixedLM", "BestSubset")
    )
)
@pytest.mark.parametrize("wild", [-1e12, 1e300])
def test_the_size_of_wild_responses(case, wild):
    y, X = case.data()
    bad = np.arange(NOBS) % 10 == 0
    moderate = case.fit(np.where(bad, np.sign(wild) * 1e3, y), X)

    assert_same(case.fit(np.where(bad, wild, y), X), moderate, tol=1e-4)


@trimming
def test_the_size_of_wild_predictors(case):
    y, X = case.data()
    X[:3, 0] = 1e3
    moderate = case.fit(y, X.copy())
    X[:3, 0] = 1e12

    assert_same(case.fit(y, X), moderate)


@penalized
@routes
def test_constant_columns_get_zero(case, route):
    y, X = case.data()
    rounded = np.where(np.arange(NOBS) % 2, 0.3, 0.1 + 0.2)

    fit = case.fit(y, np.column_stack([X, 0 * y, rounded]), route)

    assert_allclose(fit.params[:-2], clean_fit(case).params, atol=1e-7)
    assert_allclose(fit.params[-2:], 0, atol=1e-7)
    assert dict(fit.summary().facts)["Constant columns"] == 2


@cases(lambda case: case.is_penalized and not case.is_mixed)
def test_a_twin_is_named_and_changes_no_prediction(case):
    y, X = case.data()

    fit = case.fit(y, X[:, [0, 1, 2, 3, 0]])

    assert_allclose(fit.fittedvalues, clean_fit(case).fittedvalues, 1e-5, 1e-6)
    assert any("'x1'" in note and "'x5'" in note for note in fit.summary().notes)


@cases(lambda case: case.response in ("real", "count"))
@routes
def test_a_constant_response(case, route):
    _, X = case.data()

    with pytest.warns(rs.DataWarning, match="constant|exact fit") as caught:
        fit = case.fit(np.full(NOBS, 3.0), X, route)

    assert len(caught) == 1
    assert not fit.slopes.any()
    assert_allclose(predict(fit, X, route), 3.0)
    assert_printable(fit)


@cases(lambda case: case.response in ("binary", "time"))
def test_a_constant_response_that_has_no_fit(case):
    with pytest.raises(ValueError, match=r"'y' (has 1|is constant)"):
        case.model(np.ones(NOBS), case.data()[1])


@cases(lambda case: case.response != "time")
def test_no_predictors_give_the_location(case):
    y, X = case.data()
    data, model = as_frame(X).assign(y=y), getattr(rs, case.name)
    resists = case.response == "real" and case.name != "PenalizedOLS"
    y += 100 * resists

    fit = case.solve(model.from_formula("y ~ 1", data.assign(y=y), **case.options))

    assert list(fit.params.index) == ["Intercept"]
    expected = (np.median(y), 0.01) if resists else (y.mean(), 1e-7)
    if case.response == "classes":
        expected = np.tile(pd.get_dummies(y).mean(), (NOBS, 1)), 1e-7
    assert_allclose(fit.predict(data), *expected)
    assert_printable(fit)
    with pytest.raises(ValueError, match="nothing to fit"):
        model.from_formula("y ~ 0", data, **case.options)


@every
def test_one_predictor(case):
    y, X = case.data()
    x = X[:, 0] - X[:, 1]

    fit = case.fit(y, x)

    assert 0.3 < np.ravel(fit.params.loc["x1"])[-1] < 3
    assert_allclose(fit.predict(x), fit.fittedvalues)
    assert_printable(fit)


@every
@pytest.mark.parametrize("nobs", [0, 1, 2])
def test_too_few_rows_to_tune(case, nobs):
    y, X = np.array([1.0, 0.0])[:nobs], np.array([[1.0], [3.0]])[:nobs]

    with pytest.raises(ValueError, match=f"n = {nobs}|two classes|one class"):
        case.model(y, X).fit()


@of_the_path_engine
def test_two_rows_at_a_given_alpha(case):
    fit = case.model(np.array([1.0, 0.0]), np.array([[1.0], [3.0]])).fit(100.0)

    assert fit.converged
    assert_printable(fit)


@cases(lambda case: not case.is_mixed)
def test_dummies_and_repeated_rows(case):
    y, X = case.data()
    X[:, 3] = np.arange(NOBS) % 8 == 0
    twice = np.tile(np.arange(NOBS), 2)

    fit = case.fit(y[twice], X[twice])

    assert fit.converged
    last = np.atleast_2d(fit.slopes)[-1]  # Of several classes, the highest.
    assert last[0] > 0 > last[1]
    assert_printable(fit)


@penalized
def test_a_level_absent_from_a_training_fold(case):
    y, X = case.data()
    folds = np.arange(NOBS) % 3
    site = np.where((folds == 0) & (np.arange(NOBS) < 24), "rare", "common")
    model = case.model(y, X).from_formula(
        "y ~ .", as_frame(X).assign(y=y, site=site), **case.options
    )

    fit = model.fit(cv=folds)

    assert np.isfinite(fit.cv["mean"]).all()


@cases(lambda case: case.response == "real" and not case.is_mixed)
def test_a_boolean_response(case):
    y, X = case.data()
    if case.trims:  # Half of the rows share a y, which is an exact fit.
        assert_array_equal(case.model(y > 0, X).endog, y > 0)
    else:
        assert case.fit(y > 0, X, "formula").params["x1"] > 0


@weighted
@routes
def test_zero_weights_drop_rows_and_their_scale_changes_nothing(case, route):
    y, X = case.data(72)
    weights = np.arange(72) % 4.0
    kept = weights > 0

    fit = case.fit(y, X, route, weights=100 * weights)

    assert_same(fit, case.fit(y[kept], X[kept], weights=weights[kept]))


@every
def test_unusable_weights(case):
    for weights in [-np.ones(NOBS), np.zeros(NOBS), np.full(NOBS, np.inf)]:
        with pytest.raises((ValueError, TypeError), match="weights"):
            case.model(*case.data(), weights=weights)


@penalized
def test_options_out_of_range(case):
    y, X = case.data()
    for options in [{"penalty": "mcp", "gamma": 1}, {"penalty": "scad", "gamma": 2}]:
        with pytest.raises(ValueError, match=r"gamma must be .* above"):
            case.model(y, X, **options)
    for name, value in [("alpha", -1), ("alpha", np.nan), ("cv", 1), ("seed", -1)]:
        with pytest.raises(ValueError, match=f"{name} must be"):
            case.model(y, X).fit(**{name: value})


@trimming
def test_dense_copies_that_cannot_fit_are_refused(case, monkeypatch):
    monkeypatch.setattr(memory, "_free_bytes", lambda: 30 * 10**6)
    calls = np.random.default_rng(0).integers(0, 3, (20_000, 100), dtype=np.int8)

    with pytest.raises(rs.DesignTooLargeError, match="20,000 rows and 100 columns"):
        case.model(np.arange(20_000.0), calls)


@every
def test_misspelt_keywords(case):
    for route in ROUTES:
        with pytest.raises(TypeError, match="mising"):
            case.model(*case.data(), route, mising="drop")
    with pytest.raises(TypeError, match="sead"):
        case.model(*case.data()).fit(sead=1)


@penalized
def test_an_unsorted_grid_and_a_single_alpha(case):
    model = case.model(*case.data())
    path = model.fit_path(n_alphas=12, alpha_min_ratio=0.1, tol=1e-8)

    shuffled = model.fit_path(np.roll(path.alphas, 5), tol=1e-8)

    assert_array_equal(shuffled.alphas, path.alphas)
    assert_allclose(shuffled.params, path.params, atol=1e-6)
    alpha = path.alphas[-1]
    assert_allclose(model.fit(alpha).params, path.at(alpha).params, atol=1e-6)


@penalized
def test_the_iteration_limit(case):
    y, X = case.data(120, 12)
    model = case.model(y, X + 3 * X[:, :1])

    with pytest.warns(ConvergenceWarning, match="alpha") as caught:
        fit = model.fit(1e-3, alphas=[1.0, 0.03], max_iter=1)

    assert len(caught) == 1
    assert not fit.converged


@every
@routes
def test_edits_after_the_fit(case, route):
    y, X = case.data()
    data, clean = as_frame(X).assign(y=y), clean_fit(case)
    model = getattr(rs, case.name)
    if route == "formula":
        fit = case.solve(model.from_formula("y ~ .", data, **case.options))
    else:
        given = (y, X) if route == "array" else (data.y, data.iloc[:, :4])
        fit = case.solve(model(*given, **case.options))

    y[3:9], X[3:9], data.iloc[3:9] = 1.0, 7.0, 1.0

    for name in ["params", "fittedvalues", "resid"]:
        assert_allclose(getattr(fit, name), getattr(clean, name), atol=1e-7)
    for later in [
        lambda fit: fit.summary_frame().select_dtypes(float),
        lambda fit: fit.get_influence().summary_frame().select_dtypes(float),
        lambda fit: case.solve(fit.model).params,
    ]:
        try:
            assert_allclose(later(fit), later(clean), 1e-5, 1e-7)
        except ValueError as error:
            assert "exog has changed" in str(error)


@penalized
def test_an_edit_between_the_model_and_its_fit(case):
    y, X = case.data()
    model = case.model(y, X)

    X[20, 1] = 50.0

    with pytest.raises(ValueError, match="exog has changed"):
        model.fit()


def test_a_first_fit_checks_every_row():
    y, X = CASES[0].data(20_000)
    model = rs.PenalizedOLS(y, X)

    X[1, 1] = 50.0

    with pytest.raises(ValueError, match="exog has changed"):
        model.fit()


@every
def test_seeds_pickles_and_the_callers_state(case):
    y, X = case.data()
    y.flags.writeable = X.flags.writeable = False
    before = pickle.dumps((np.random.get_state(), random.getstate()))  # noqa: NPY002

    first, second = (case.solve(case.model(y, X), seed=5, n_jobs=k) for k in (1, 2))

    assert before == pickle.dumps((np.random.get_state(), random.getstate()))  # noqa: NPY002
    assert_labelled_equal(first.params, second.params, check_exact=True)
    assert_array_equal(pickle.loads(pickle.dumps(first)).predict(X), first.predict(X))


@every
@pytest.mark.parametrize("route", ["frame", "array"])
def test_gaps_and_infinity(case, route):
    y, X = case.data()
    fit, holed = clean_fit(case), np.vstack([X, [np.nan, 0, 0, 0]])
    with pytest.raises(ValueError, match=r"Missing values.*'x1'"):
        case.model(np.append(y, 1), holed, route)

    dropped = case.fit(np.append(y, 1), holed, route, missing="drop")

    assert_same(dropped, fit)
    predicted = predict(dropped, holed, route).to_numpy()
    assert_allclose(predicted[:-1], fit.predict(X), 1e-6)
    assert np.isnan(predicted[-1]).all()
    holed[-1, 0] = np.inf
    with pytest.raises(ValueError, match=f"Infinity.*'x1'.*row {NOBS}"):
        predict(dropped, holed, route)
