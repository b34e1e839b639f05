"""Cross-validation and criteria, against loops written out in full."""

import joblib
import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import comb
from sklearn.model_selection import KFold, TimeSeriesSplit

import robustsparse as rs
from robustsparse.matrices import base
from robustsparse.tuning.folds import make_splits
from tests.models.ols.support import simulate


def held_out_predictions(y, X, splits, alphas, weights=None):
    """Return the tested rows, and their predictions from separate lasso fits."""
    predictions = [
        rs.PenalizedOLS(
            y[train],
            X[train],
            penalty="lasso",
            weights=None if weights is None else weights[train],
        )
        .fit_path(alphas, tol=1e-10)
        .predict(X[test])
        for train, test in splits
    ]
    return np.concatenate([test for _, test in splits]), np.vstack(predictions)


@pytest.mark.parametrize(
    "kind",
    [
        *("small", "tall", "wide", "wide in batches", "sparse", "weighted"),
        *("by products", "weighted, by products"),
    ],
)
def test_each_fold_is_a_separate_fit_on_its_own_rows(kind, monkeypatch):
    shapes = {"small": (60, 8), "tall": (9000, 8), "by products": (36_000, 30)}
    shape = shapes.get(kind.split(", ")[-1], (60, 1200))
    y, X = simulate(*shape)
    X[:20, 1] *= 5  # Folds differ in this column's scale.
    if kind == "wide in batches":
        monkeypatch.setattr(base, "GATHER", 600)
    weights = np.linspace(0.5, 1.5, len(y)) if "weighted" in kind else None
    exog = scipy.sparse.csc_array(X) if kind == "sparse" else X
    model = rs.PenalizedOLS(y, exog, penalty="lasso", weights=weights)

    fit = model.fit(cv=KFold(3), tol=1e-10)

    assert fit.tuning.lacks_standard_errors == ("by products" in kind)
    splits = list(KFold(3).split(X))
    _, predicted = held_out_predictions(y, X, splits, fit.cv["alpha"], weights)
    errors = (y - predicted.T) ** 2 * (1 if weights is None else weights)
    assert_allclose(fit.cv["mean"], errors.mean(axis=1), rtol=1e-6)
    assert_allclose(fit.cv["se"], errors.std(axis=1, ddof=1) / len(y) ** 0.5, rtol=1e-6)
    best = errors.mean(axis=1).argmin()
    assert fit.alpha == fit.cv["alpha"][best]
    assert_allclose(fit.cv_fittedvalues, predicted[:, best], atol=1e-6)
    if weights is None:
        assert fit.rsquared_cv == pytest.approx(1 - errors[best].mean() / y.var())


@pytest.mark.parametrize(
    "scoring", ["mae", lambda y, fitted: np.abs(y - fitted).mean()]
)
def test_other_scores_on_a_splitter_that_skips_rows(scoring):
    y, X = simulate(80, 8)
    splitter = TimeSeriesSplit(3)

    model = rs.PenalizedOLS(y, X, penalty="lasso")
    fit = model.fit(cv=splitter, scoring=scoring, tol=1e-10)

    splits = list(splitter.split(X))
    rows, predicted = held_out_predictions(y, X, splits, fit.cv["alpha"])
    assert_allclose(fit.cv["mean"], np.abs(y[rows] - predicted.T).mean(axis=1), 1e-6)
    assert fit.cv_fittedvalues.isna().sum() == 20
    assert np.isnan(fit.rsquared_cv)


def test_labels_pairs_and_a_splitter_are_the_same_folds():
    y, X = simulate(60, 8)
    model = rs.PenalizedOLS(y, X)
    expected = model.fit(cv=KFold(3)).cv

    for cv in (
        np.repeat(list("abc"), 20),
        [5] * 20 + [6] * 20 + [9] * 20,
        KFold(3).split(X),
    ):
        pd.testing.assert_frame_equal(model.fit(cv=cv).cv, expected)


