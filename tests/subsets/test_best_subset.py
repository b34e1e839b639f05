"""BestSubset and each of its searches, against brute force."""

from itertools import combinations

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose

import robustsparse as rs
from robustsparse.proofs import schedule
from robustsparse.proofs.bounds import Bounds
from robustsparse.subsets import exact, relaxation
from robustsparse.subsets.problem import SubsetProblem
from robustsparse.subsets.sizes import read_candidates
from tests import reference

KINDS = ("continuous", "integers", "dummies", "dependent", "wide", "groups")
pytestmark = pytest.mark.filterwarnings("ignore::robustsparse.DataWarning")


def small_case(kind, seed):
    """Return y, X, the model's options and a size."""
    rng = np.random.default_rng([seed, KINDS.index(kind)])
    n, p = 7 if kind == "wide" else rng.integers(14, 30), rng.integers(7, 10)
    X = rng.standard_normal((n, p)) + rng.standard_normal((n, 1))
    if kind == "integers":
        X = np.round(X)
    elif kind == "dummies":
        X[:, 1:5] = rng.permutation(n)[:, None] % 4 == np.arange(4)
    elif kind == "dependent" or (kind == "groups" and seed % 2):
        X[:, 3], X[:, 5] = X[:, 1], X[:, 0] - 2 * X[:, 2]
    y = X[:, :3].sum(axis=1) * (seed % 2) + rng.standard_normal(n)
    options = {
        "ridge": rng.choice([0, 0, 0.01, 0.5]),
        "weights": rng.uniform(0.2, 2, n) if seed % 3 else np.ones(n),
        "unpenalized": ["x0"] if seed % 4 == 1 else None,
        "intercept": seed % 5 > 0,
        "groups": rng.permutation(p) % 5 if kind == "groups" else np.arange(p),
    }
    y = np.round(y) if kind == "integers" else y
    return (
        y,
        pd.DataFrame(X).add_prefix("x"),
        options,
        int(rng.integers(1, 4 + (n > 7))),
    )


def brute_force(y, X, options, size):
    X, w = X.to_numpy(), options["weights"] / options["weights"].mean()
    is_free = np.arange(X.shape[1]) < bool(options["unpenalized"])
    centered = X - options["intercept"] * np.average(X, axis=0, weights=w)
    ridges = np.sqrt(options["ridge"] * (w @ centered**2)) * ~is_free
    best = np.inf
    for chosen in combinations(set(options["groups"][~is_free]), size):
        used = is_free | np.isin(options["groups"], chosen)
        top = np.sqrt(w)[:, None] * np.c_[X[:, used], [options["intercept"]] * y.size]
        design = np.r_[top, np.c_[np.diag(ridges[used]), np.zeros(used.sum())]]
        target = np.r_[np.sqrt(w) * y, np.zeros(used.sum())]
        resid = target - design @ np.linalg.lstsq(design, target, rcond=1e-10)[0]
        best = min(best, resid @ resid)
    return best


@pytest.mark.parametrize("kind", KINDS)
def test_each_search_proves_the_brute_force_optimum(kind, monkeypatch):
    for module in (exact, relaxation):  # No swaps may hide a fault.
        monkeypatch.setattr(
            module, "from_start", lambda own, groups, _: own.solve(groups)
        )
    monkeypatch.setattr(exact, "TURN", 500)
    for seed in range(40):
        y, X, options, size = small_case(kind, seed)
        optimum = brute_force(y, X, options, size)
        problem = rs.BestSubset(y, X, **options)._as_penalized()._problem()
        data = read_candidates(problem, options["ridge"])[0]
        whole = SubsetProblem(data, problem.loss.weights)
        for search in (exact.tree_search, relaxation.relaxed_search):
            bounds, unit = Bounds(whole), y.size * whole.unit**2
            bounds.offer(whole.evaluate(whole.solve([whole.n_groups - 1])))

            list(search(bounds, size, 0.0))

            assert bounds.lower * unit <= optimum, seed
            if search is exact.tree_search or options["ridge"]:
                assert bounds.within(1e-6), seed
                assert bounds.best.objective * unit == pytest.approx(optimum), seed


@pytest.mark.parametrize("kind", KINDS)
def test_the_model_reports_the_brute_force_optimum(kind):
    for seed in range(40, 50):
        y, X, options, size = small_case(kind, seed)

        fit = rs.BestSubset(y, X, **options).fit(size)

        assert fit.status == "optimal" and fit.lower_bound <= fit.objective
        assert fit.objective == pytest.approx(brute_force(y, X, options, size)), seed
        assert_allclose(fit.predict(X), fit.fittedvalues, atol=1e-9)
        if not options["ridge"]:
            weights = options["weights"] / options["weights"].mean()
            assert weights @ fit.resid**2 == pytest.approx(fit.objective), seed


def planted(n, p, effect=1.0):
    rng = np.random.default_rng(0)
    X = rng.standard_normal((n, p))
    return effect * X[:, :4].sum(axis=1) + rng.standard_normal(n), X


