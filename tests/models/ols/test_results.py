"""What a fit and a path report, and how they outlive their data."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import robustsparse as rs
from robustsparse.results import selection
from tests import reference
from tests.models.ols.support import simulate


@pytest.fixture(scope="module")
def hitters():
    return reference.frame("gaussian_hitters")


@pytest.fixture(scope="module")
def fit(hitters):
    formula = "np.log(Salary) ~ bs(Years, df=4) + Hits * Division + League + Errors"
    return rs.PenalizedOLS.from_formula(formula, hitters).fit(select="cv1se")


def test_selected_names_and_terms(fit):
    slopes = fit.params.drop("Intercept")

    assert list(fit.selected) == list(slopes.index[slopes != 0])
    assert {"bs(Years, df=4)", "Hits"} <= set(fit.selected_terms)
    assert "Errors" not in fit.selected_terms
    assert list(fit.summary_frame().index) == ["Intercept", *fit.selected]
    assert list(fit.cv) == ["alpha", "gamma", "mean", "se", "n_selected"]


def test_path_predicts_a_column_per_alpha(fit, hitters):
    path, new = fit.path, hitters.iloc[::-7, ::-1]

    predicted = path.predict(new)

    design = np.column_stack([np.ones(263), fit.model.exog])
    assert_allclose(path.predict(), design @ path.params.T)
    pd.testing.assert_frame_equal(predicted, path.predict().loc[new.index])
    assert_allclose(predicted[fit.alpha], fit.predict(new), rtol=1e-4)


def test_gradient_is_that_of_the_standardised_columns(fit):
    X = np.asarray(fit.model.exog)

    expected = fit.resid.to_numpy() @ ((X - X.mean(axis=0)) / X.std(axis=0)) / len(X)

    assert_allclose(fit.gradient, expected, atol=1e-12)


@pytest.mark.parametrize("gamma", [1.2, 3, 50])
def test_convexity_is_the_least_eigenvalue_against_the_concavity(gamma):
    y, X = simulate(60, 30, rho=0.6)

    fit = rs.PenalizedOLS(y, X, gamma=gamma).fit(0.05)

    least = np.linalg.eigvalsh(np.corrcoef(X[:, fit.support].T))[0]
    assert fit.convex == (least > 1 / gamma) == (gamma == 50)
    assert dict(fit.summary().facts)["Locally convex"] == fit.convex


def test_summary_stays_short_when_columns_are_many():
    fit = rs.PenalizedOLS(*simulate(150, 20_000), penalty="lasso").fit(0.1)

    text = str(fit.summary())

    assert fit.df_model > 60
    assert f"{fit.df_model} of 20,000" in text
    assert len(text.splitlines()) < 85


def test_results_stay_right_after_the_data_is_edited():
    y, X = simulate(60, 300)
    expected = rs.PenalizedOLS(y.copy(), X.copy()).fit(cv=3)
    fit = rs.PenalizedOLS(y, X).fit(cv=3)

    X[:, :5], y[:] = X[::-1, :5] * 3, 0

    for name in ("params", "resid", "gradient", "convex", "rsquared"):
        assert_allclose(getattr(fit, name), getattr(expected, name))
    assert_allclose(fit.refit().params, expected.refit().params)
    assert_allclose(fit.get_influence().dffits, expected.get_influence().dffits)
    again = (fit.path.predict, lambda: fit.path.at(0.2), fit.model.fit)
    for needs_exog in (*again, fit.summary, fit.stability):
        with pytest.raises(ValueError, match="exog has changed"):
            needs_exog()


def test_edit_before_the_first_fit_is_refused():
    y, X = simulate(60, 300)
    model = rs.PenalizedOLS(y, X)

    X[:, 7] += 1

    with pytest.raises(ValueError, match="exog has changed"):
        model.fit_path()


def test_columns_too_large_to_copy_are_read_when_needed(monkeypatch):
    y, X = simulate(200, 8)
    expected = rs.PenalizedOLS(y, X).fit()
    monkeypatch.setattr(selection, "SMALL_COPY", 0)
    fit, edited = rs.PenalizedOLS(y, X).fit(), rs.PenalizedOLS(y, X).fit()

    assert str(fit.summary()) == str(expected.summary())
    X[0, 0] += 1
    assert_allclose(edited.resid, expected.resid)
    with pytest.raises(ValueError, match="exog has changed"):
        edited.refit()


@pytest.mark.parametrize("route", ["pickle", "save", "save without data"])
def test_round_trip(fit, hitters, route, tmp_path):
    if route == "pickle":
        fit.path.at(0.1)
        copy = pickle.loads(pickle.dumps(fit))
    else:
        fit.save(tmp_path / "fit", remove_data=route != "save")
        copy = rs.load(tmp_path / "fit")

    assert str(copy.summary()) == str(fit.summary())
    assert (copy.aic, copy.rsquared_cv) == (fit.aic, fit.rsquared_cv)
    assert copy.path.convex_until == fit.path.convex_until
    pd.testing.assert_frame_equal(copy.cv, fit.cv)
    pd.testing.assert_frame_equal(copy.path.predict(hitters), fit.path.predict(hitters))
    if route != "save without data":
        assert_allclose(copy.path.at(0.02).params, fit.path.at(0.02).params)
        assert_allclose(copy.refit().params, fit.refit().params)


def test_plots_show_this_fit(fit, pyplot):
    def lines(figure):
        return {line.get_label(): line for line in figure.axes[0].lines}

    for figure in (fit.plot_path(), fit.plot_cv()):
        assert lines(figure)[f"Chosen α = {fit.alpha:.3g}"].get_xdata()[0] == fit.alpha
    assert_allclose(fit.plot_cv().axes[0].lines[0].get_ydata(), fit.cv["mean"])
    assert len(fit.plot_diagnostics().axes) >= 4
    with pytest.raises(ValueError, match="alpha was given"):
        fit.path.at(0.1).plot_cv()
