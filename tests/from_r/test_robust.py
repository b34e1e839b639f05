"""The pairs of docs/from-r.md for MASS, robustbase, robustHD and quantreg."""

from functools import cache

import numpy as np
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose

import robustsparse as rs
from tests.from_r.data import BOSTON, assert_same_params, classic, stored

MASS, ROBUSTBASE = stored("MASS"), stored("robustbase")


@cache
def trimmed(item):
    return rs.LeastTrimmedSquares(*classic(item)).fit()


def sorted_squares(item, coef):
    y, X = classic(item)
    return np.sort((y - coef[0] - X @ coef[1:]) ** 2)


@pytest.mark.parametrize("item", MASS)
@pytest.mark.parametrize(
    ("method", "q"), [("lqs", None), ("lms", "median"), ("quantile", 18)]
)
def test_lqs_has_our_objective_and_finds_no_lower_value(item, method, q):
    fit, theirs = rs.LeastQuantile(*classic(item), q=q).fit(), MASS[item][method]

    squares = sorted_squares(item, theirs["coef"])
    assert_allclose(squares[fit.model.q - 1], theirs["crit"], rtol=1e-6)
    assert 0.85 < fit.objective**2 / theirs["crit"] < 1 + 1e-8


@pytest.mark.parametrize("item", MASS)
def test_ltsreg_has_our_objective_and_finds_no_lower_value(item):
    (y, X), theirs = classic(item), MASS[item]["lts"]
    n, p = len(y), X.shape[1] + 1
    h = n // 2 + (p + 1) // 2

    fit = rs.LeastTrimmedSquares(y, X, h=h).fit()

    assert_allclose(sorted_squares(item, theirs["coef"])[:h].sum(), theirs["crit"])
    assert 0.95 < fit.objective / theirs["crit"] < 1 + 1e-8


@pytest.mark.parametrize("item", MASS)
def test_rlm_at_its_own_scale(item):
    (y, X), theirs = classic(item), MASS[item]["huber"]

    fit = rs.PenalizedRLM(y, X, t=1.345, scale=theirs["s"]).fit(alpha=0)

    assert_same_params(fit.params, theirs["coef"], X)


@pytest.mark.parametrize("item", MASS)
def test_rlms_mm_fit_is_near_ours(item):
    fit, theirs = trimmed(item).mm, MASS[item]["mm"]

    assert_allclose([*fit.params, fit.scale], [*theirs["coef"], theirs["s"]], rtol=0.04)


@pytest.mark.parametrize("item", ROBUSTBASE)
def test_the_raw_fit_of_ltsreg(item):
    fit, theirs = trimmed(item), ROBUSTBASE[item]

    assert fit.model.h == theirs["quan"]
    assert_allclose(fit.params, theirs["raw"], rtol=1e-7)
    assert theirs["quan_75"] - rs.LeastTrimmedSquares(*classic(item), h=0.75).h in (
        0,
        1,
    )


@pytest.mark.parametrize("item", ["aircraft", "coleman", "hbk", "stackloss", "wood"])
def test_clear_outliers_give_the_flags_and_the_refit_of_ltsreg(item):
    fit, theirs = trimmed(item), ROBUSTBASE[item]

    assert list(fit.outliers) == theirs["flagged"]
    assert_allclose(fit.reweighted.params, theirs["coef"], rtol=1e-7)


@pytest.mark.parametrize("item", ["delivery", "salinity"])
def test_ltsreg_leaves_out_more_rows_than_it_flags_and_we_stay_near_lmrob(item):
    (y, X), fit, theirs = classic(item), trimmed(item), ROBUSTBASE[item]

    rest = sm.OLS(
        y.drop(theirs["left_out"]), sm.add_constant(X).drop(theirs["left_out"])
    )

    assert_allclose(rest.fit().params, theirs["coef"], rtol=1e-7)
    assert set(fit.outliers) < set(theirs["flagged"]) < set(theirs["left_out"])
    assert_allclose(fit.reweighted.params, theirs["mm"]["coef"], rtol=0.15)


def test_two_of_salinitys_four_known_rows_fit_the_plane_of_the_other_24():
    y, X = classic("salinity")
    known = np.eye(28)[:, ROBUSTBASE["salinity"]["flagged"]]

    shifts = sm.OLS(y.to_numpy(), np.c_[known, sm.add_constant(X)]).fit()

    assert_allclose(shifts.tvalues[:4], [3.2, 5.5, 2.2, 1.9], atol=0.05)
    assert_allclose(shifts.params[4], 30.3, atol=0.05)
    assert_allclose(trimmed("salinity").reweighted.params.iloc[0], 18.5, atol=0.05)


@pytest.mark.parametrize("item", ROBUSTBASE)
def test_lmrob_unless_our_scale_is_at_its_limit(item):
    fit, theirs = trimmed(item), ROBUSTBASE[item]["mm"]

    assert_allclose(fit.mm.scale, min(theirs["scale"], 1.5 * fit.scale), rtol=1e-4)
    assert_allclose(
        fit.mm.params, theirs["coef"], rtol=0.02 if item == "wood" else 1e-4
    )


@pytest.mark.parametrize(
    ("item", "clearest"),
    [
        ("aircraft", [13, 21]),
        ("delivery", [8, 21]),
        ("hbk", range(14)),
        ("salinity", [4, 15]),
        ("stackloss", [0, 1, 2, 20]),
        ("wood", [3, 5, 7, 18]),
    ],
)
def test_leverage_points_are_among_those_of_covmcd(item, clearest):
    influence = trimmed(item).get_influence()

    far = np.flatnonzero(influence.distances > influence.distance_cutoff)

    assert set(clearest) <= set(far) <= set(ROBUSTBASE[item]["far"])


def test_sparse_lts():
    (y, X), theirs = classic("hbk"), stored("robustHD")
    model = rs.PenalizedLTS(y, X, h=0.75, penalty="lasso", standardize=False)

    fit = model.fit(alpha=0.05 / 2)

    assert model.h == theirs["quan"]
    assert_allclose(2 * model.h * fit.raw.objective, theirs["objective"], rtol=1e-7)
    assert_same_params(fit.raw.params, theirs["raw"], X)
    assert list(fit.outliers) == theirs["flagged"]
    assert_same_params(fit.params, theirs["coef"], X)


def test_rq():
    fits = [rs.PenalizedQuantReg(*BOSTON, q=q).fit(alpha=0) for q in (0.25, 0.9)]

    assert_same_params(
        [fit.params for fit in fits], stored("quantreg")["taus"], BOSTON[1]
    )


def test_rq_with_the_lasso():
    model = rs.PenalizedQuantReg(*BOSTON, q=0.9, penalty="lasso", standardize=False)

    fit = model.fit(alpha=20 / (2 * 506))

    assert_same_params(fit.params, stored("quantreg")["lasso"], BOSTON[1])