def test_hitters_is_least_squares_on_its_columns_and_allows_for_the_search():
    data = reference.frame("gaussian_hitters")
    model = rs.BestSubset.from_formula("Salary ~ .", data)
    fit = model.fit(size=6)

    expected = {"AtBat", "Hits", "Walks", "CRBI", "Division[T.W]", "PutOuts"}
    assert (set(fit.selected), fit.status) == (expected, "optimal")
    plain = sm.OLS(model.endog, sm.add_constant(np.asarray(model.exog)[:, fit.support]))
    assert_allclose(fit.params[fit.params != 0], plain.fit().params)
    assert (fit.pvalues[fit.selected].to_numpy() > plain.fit().pvalues[1:]).all()
    assert list(fit.path.frame.index) == list(range(7))
    assert_allclose(fit.path.params.loc[6], fit.params)
    assert dict(fit.summary().facts)["Proven optimal"]


@pytest.mark.parametrize("select", ["cv1se", "bic", "ebic"])
def test_tuning_finds_a_planted_model(select):
    fit = rs.BestSubset(*planted(200, 25)).fit(select=select)
    assert (list(fit.support), fit.status) == ([0, 1, 2, 3], "optimal")
    assert len(fit.path.frame) > 5 and fit.path.frame.score.notna().all()


def test_a_numpy_count_of_folds_splits_clusters_that_have_their_own_dummies():
    y, X = planted(120, 6)
    data = pd.DataFrame(X).add_prefix("x").assign(unit=np.arange(120) % 12)
    data["y"] = y + 10 * data.unit
    model = rs.BestSubset.from_formula(
        "y ~ x0 + x1 + x2 + x3 + x4 + x5 + C(unit)",
        data,
        unpenalized="C(unit)",
        clusters="unit",
    )
    plain, wrapped = (model.fit(cv=cv).path.frame.score for cv in (4, np.int64(4)))
    assert_allclose(wrapped, plain)
    assert wrapped.min() < 2  # The noise has variance 1, and the units' effects 1,200.


def test_wide_data_is_proven_only_with_a_ridge():
    y, X = planted(150, 400)
    plain, ridged = (rs.BestSubset(y, X, ridge=r).fit(size=5) for r in (0.0, 0.5))

    assert (plain.status, plain.lower_bound, plain.gap) == ("heuristic", 0, 1)
    assert {0, 1, 2, 3} < set(plain.support)
    text = " ".join(plain.summary().notes)
    assert "independent runs" in text and "A ridge part" in text
    assert ridged.status == "optimal"


def test_time_for_a_hopeless_proof_goes_on_more_starts(monkeypatch):
    model = rs.BestSubset(*planted(60, 300, 0.0))
    default = model.fit(size=10)
    monkeypatch.setattr(Bounds, "seconds_left", property(lambda b: 12 - len(b.runs)))
    longer = model.fit(size=10, time_limit=1)

    assert (default.run_objectives.size, longer.run_objectives.size) == (2, 12)
    assert longer.objective == pytest.approx(longer.run_objectives.min())
    assert longer.objective < default.objective


def test_no_exchange_improves_the_heuristic():
    y, X = planted(40, 30, 0.3)
    X = X + X[:, :1]
    fit = rs.BestSubset(y, X).fit(size=4, method="fast")
    for rest in combinations(fit.support, 3):
        for other in set(range(30)) - set(rest):
            design = np.c_[np.ones(40), X[:, [*rest, other]]]
            assert np.linalg.lstsq(design, y)[1][0] >= fit.objective * (1 - 1e-10)


def test_a_work_limit_leaves_a_valid_bound(monkeypatch):
    model = rs.BestSubset(*planted(200, 40, 0.0))
    best = model.fit(size=10)
    monkeypatch.setattr(schedule, "AUTO_STEPS", 3e7)
    fit = model.fit(size=10)
    assert best.status == "optimal"
    assert fit.lower_bound <= best.objective <= fit.objective


@pytest.mark.parametrize("factor", [1e-100, 1e100])
def test_units_and_offsets_change_nothing(factor):
    y, X = planted(60, 12)
    fit = rs.BestSubset(y, X).fit(size=5)
    moved = rs.BestSubset(factor * (y + 1e6), factor * (X + 1e6)).fit(size=5)
    assert_allclose(moved.slopes, fit.slopes, rtol=1e-6)
    assert moved.status == "optimal"


def test_exact_and_constant_responses_are_optimal():
    X = planted(40, 8)[1]
    for y, count in ((X[:, 1] - X[:, 5], 2), (np.full(40, 3.0), 0)):
        fit = rs.BestSubset(y, X).fit()
        assert (fit.size, fit.status, fit.gap) == (count, "optimal", 0)
        assert_allclose(fit.fittedvalues, y, atol=1e-12)


@pytest.mark.parametrize(
    "options",
    [{"size": 9}, {"size": -1}, {"select": "gcv"}, {"method": "milp"}, {"gap": 1}],
)
def test_bad_options_are_named(options):
    with pytest.raises(ValueError, match=next(iter(options))):
        rs.BestSubset(*planted(30, 8)).fit(**options)
