"""LeastTrimmedSquares against robustbase, brute force and planted models."""

from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from statsmodels.tools.sm_exceptions import ConvergenceWarning

import robustsparse as rs
from robustsparse.robust.lts import search as trimming
from tests import reference
from tests.robust.data import SLOPES, planted

DATA = ["aircraft", "coleman", "hbk", "salinity", "stackloss", "starscyg", "wood"]


@pytest.mark.parametrize(("name", "case"), reference.cases(*(f"lts_{d}" for d in DATA)))
def test_default_fit_reaches_the_stored_objective_from_any_seed(name, case):
    case = reference.case(name, case)
    model = rs.LeastTrimmedSquares.from_formula(
        reference.read(name)["formula"], reference.frame(name), h=case["h"]
    )

    for seed in range(3):
        fit = model.fit(seed=seed)

        assert fit.converged
        assert_allclose(fit.objective, case["objective"][0], rtol=1e-8)
        assert_allclose(fit.objective, np.sort(fit.resid**2)[: case["h"]].sum())
        expected = pd.Series(case["params"]["0"])
        assert_allclose(fit.params[expected.index], expected, rtol=1e-6)


@pytest.mark.filterwarnings("ignore::robustsparse.DataWarning")
@pytest.mark.parametrize("seed", range(40))
def test_matches_brute_force_with_ties_and_dummies(seed):
    rng = np.random.default_rng(seed)
    X = np.column_stack([rng.standard_normal(12), np.arange(12) < rng.integers(1, 6)])
    y = rng.standard_t(2, 12)
    X, y = (X.round(), y.round()) if seed % 2 else (X, y)
    X, intercept, h = (
        X[:, : seed % 3],
        seed % 3 == 0 or seed % 5 > 0,
        rng.integers(5, 12),
    )
    design = np.column_stack([np.ones(12), X]) if intercept else X
    subsets = np.array(list(combinations(range(12), h)))
    parts, targets = design[subsets], y[subsets, None]
    squares = (targets - parts @ np.linalg.pinv(parts) @ targets) ** 2

    fit = rs.LeastTrimmedSquares(y, X, h=h, intercept=intercept).fit(n_starts=300)

    assert_allclose(fit.objective, squares.sum(axis=(1, 2)).min(), atol=1e-12)


def test_covering_every_row_is_least_squares():
    y, X = planted()

    fit = rs.LeastTrimmedSquares(y, X, h=1.0).fit()

    params, rss = np.linalg.lstsq(np.column_stack([np.ones(60), X]), y)[:2]
    assert_allclose(fit.params, params)
    assert_allclose(fit.raw_scale, np.sqrt(rss[0] / 56))


@pytest.mark.parametrize(("n", "p"), [(300, 5), (3000, 30), (30_000, 5)])
@pytest.mark.parametrize("column", ["x", "y"])
def test_recovers_the_model_with_45_percent_of_rows_corrupt(n, p, column):
    rng = np.random.default_rng(0)
    X = rng.standard_normal((n, p))
    y = X.sum(axis=1) + 0.1 * rng.standard_normal(n)
    bad = int(0.45 * n)
    (X[:, 0] if column == "x" else y)[:bad] += 100

    fit = rs.LeastTrimmedSquares(y, X).fit()

    assert_allclose(fit.slopes, 1, atol=0.05)
    assert set(range(bad)) <= set(fit.outliers)
    nearest = np.argsort(fit.resid.abs().to_numpy())[: fit.model.h]
    assert_allclose(fit.resid.to_numpy()[nearest] @ X[nearest], 0, atol=1e-7)


def test_finds_levels_that_the_subsamples_miss():
    y, X = planted(20_000, bad=0)
    level = np.minimum(np.arange(20_000) // 7, 15)
    y += 30.0 * (15 - level)
    y[:105:7] += 1000
    dummies = level[:, None] == np.arange(15)

    fit = rs.LeastTrimmedSquares(y, np.hstack([X, dummies])).fit()

    assert_allclose(fit.slopes, [*SLOPES, *range(450, 0, -30)], atol=3)


def test_fit_is_the_same_on_any_number_of_threads():
    model = rs.LeastTrimmedSquares(*planted(30_000, bad=5000))

    assert_array_equal(model.fit(n_jobs=1).params, model.fit(n_jobs=3).params)


def test_says_so_when_the_steps_run_out(monkeypatch):
    monkeypatch.setattr(trimming, "MAX_STEPS", 1)

    with pytest.warns(ConvergenceWarning, match="still improving"):
        fit = rs.LeastTrimmedSquares(*planted(20_000)).fit()

    assert not fit.converged


@pytest.mark.parametrize("option", [{"n_starts": 0}, {"seed": -1}, {"n_jobs": 0}])
def test_bad_options_are_named(option):
    with pytest.raises(ValueError, match=next(iter(option))):
        rs.LeastTrimmedSquares(*planted()).fit(**option)


def test_a_fit_without_a_seed_finds_the_same_minimum():
    model = rs.LeastTrimmedSquares(*planted(20, 2))

    assert model.fit(seed=None).objective == pytest.approx(model.fit().objective)
