"""The summary says so where a far group of rows decides a slope."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose

import robustsparse as rs
from robustsparse.robust.outliers.leverage_groups import deciding_group
from tests.robust.data import quick_fit


def misplaced(n=100, slope=0.6, shift=20.0, seed=0):
    """Return y and X, with the first column of a fifth of the rows moved."""
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((n, 4))
    y = 1 + X @ [slope, 1, 1, 1] + rng.standard_normal(n)
    X[: n // 5, 0] += shift
    return y, X


def note_of(fit):
    return "".join(n for n in fit.summary().notes if n.startswith("Leverage points"))


def group_of(y, X, intercept=True):
    every_row, every_column = np.ones(len(X), bool), np.ones(X.shape[1], bool)
    return deciding_group(X.T, y, every_row, every_column, intercept)


@pytest.mark.parametrize("shift", [20, -9999, 1e6])
def test_every_summary_names_the_column_and_the_rows(model, shift):
    y, X = misplaced(shift=shift)
    labels = [f"r{i}" for i in range(100)]

    fit = quick_fit(model(pd.Series(y, labels), pd.DataFrame(X, labels, list("abcd"))))

    assert abs(fit.mm.params["a"]) < 0.1
    for note in (note_of(fit), note_of(fit.mm), fit.reweighted.summary().as_text()):
        assert "decide the slope of 'a'" in note
        assert "other rows contradict it" in note
        assert "rows: r0, r1, r2," in note


def test_a_group_that_keeps_a_column_from_being_selected():
    fit = rs.PenalizedLTS(*misplaced(500, slope=0.25, seed=1)).fit(alpha=0.15)

    assert "x1" not in fit.selected
    assert "slope of 'x1', which is 0. The other rows contradict it" in note_of(fit)


def test_a_group_that_the_other_rows_cannot_check(model):
    y, X = misplaced(slope=0.0)

    assert "too weak to check it" in note_of(quick_fit(model(y, X)))


def test_no_note_without_a_group_or_where_it_is_flagged(model):
    for seed in range(20):
        for options in ({"shift": 0}, {"slope": 3}):
            assert not note_of(quick_fit(model(*misplaced(seed=seed, **options))))


def test_no_note_on_clean_wide_data():
    y, X = misplaced(shift=0)
    noise = np.random.default_rng(1).standard_normal((100, 300))

    assert not note_of(rs.PenalizedLTS(y, np.hstack([X, noise])).fit())


@pytest.mark.parametrize("intercept", [False, True])
def test_the_other_slope_is_that_of_least_squares_without_the_group(intercept):
    y, X = misplaced()

    group = group_of(y, 1000 * X + 5, intercept)

    design = sm.add_constant(1000 * X + 5, prepend=False)[20:, : 4 + intercept]
    assert (group.column, list(group.rows)) == (0, list(range(20)))
    assert_allclose(group.other_slope, sm.OLS(y[20:], design).fit().params[0])


def test_a_group_on_the_plane_is_contradicted_at_the_stated_level():
    pvalues = []
    for seed in range(1000):
        y, X = misplaced(30, slope=0.0, shift=100, seed=seed)
        pvalues.append(group_of(y + X[:, 0], X).pvalue)

    assert 0.03 < np.mean(np.less(pvalues, 0.05)) < 0.07


@pytest.mark.parametrize("kind", [rs.LeastTrimmedSquares, rs.PenalizedLTS])
def test_the_note_is_saved_without_the_data(kind, tmp_path):
    fit = kind(*misplaced(500, slope=0.25, seed=1)).fit()
    fit.save(tmp_path / "fit", remove_data=True)

    notes = rs.load(tmp_path / "fit").summary(0.2).notes

    assert note_of(fit) in notes
