"""The influence, residuals and prediction sets of a multinomial fit's rows."""

import numpy as np
import pytest
import scipy.stats
import statsmodels.api as sm
from numpy.testing import assert_allclose

import robustsparse as rs
from tests.models.classes.data import draw

Model = rs.PenalizedMNLogit


def test_cooks_distance_is_a_newton_step_without_the_row():
    y, X = draw(70, 2, 4)
    rows = sm.add_constant(X)
    theirs = sm.MNLogit(y, rows).fit(disp=0)
    flat, distances = theirs.params.ravel("F"), []
    for kept in ~np.eye(70, dtype=bool):
        rest = sm.MNLogit(y[kept], rows[kept])
        move = np.linalg.solve(rest.hessian(flat), rest.score(flat))
        distances.append(-move @ theirs.model.hessian(flat) @ move / flat.size)

    influence = Model(y, X).fit(0).get_influence()

    assert_allclose(influence.cooks_distance, distances, rtol=1e-5)
    assert influence.hat_matrix_diag.sum() == pytest.approx(9)
    assert_allclose(influence.resid, 1 - theirs.predict()[np.arange(70), y], atol=1e-7)


@pytest.mark.parametrize(
    ("l1_ratio", "width", "alpha"), [(1, 6, 0.03), (0, 6, 0.1), (0, 200, 0.5)]
)
def test_the_influence_of_two_classes_is_the_logistic_models(l1_ratio, width, alpha):
    y, X = draw(90, width, 2)
    options = {
        "penalty": "lasso",
        "l1_ratio": l1_ratio,
        "weights": np.arange(90) % 3 + 1,
    }

    fit = Model(y, X, **options).fit(alpha * (2**0.5 if l1_ratio else 2))

    binomial = rs.PenalizedGLM(y, X, **options).fit(alpha)
    theirs = binomial.get_influence().summary_frame().abs()
    assert_allclose(fit.get_influence().summary_frame(), theirs, rtol=1e-5)
    assert fit.aic == pytest.approx(binomial.aic)


@pytest.mark.parametrize("l1_ratio", [0, 0.5, 1])
def test_leverages_are_traces_of_the_penalised_hat_matrix(l1_ratio):
    y, X = draw(60, 8, 4)

    fit = Model(y, X, l1_ratio=l1_ratio).fit(0.1)

    Z = sm.add_constant(scipy.stats.zscore(X[:, fit.support]))
    weights = [np.diag(p) - np.outer(p, p) for p in fit.fittedvalues.to_numpy()]
    parts = [np.kron(np.outer(z, z), w) / 60 for z, w in zip(Z, weights, strict=True)]
    hessian = sum(parts)
    for j, b in enumerate((fit.slopes * X.std(axis=0)).T[fit.support], start=1):
        own = np.s_[4 * j : 4 * j + 4, 4 * j : 4 * j + 4]
        v = b @ b / (b @ np.linalg.pinv(hessian[own], 1e-10) @ b) if l1_ratio else 1
        turning = (np.eye(4) - np.outer(b, b) / (b @ b)) / np.linalg.norm(b)
        hessian[own] += 0.1 * (l1_ratio * turning + (1 - l1_ratio) * v * np.eye(4))
    inverse = np.linalg.pinv(hessian, 1e-10)
    expected = [np.trace(inverse @ part) for part in parts]
    assert_allclose(fit.get_influence().hat_matrix_diag, expected, rtol=1e-5)


def test_more_selected_columns_than_rows_leave_the_measures_defined():
    fit = Model(*draw(30, 400, 6)).fit(0.03)

    assert len(fit.selected) > 30
    assert np.isfinite(fit.get_influence().summary_frame()).all(axis=None)


def test_a_wide_ridge_has_a_summary_but_no_tests(tmp_path):
    fit = Model(*draw(40, 100), l1_ratio=0).fit(0.5)

    fit.save(tmp_path / "fit", remove_data=True)

    loaded = rs.load(tmp_path / "fit")
    assert "There are no tests" in str(loaded.summary())
    assert loaded.summary_frame()["std err"].isna().all()
    assert loaded.signals.empty
    assert loaded.joint_tests.empty
    assert 2 < 40 - loaded.df_resid < 80


def test_a_coefficient_at_its_bound_has_no_test_of_its_own():
    fit = Model(*draw(), bounds=(0, None)).fit(0.05)

    slopes = fit.params.loc[fit.selected]
    assert fit.at_bounds.equals(fit.selected)
    assert fit.bse.loc[fit.selected].isna().equals(slopes == 0)
    assert fit.joint_tests.loc["x1", "pvalue"] < 0.01
    assert (fit.refit().slopes >= 0).all()
    assert Model(*draw(), penalty="mcp", gamma=20, bounds=(0, None)).fit(0.05).convex


def test_the_plotted_residuals_are_normal_if_the_model_is_right(pyplot):
    y, X = draw(2000, 2, 4, effect=1.5)
    y[0], X[0] = 0, [-4, -2]

    figure = Model(y, X).fit(0).plot_diagnostics()

    points = figure.axes[0].collections[0].get_offsets()
    assert scipy.stats.kstest(np.asarray(points[:, 1]), "norm").pvalue > 0.05
    assert points[:, 1].argmax() == 0


@pytest.mark.parametrize("alpha", [None, 0.05])
def test_prediction_sets_hold_their_share_of_new_rows(alpha):
    y, X = draw(4600, 30, 5, effect=1.5)
    fit = Model(y[:600], X[:600]).fit(alpha)

    prediction = fit.get_prediction(X[600:])

    for level in (0.05, 0.2):
        frame = prediction.summary_frame(level)
        sets = frame["obs_set"].to_numpy()
        held = sets[np.arange(4000), y[600:]].mean()
        assert held == pytest.approx(1 - level, abs=0.01 + level / 6)
        assert sets.any(axis=1).all()
        assert sets.sum(axis=1).mean() < 4
    assert frame["mean"].equals(fit.predict(X[600:]))