def test_fold_labels_lose_the_dropped_rows():
    y, X = simulate(60, 8)
    folds = np.arange(60) % 4
    gappy = np.where(np.arange(60) < 5, np.nan, y)

    fit = rs.PenalizedOLS(gappy, X, missing="drop").fit(cv=folds)

    assert_allclose(fit.cv, rs.PenalizedOLS(y[5:], X[5:]).fit(cv=folds[5:]).cv)


def test_repeats_average_their_curves_and_do_not_shrink_the_error():
    model = rs.PenalizedOLS(*simulate(90, 30), penalty="lasso")
    splits = make_splits(3, 4, model.design, None, seed=0)
    pairs = [(train.nonzero()[0], test) for train, test in splits]
    curves = [model.fit(cv=pairs[k : k + 3]).cv for k in range(0, 12, 3)]

    repeated = model.fit(cv=3, repeats=4).cv

    assert not np.allclose(curves[0]["mean"], curves[1]["mean"])
    assert_allclose(repeated["mean"], np.mean([c["mean"] for c in curves], axis=0))
    assert_allclose(repeated["se"], np.mean([c["se"] for c in curves], axis=0), 0.05)


def test_random_folds_share_out_each_stratum():
    design = rs.PenalizedOLS(*simulate(53, 4)).design
    strata = (np.arange(53) < 10).astype(int)

    splits = make_splits(5, 1, design, strata, seed=3)

    assert [strata[test].sum() for _, test in splits] == [2] * 5
    assert {test.size for _, test in splits} == {10, 11}


def test_one_standard_error_rule():
    model = rs.PenalizedOLS(*simulate(80, 30, noise=3), penalty="lasso")

    fit = model.fit(select="cv1se")

    best = fit.cv.loc[fit.cv["mean"].idxmin()]
    within = fit.cv[fit.cv["mean"] <= best["mean"] + best["se"]]
    assert fit.alpha == within["alpha"].max() > best["alpha"]


@pytest.mark.parametrize("select", ["cv", "bic"])
def test_several_gammas_give_the_best_of_the_separate_searches(select):
    y, X = simulate(80, 30, noise=3)
    gammas = [20, 1.5, 4]
    alone = [rs.PenalizedOLS(y, X, gamma=g).fit(select=select) for g in gammas]
    best = min(alone, key=lambda fit: fit.cv["mean"].min())

    fit = rs.PenalizedOLS(y, X, gamma=gammas).fit(select=select)

    assert (fit.gamma, fit.alpha) == (best.gamma, best.alpha)
    assert_allclose(fit.params, best.params, atol=1e-8)
    assert_allclose(fit.cv, pd.concat([single.cv for single in alone]), rtol=1e-8)


def test_ebic_and_gcv_follow_their_formulas():
    y, X = simulate(70, 12)
    model = rs.PenalizedOLS(y, X)
    path = model.fit_path()
    rss, size = ((y - path.predict().T) ** 2).sum(axis=1), path.n_selected

    bic = 70 * (np.log(2 * np.pi * rss / 70) + 1) + np.log(70) * (size + 1)
    assert_allclose(
        model.fit(select="ebic").cv["mean"], bic + 2 * np.log(comb(12, size))
    )
    gcv = rss / 70 / (1 - (size + 1) / 70) ** 2
    assert_allclose(model.fit(select="gcv").cv["mean"][:100], gcv)


@pytest.mark.parametrize("select", ["aic", "bic", "ebic", "gcv"])
def test_criterion_picks_no_saturated_model(select):
    model = rs.PenalizedOLS(*simulate(80, 1000))
    alphas = np.geomspace(3, 1e-3, 60)

    fit = model.fit(select=select, alphas=alphas)

    assert fit.path.n_selected.max() > 50
    assert 4 <= fit.df_model <= 80 / np.log(80)
    assert select != "ebic" or list(fit.selected) == ["x1", "x2", "x3", "x4"]


def test_grid_grows_while_its_last_alpha_is_the_best():
    y, X = simulate(100, 500, noise=0.02)
    y += 0.05 * X[:, 4]

    fit = rs.PenalizedOLS(y, X).fit(cv=5)

    assert fit.alpha < 0.05 * fit.path.alpha_max
    assert fit.alpha > fit.path.alphas[-1]
    assert "x5" in fit.selected
    assert_allclose(np.diff(np.log(fit.cv["alpha"])), np.log(0.05) / 99)


