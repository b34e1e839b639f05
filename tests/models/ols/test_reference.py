"""PenalizedOLS beside the stored output of ncvreg."""

from functools import cache

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import robustsparse as rs
from tests import reference
from tests.models.ols.support import judge

FILES = [f"gaussian_{name}" for name in ("boston", "hitters", "meats", "nci60")]
every_case = pytest.mark.parametrize(("file", "name"), reference.cases(*FILES))


def hitters_cases(key):
    cases = reference.read("gaussian_hitters")["cases"]
    return [case["name"] for case in cases if key in case]


@cache
def fitted(file, name):
    case = reference.case(file, name)
    options = {k: v for k, v in case["options"].items() if k != "family"}
    formula, data = reference.read(file)["formula"], reference.frame(file)
    model = rs.PenalizedOLS.from_formula(formula, data, **options)
    return case, model, model.fit_path(case["alphas"], tol=1e-9)


def unique_until(case):
    return (case.get("reproduced_until") or {}).get("any_order", 99)


@every_case
def test_default_grid_is_ncvregs(file, name):
    case, model, _ = fitted(file, name)
    expected = case["alphas"]
    assert_allclose(model.fit_path().alphas[: len(expected)], expected, rtol=2e-6)


@every_case
def test_coefficients_match_where_the_solution_is_unique(file, name):
    case, model, path = fitted(file, name)
    scale = np.asarray(model.exog).std(axis=0)
    for index, stored in case["params"].items():
        if int(index) <= unique_until(case):
            ours = path.params.iloc[int(index)]
            theirs = pd.Series(stored).reindex(ours.index, fill_value=0.0)
            gaps = np.abs(ours - theirs).to_numpy()[1:] * scale
            assert gaps.max() <= 1e-5 * model.endog.std(), index


@every_case
def test_path_is_optimal_and_its_objective_is_as_low(file, name):
    case, model, _ = fitted(file, name)
    path, options = model.fit_path(case["alphas"]), case["options"]

    objective, worst = judge(
        model, path.params, path.alphas, options["penalty"], options["gamma"]
    )

    assert path.converged.all()
    assert worst.max() <= 1e-5 * path.alpha_max
    assert_allclose(path.kkt * path.alpha_max, worst, atol=1e-9 * path.alpha_max)
    assert_allclose(path.objective, objective, rtol=1e-8)
    allowed = 1.05 if file == "gaussian_meats" else 1.01
    assert np.mean(objective / case["objective"]) <= allowed


@every_case
def test_convex_region_matches_as_far_as_the_solution_is_unique(file, name):
    case, _, path = fitted(file, name)
    # The test at one alpha looks at the next one too.
    known = unique_until(case) - (unique_until(case) < 99) * 2
    assert min(path.convex_until, known) == min(case["convex_until"], known)


@pytest.mark.parametrize("name", hitters_cases("cv"))
def test_cross_validation_matches(name):
    case, model, path = fitted("gaussian_hitters", name)
    stored, folds = case["cv"], np.arange(263) % 10
    options = {"cv": folds, "alphas": path.alphas, "tol": 1e-9}

    best, sparing = model.fit(**options), model.fit(select="cv1se", **options)

    exact = name == "lasso"
    assert_allclose(best.cv["mean"], stored["error"], rtol=1e-6 if exact else 0.05)
    # Non-convex folds reach other minima than ncvreg's; the rule uses only this error.
    used = slice(None) if exact else stored["index_min"]
    assert_allclose(best.cv["se"][used], stored["se"][used], 1e-6 if exact else 0.05)
    for fit, key in [(best, "index_min"), (sparing, "index_1se")]:
        index = np.flatnonzero(fit.cv["alpha"] == fit.alpha)[0]
        assert abs(index - stored[key]) <= (0 if exact else 1)


@pytest.mark.parametrize("name", hitters_cases("aic"))
@pytest.mark.parametrize(("select", "variance"), [("aic", 2), ("bic", np.log(263))])
def test_criteria_are_ncvregs_less_the_count_of_the_variance(name, select, variance):
    case, model, _ = fitted("gaussian_hitters", name)
    shared = slice(1, unique_until(case) + 1)

    fit = model.fit(select=select, tol=1e-9)

    ours = fit.cv["mean"].to_numpy()[:100]
    assert_allclose(ours[shared] + variance, case[select][shared], rtol=1e-6)
    assert getattr(fit, select) == pytest.approx(fit.cv["mean"].min(), rel=1e-7)


@pytest.mark.parametrize("file", FILES)
@pytest.mark.parametrize("penalty", ["mcp", "scad"])
def test_order_of_the_columns_changes_nothing(file, penalty):
    _, model, _ = fitted(file, penalty)
    y, X = model.endog, np.asarray(model.exog)
    order = np.random.default_rng(0).permutation(X.shape[1])

    given = rs.PenalizedOLS(y, X, penalty=penalty).fit_path()
    shuffled = rs.PenalizedOLS(y, X[:, order], penalty=penalty).fit_path()

    assert_array_equal(
        shuffled.slopes.toarray() != 0, given.slopes.toarray()[:, order] != 0
    )
    assert_allclose(shuffled.objective, given.objective, rtol=1e-7)
