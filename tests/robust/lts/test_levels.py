"""LeastTrimmedSquares with a factor of many levels, which it sweeps out."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import robustsparse as rs
from robustsparse.robust.axes import widest_factor
from robustsparse.robust.lts import levels


def panel(n_levels=40, size=9, seed=0):
    """Return a response, three columns, all the dummies, and the response's means."""
    rng = np.random.default_rng(seed)
    level = rng.permutation(np.arange(n_levels).repeat(size))
    X = rng.normal(size=(level.size, 3)) + rng.normal(size=(n_levels, 3))[level]
    mean = X @ [1.0, -2.0, 3.0] + 2 * rng.normal(size=n_levels)[level]
    dummies = 1.0 * (level[:, None] == np.arange(n_levels))
    return mean + 0.5 * rng.normal(size=level.size), X, dummies, mean


@pytest.mark.parametrize("coding", ["reference", "full", "shifted", "factor only"])
def test_the_fit_is_least_squares_on_its_rows_and_beats_the_plain_search(
    coding, monkeypatch
):
    y, X, dummies, _ = panel()
    exog = {
        "reference": np.hstack([X[:, :1], dummies[:, 1:], X[:, 1:]]),
        "full": np.hstack([dummies, X]),
        "shifted": np.hstack([X, 3 + 2 * dummies[:, 1:]]),
        "factor only": dummies[:, 1:],
    }[coding]
    model = rs.LeastTrimmedSquares(y, exog, intercept=coding != "full")
    assert levels.SweptFactor.find(model._problem)

    fit = model.fit()
    monkeypatch.setattr(levels, "FEWEST_DUMMIES", 1000)

    resid = fit.resid.to_numpy()
    nearest = np.abs(resid).argsort()[: model.h]
    assert fit.converged
    assert_allclose(resid[nearest] @ exog[nearest], 0, atol=1e-7)
    assert fit.objective < model.fit(n_starts=100).objective


@pytest.mark.parametrize("bad", ["responses", "predictors", "whole levels"])
def test_a_third_of_each_level_or_of_the_levels_may_be_bad(bad):
    y, X, dummies, mean = panel()
    is_bad = (dummies.cumsum(axis=0) * dummies).sum(axis=1) <= 3
    if bad == "whole levels":
        is_bad = dummies[:, :13].any(axis=1)
        y[is_bad] = 0.1 * y[is_bad]
        y[is_bad] += np.random.default_rng(1).normal(size=is_bad.sum())
    elif bad == "responses":
        y[is_bad] = mean[is_bad] + 50  # They lie closer together than the good rows.
        y[is_bad] += 0.3 * np.random.default_rng(1).normal(size=is_bad.sum())
    else:
        X[is_bad, 0] += 30 * np.random.default_rng(1).normal(size=is_bad.sum())

    fit = rs.LeastTrimmedSquares(y, np.hstack([X, dummies[:, 1:]])).fit()

    assert_allclose(fit.slopes[:3], [1, -2, 3], atol=0.25)
    assert np.abs(fit.fittedvalues - mean)[~is_bad].max() < 2


def test_two_good_rows_of_a_far_level_outvote_one_that_looks_ordinary():
    y, X, dummies, mean = panel(size=3, n_levels=60)
    rows = np.flatnonzero(dummies[:, 5])
    y[rows[:2]] += 1000

    fit = rs.LeastTrimmedSquares(y, np.hstack([X, dummies[:, 1:]])).fit()

    assert_allclose(fit.fittedvalues.iloc[rows], mean[rows] + 1000, atol=3)


def test_an_exact_fit_is_found_beside_huge_outliers():
    _, X, dummies, mean = panel()
    y = np.where(np.arange(mean.size) % 10, mean, 1e200)

    with pytest.warns(rs.DataWarning, match="exact fit: 324 of the 360"):
        fit = rs.LeastTrimmedSquares(y, np.hstack([X, dummies[:, 1:]])).fit()

    assert_allclose(fit.fittedvalues, mean, atol=1e-8)


def test_threads_change_nothing(monkeypatch):
    monkeypatch.setattr(levels, "THREAD_CELLS", 0)
    y, X, dummies, _ = panel()
    model = rs.LeastTrimmedSquares(y, np.hstack([X, dummies[:, 1:]]))

    assert_array_equal(model.fit(n_jobs=1).params, model.fit(n_jobs=3).params)


def test_a_level_is_located_at_the_least_capped_sum_of_squares():
    rng = np.random.default_rng(0)
    level, values = np.arange(50).repeat(7), rng.uniform(-1, 1, 350)
    bounds, found = np.arange(0, 351, 7), np.zeros(50)
    arguments = values, values.argsort(), np.ones(350), level, bounds

    levels.locate_levels(*arguments, 0.0, found)
    assert_array_equal(found, np.median(values.reshape(50, 7), axis=1))

    levels.locate_levels(*arguments, 0.4, found)
    points = np.column_stack([found, np.tile(np.linspace(-1, 1, 2001), (50, 1))])
    squares = (values.reshape(50, 7, 1) - points[:, None]) ** 2
    sums = np.minimum(squares, 0.4**2).sum(axis=1)
    assert (sums[:, 0] <= sums.min(axis=1) + 1e-12).all()


def test_the_widest_factor_is_found_after_a_narrower_one():
    rng = np.random.default_rng(0)
    narrow, wide = rng.integers(30, size=400), rng.permutation(400) % 100
    dummies = np.vstack([narrow == np.c_[1:30], wide == np.c_[1:100]]).astype(float)

    assert sorted(widest_factor(dummies).dummies) == list(range(29, 128))