@pytest.mark.parametrize("size", [12, 200])
@pytest.mark.parametrize("penalty", ["mcp", "lasso"])
def test_effects_are_found_beside_one_that_dwarfs_them(size, penalty):
    y, X = simulate(60, size)

    fit = rs.PenalizedOLS(y + 1e7 * X[:, 9], X, penalty=penalty).fit(cv=3)

    assert {"x1", "x2", "x3", "x4", "x10"} <= set(fit.selected)
    assert fit.resid.std() < 1.5


def test_noise_free_response_is_recovered_exactly():
    _, X = simulate(60, 200)

    fit = rs.PenalizedOLS(X[:, :3] @ [1, 2, 3], X).fit(cv=3)

    assert list(fit.selected) == ["x1", "x2", "x3"]
    assert_allclose(fit.slopes[:3], [1, 2, 3])


def test_best_alpha_at_the_end_of_the_users_grid_is_reported():
    with pytest.warns(rs.DataWarning, match="smallest of those given"):
        fit = rs.PenalizedOLS(*simulate(60, 8)).fit(alphas=[1.5, 1.0])

    assert fit.alpha == 1.0
    assert "smallest that was tried" in str(fit.summary())


@pytest.mark.parametrize("shape", [(2000, 20), (80, 900)], ids=["tall", "wide"])
def test_same_answer_for_any_number_of_threads(shape):
    model = rs.PenalizedOLS(*simulate(*shape, rho=0.6))
    state = np.random.get_state()[1].copy()  # noqa: NPY002

    one, three = model.fit(n_jobs=1), model.fit(n_jobs=3)

    assert_array_equal(one.params, three.params)
    assert_array_equal(one.cv, three.cv)
    assert not one.cv.equals(model.fit(seed=1).cv)
    assert_array_equal(np.random.get_state()[1], state)  # noqa: NPY002


@pytest.mark.parametrize("alphas", [None, [0.5, 0.2, 0.1, 0.02]])
def test_same_answer_on_a_joblib_backend(alphas):
    model = rs.PenalizedOLS(*simulate(80, 300, rho=0.6), gamma=[2, 5])
    expected = model.fit(cv=3, alphas=alphas, tol=1e-9)

    with joblib.parallel_config("loky"):
        fit = model.fit(cv=3, alphas=alphas, tol=1e-9, n_jobs=1)

    assert_allclose(fit.cv, expected.cv, rtol=1e-6)
    assert_allclose(fit.params, expected.params, atol=1e-8)


def test_level_absent_from_a_training_fold():
    y, X = simulate(40, 4)
    data = pd.DataFrame({"y": y, "x": X[:, 0], "g": ["rare", *"abc" * 13]})

    fit = rs.PenalizedOLS.from_formula("y ~ x + g", data).fit()

    assert np.isfinite(fit.cv["mean"]).all()


def test_progress_bar_shows_on_request(capsys):
    rs.PenalizedOLS(*simulate(40, 4)).fit(progress=True)

    assert "Cross-validating" in capsys.readouterr().err


def test_standard_errors_survive_a_fold_that_the_null_fit_predicts_exactly():
    rng = np.random.default_rng(0)
    y, X = np.tile([0.0, 1.0, -1.0], 10), rng.normal(size=(30, 4))
    folds = np.where(y == 0, 0, 1 + np.arange(30) // 15)
    model = rs.PenalizedOLS(y, X, penalty="lasso", intercept=False)

    fit = model.fit(select="cv1se", cv=folds, alphas=[100.0, 1e-6])

    errors = np.empty(30)
    for fold in range(3):
        test = folds == fold
        slopes = np.linalg.lstsq(X[~test], y[~test])[0]
        errors[test] = (y[test] - X[test] @ slopes) ** 2
    assert_allclose(fit.cv["se"][1], errors.std(ddof=1) / np.sqrt(30), rtol=1e-3)
