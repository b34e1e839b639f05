"""Awkward data and wrong arguments."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from sklearn.metrics import r2_score

import robustsparse as rs
from tests.models.ols.support import simulate

SHAPES = pytest.mark.parametrize("shape", [(80, 10), (50, 400)], ids=["tall", "wide"])


@pytest.fixture
def data():
    y, X = simulate(60, 4)
    frame = pd.DataFrame(X, columns=["age", "dose", "size", "rate"])
    return frame.assign(site=list("abc") * 20, y=y)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"penalty": "ridge"}, "penalty must be one of"),
        ({"gamma": 1}, "gamma must be .* above 1"),
        ({"gamma": [3, np.nan]}, "gamma must be .* above 1"),
        ({"gamma": []}, "gamma must be"),
        ({"penalty": "scad", "gamma": 2}, "gamma must be .* above 2"),
        ({"penalty": rs.MCP(), "gamma": 4}, "its own gamma"),
        ({"l1_ratio": -0.1}, "l1_ratio must be from 0 to 1"),
        ({"unpenalized": ["dosse"]}, "unpenalized names 'dosse'.*mean 'dose'"),
        ({"penalty_weights": {"sight": 1}}, "penalty_weights names 'sight'"),
        ({"penalty_weights": {"age": -1}}, "at least 0, but 'age' has -1"),
        ({"penalty_weights": [1, 2]}, "each of the 6 columns"),
        ({"groups": "factors"}, 'groups must be "terms"'),
        ({"weights": np.zeros(60)}, "weight"),
        ({"weights": -np.ones(60)}, "weight"),
    ],
)
def test_wrong_model_option(data, options, message):
    with pytest.raises(ValueError, match=message):
        rs.PenalizedOLS.from_formula("y ~ .", data, **options)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"alpha": -1}, "alpha must be finite and at least 0"),
        ({"alpha": np.nan}, "alpha must be finite and at least 0"),
        ({"alphas": [1, -1]}, "alphas must be finite and at least 0, not -1"),
        ({"alphas": []}, "alphas must be a list"),
        ({"select": "best"}, "select must be one of"),
        ({"cv": 1}, "cv must be from 2 to 60"),
        ({"cv": 61}, "cv must be from 2 to 60"),
        ({"cv": np.zeros(60)}, "at least 2 folds"),
        ({"cv": np.arange(59) % 3}, "cv"),
        ({"cv": pd.Series(np.arange(60) % 3, index=range(1, 61))}, "index"),
        ({"cv": [([0, 1, 2], [2, 3])]}, "trains on a test row"),
        ({"cv": [([0, 1, 2], [60])]}, "positions from 0 to 59"),
        ({"cv": np.arange(60) % 3, "repeats": 2}, "repeats=2 needs"),
        ({"repeats": 0}, "repeats must be an integer, at least 1"),
        ({"scoring": "auc"}, "scoring must be one of"),
        ({"scoring": "mae", "select": "bic"}, "scoring is for cross-validation"),
        ({"scoring": r2_score}, "less is better"),
        ({"tol": 0}, "tol must be above 0"),
        ({"max_iter": 0}, "max_iter must be"),
        ({"n_jobs": 0}, "n_jobs must be"),
        ({"seed": -1}, "seed must be"),
    ],
)
def test_wrong_fit_option(data, options, message):
    with pytest.raises(ValueError, match=message):
        rs.PenalizedOLS.from_formula("y ~ .", data).fit(**options)


def test_misspelt_keywords_and_a_path_of_several_gammas(data):
    with pytest.raises(TypeError, match="penality"):
        rs.PenalizedOLS.from_formula("y ~ .", data, penality="scad")
    model = rs.PenalizedOLS.from_formula("y ~ .", data, gamma=[2, 3])
    with pytest.raises(TypeError, match="folds"):
        model.fit(folds=5)
    with pytest.raises(ValueError, match="one gamma"):
        model.fit_path()


def test_options_by_name(data):
    model = rs.PenalizedOLS.from_formula(
        "y ~ .",
        data,
        penalty_weights={"site[T.c]": 3, "site": 2, "age": 0.5},
        unpenalized="rate",
        groups={"dose": "a", "size": "a"},
    )

    weights = dict(zip(model.design.names, model.penalty_weights, strict=True))
    groups = pd.Series(model.groups, model.design.names)
    expected = {"site[T.b]": 2, "site[T.c]": 3, "age": 0.5, "rate": 0}
    assert weights == expected | {"dose": 1, "size": 1}
    assert list(groups.index[groups.duplicated(keep=False)]) == ["dose", "size"]
    assert list(model.fit(100).selected) == ["rate"]


@SHAPES
@pytest.mark.parametrize("factor", [1e-150, 1e-8, 1e150])
@pytest.mark.parametrize("select", ["cv1se", "ebic"])
def test_units_change_nothing(shape, factor, select):
    y, X = simulate(*shape)
    expected = rs.PenalizedOLS(y, X).fit(select=select, cv=4)

    scaled_y = rs.PenalizedOLS(y * factor, X).fit(select=select, cv=4)
    scaled_x = rs.PenalizedOLS(y, X * factor).fit(select=select, cv=4)

    assert_allclose(scaled_y.params / factor, expected.params, atol=1e-7)
    assert_allclose(scaled_x.slopes * factor, expected.slopes, atol=1e-7)
    assert scaled_y.rsquared == pytest.approx(expected.rsquared)


@pytest.mark.parametrize("factor", [1e-200, 1e200])
def test_response_whose_square_is_out_of_range(factor):
    y, X = simulate(30, 5)

    with pytest.raises(ValueError, match="beyond floating point"):
        rs.PenalizedOLS(y * factor, X).fit()


@pytest.mark.parametrize("shape", [(3000, 10), (50, 400)], ids=["tall", "wide"])
def test_distant_origin_changes_nothing(shape):
    y, X = simulate(*shape)
    expected = rs.PenalizedOLS(y, X).fit(cv=4)

    fit = rs.PenalizedOLS(y + 1e9, X + 1e9).fit(cv=4)

    assert_allclose(fit.slopes, expected.slopes, atol=1e-6)
    assert_allclose(fit.resid, expected.resid, atol=1e-5)


@SHAPES
def test_constant_columns_get_zero(shape):
    y, X = simulate(*shape)
    rounded = np.where(np.arange(len(y)) % 2, 0.3, 0.1 + 0.2)

    fit = rs.PenalizedOLS(y, np.column_stack([X, 0 * y, rounded])).fit(cv=4)

    assert_allclose(fit.params, [*rs.PenalizedOLS(y, X).fit(cv=4).params, 0, 0], 1e-7)
    assert dict(fit.summary().facts)["Constant columns"] == 2


def test_users_column_of_ones_is_the_intercept(data):
    X = data[["age", "dose", "size", "rate"]]

    fit = rs.PenalizedOLS(
        data.y, sm.add_constant(X), penalty_weights=[1, 1, 2, 1]
    ).fit()

    expected = rs.PenalizedOLS(data.y, X, penalty_weights=[1, 1, 2, 1]).fit()
    assert_allclose(fit.params, expected.params)
    assert fit.summary_frame().index[0] == "const"
    assert "const" not in fit.selected
    assert "Constant columns" not in str(fit.summary())


@SHAPES
def test_summary_names_the_twins_of_a_selected_column(shape):
    y, X = simulate(*shape)
    X[:, 7], X[:, 8], X[:, 9] = X[:, 0], 2 - X[:, 0], X[:, 0] + 1e-5 * X[:, 9]

    fit = rs.PenalizedOLS(y, X, penalty_weights={"x10": 2}).fit(0.3)

    ((name, others),) = fit.twins.items()
    assert {name, *others} == {"x1", "x8", "x9"}
    assert f"'{name}' with '{others[0]}', '{others[1]}'" in fit.summary().notes[0]


@SHAPES
@pytest.mark.parametrize("options", [{}, {"alpha": 0.1}, {"select": "bic"}])
def test_constant_response(shape, options):
    _, X = simulate(*shape)

    with pytest.warns(rs.DataWarning, match="constant") as caught:
        fit = rs.PenalizedOLS(np.full(len(X), 0.1), X).fit(**options)

    assert len(caught) == 1
    assert list(fit.params) == [0.1] + [0] * X.shape[1]
    assert "0 of" in str(fit.summary())


@pytest.mark.parametrize("formula", ["y ~ 1", "y ~ age"])
def test_one_predictor_or_none(data, formula):
    fit = rs.PenalizedOLS.from_formula(formula, data).fit()

    assert_allclose(fit.params, sm.OLS.from_formula(formula, data).fit().params, 0.2)
    assert_allclose(fit.refit().params, sm.OLS.from_formula(formula, data).fit().params)
    assert "Intercept" in str(fit.summary())


def test_few_rows():
    y, X = simulate(6, 4)
    assert rs.PenalizedOLS(y, X).fit().tuning.n_folds == 6
    model = rs.PenalizedOLS(y[:2], X[:2])

    assert_allclose(model.fit(1e-3).fittedvalues, y[:2])
    with pytest.raises(ValueError, match=r"at least 3 rows, but n = 2 \(p = 4\)"):
        model.fit()


@SHAPES
def test_zero_weights_drop_rows_and_their_scale_changes_nothing(shape):
    y, X = simulate(*shape)
    weights = np.arange(len(y)) % 5.0
    kept = weights > 0

    fit = rs.PenalizedOLS(y, X, weights=100 * weights).fit(cv=4)

    expected = rs.PenalizedOLS(y[kept], X[kept], weights=weights[kept]).fit(cv=4)
    assert_allclose(fit.params, expected.params, atol=1e-8)
    assert (fit.nobs, fit.aic) == (kept.sum(), pytest.approx(expected.aic))
