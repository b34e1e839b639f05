"""The kernels and each exact search on its own, against independent answers."""

from itertools import islice

import numpy as np
import pytest
from scipy.optimize import linprog

from robustsparse.proofs import sweep
from robustsparse.proofs.bounds import Bounds
from robustsparse.proofs.goal import Goal
from robustsparse.robust.lqs import box_search as boxes
from robustsparse.robust.lqs import heuristic
from robustsparse.robust.lqs import subset_search as subsets
from robustsparse.robust.lqs.annealing import descend_in_bands
from robustsparse.robust.lqs.boxes import search_boxes
from robustsparse.robust.lqs.clashes import find_clashes
from robustsparse.robust.lqs.exchange import exchange_search
from robustsparse.robust.lqs.overlaps import count_at_ends, count_in_bins
from robustsparse.robust.lqs.polish import minimax_fit
from robustsparse.robust.lqs.problem import QuantileProblem
from robustsparse.robust.lqs.subsets import search_subsets
from robustsparse.robust.whitening import whiten
from tests.robust.lqs.data import contaminated
from tests.robust.lqs.oracle import KINDS, brute_force, small_problem

SEARCHES = [subsets.subset_search, boxes.box_search]


def from_a_poor_start(X, y, q):
    """Return bounds that hold an arbitrary fit, and their unit."""
    intercept = bool((X[:, 0] == 1).all())
    whitened, _ = whiten(
        X.T[int(intercept) :], y, intercept=intercept, keep=lambda _: q
    )
    bounds = Bounds(QuantileProblem(whitened, q, X.T[int(intercept) :]))
    bounds.offer(bounds.problem.evaluate(np.full(X.shape[1], 0.3)))
    return bounds, whitened.unit


def run(search, bounds, most_steps=np.inf):
    steps = 0
    for taken in search(bounds, 0.0):
        steps += taken
        if steps > most_steps:
            break


@pytest.fixture
def unaided(monkeypatch):
    """Leave the searches to find the optimum, with no local search to hide a fault."""
    monkeypatch.setattr(heuristic, "polish", lambda problem, fit: fit)
    monkeypatch.setattr(heuristic, "descend", lambda bounds, starts: None)


@pytest.mark.parametrize("seed", range(40))
def test_minimax_fit_matches_a_linear_programme(seed):
    rng = np.random.default_rng(seed)
    n, p = rng.integers(2, 80), rng.integers(1, 9)
    X, y = rng.standard_normal((n, p)), rng.standard_normal(n)
    if seed % 2:
        X, y = np.round(X / 2), np.round(2 * y)  # ties, zero rows and often low rank
    if seed % 3 == 0:
        X[:, -1] = X[:, 0]
    ones = np.ones((n, 1))
    expected = linprog(
        np.append(np.zeros(p), 1),
        A_ub=np.block([[X, -ones], [-X, -ones]]),
        b_ub=np.append(y, -y),
        bounds=(None, None),
    ).fun

    coef = minimax_fit(np.vstack([X.T, y]))

    assert np.abs(y - X @ coef).max() == pytest.approx(expected, abs=1e-9)


@pytest.mark.parametrize("kind", KINDS)
def test_subset_search_proves_the_brute_force_optimum(kind, unaided):
    for seed in range(120):
        X, y, q = small_problem(kind, seed)
        optimum = brute_force(X, y, q)
        bounds, unit = from_a_poor_start(X, y, q)

        run(subsets.subset_search, bounds)

        found = bounds.best.objective * unit
        assert found == pytest.approx(optimum, rel=1e-7, abs=1e-10), seed
        assert optimum * (1 - 1e-7) - 1e-10 <= bounds.lower * unit <= optimum, seed


@pytest.mark.parametrize("kind", KINDS)
def test_box_search_never_passes_the_brute_force_optimum(kind, monkeypatch):
    monkeypatch.setattr(sweep, "TURN", 1_000_000)
    proven = 0
    for seed in range(40):
        X, y, q = small_problem(kind, seed)
        optimum = brute_force(X, y, q)
        bounds, unit = from_a_poor_start(X, y, q)

        run(boxes.box_search, bounds, 1e7)

        assert bounds.lower * unit <= optimum, seed
        if bounds.within(0.0):
            proven += 1
            found = bounds.best.objective * unit
            assert found == pytest.approx(optimum, rel=1e-7, abs=1e-10), seed
    assert proven >= 20  # Ties can keep it from finishing.


@pytest.mark.parametrize("seed", range(24))
def test_the_two_searches_agree_beyond_brute_force(seed):
    rng = np.random.default_rng(seed)
    n = rng.integers(40, 70)
    X = np.column_stack([np.ones(n), rng.standard_normal((n, 3))])
    if seed % 3 == 1:
        X[:, 1:3] = rng.choice(3, (n, 1), p=[0.2, 0.5, 0.3]) == [1, 2]
    y = X.sum(axis=1) + rng.standard_t(2, n)
    if seed % 3 == 2:
        X[: n // 5, 1] += 10.0 ** rng.integers(1, 7)

    objectives = []
    for search in SEARCHES:
        bounds, _ = from_a_poor_start(X, y, n // 2 + 2)
        run(search, bounds, 2e9)
        assert bounds.within(1e-6)
        objectives.append(bounds.best.objective)

    assert objectives[0] == pytest.approx(objectives[1], rel=1e-7)


@pytest.mark.parametrize("search", [*SEARCHES, subsets.staged_subset_search])
def test_bounds_hold_at_every_pause_and_with_little_room(search, monkeypatch):
    y, X = contaminated(61, 3, 0.2)
    whole, _ = from_a_poor_start(X, y, 31)
    run(subsets.subset_search, whole)
    optimum = whole.best.objective
    for module in (sweep, subsets):
        monkeypatch.setattr(module, "TURN", 2000)
    monkeypatch.setattr(sweep, "DEPTH", 4)
    monkeypatch.setattr(subsets, "SPARE_DEPTH", 0)

    bounds, _ = from_a_poor_start(X, y, 31)
    lowers = [bounds.lower for _ in search(bounds, 0.0)] + [bounds.lower]

    assert len(lowers) > 100
    assert lowers == sorted(lowers)
    assert 0.99 * optimum * (1 - 1e-9) <= lowers[-1] <= optimum


def test_subset_search_claims_nothing_when_it_runs_out_of_memory(monkeypatch):
    y, X = contaminated(61, 3, 0.2)
    bounds, _ = from_a_poor_start(X, y, 31)
    monkeypatch.setattr(subsets, "SPARE_DEPTH", 0)
    monkeypatch.setattr(subsets, "MEMORY", 12_000)

    assert sum(subsets.subset_search(bounds, 0.0)) > 0
    assert bounds.lower == 0


def test_kernels_compile_once():
    y, X = contaminated(41, 3)
    for search in SEARCHES:
        list(islice(search(from_a_poor_start(X, y, 21)[0], 0.0), 50))
    for kernel in (descend_in_bands, exchange_search, search_subsets, search_boxes):
        assert len(kernel.signatures) == 1


@pytest.mark.parametrize("seed", range(20))
def test_counts_of_overlaps_never_miss_an_intercept(seed):
    rng = np.random.default_rng(seed)
    values, widths = np.round(rng.standard_normal(30), 1), rng.integers(0, 3, 30) / 8
    trials = np.r_[values - (widths + 0.25), values + (widths + 0.25), -1, 0.5]
    for count in (count_in_bins, count_at_ends):
        counts, cells = np.empty(31, np.int64), np.empty((2, 31))
        size = count(values, widths, 0.25, -0.25, 0.75, counts, cells)
        for trial in trials[np.abs(trials + 0.25) <= 0.75]:
            holds = (cells[0, :size] <= trial) & (trial <= cells[1, :size])
            rows = np.count_nonzero(np.abs(values - trial) <= widths + 0.25 - 1e-12)
            assert counts[:size][holds].max(initial=0) >= rows


@pytest.mark.parametrize("seed", range(40))
def test_the_two_searches_agree_on_a_factor_of_many_levels(seed):
    rng = np.random.default_rng(seed)
    n, count = rng.integers(24, 36), rng.integers(3, 7)
    levels = np.append(np.arange(count), rng.integers(count, size=n - count))
    X = np.c_[np.ones(n), levels[:, None] == np.arange(1, count), rng.normal(size=n)]
    y = X[:, -1] + levels + rng.standard_t(2, n)
    if seed % 2:
        X[:, -1], y = np.round(X[:, -1], 1), np.round(y, 1)
    by_rows, by_boxes = (from_a_poor_start(X, y, 2 * n // 3)[0] for _ in range(2))

    run(subsets.subset_search, by_rows)
    run(boxes.box_search, by_boxes, 3e7)

    assert by_rows.within(1e-6)
    assert by_boxes.lower <= by_rows.best.objective
    if not seed % 2:  # Ties can keep it from finishing.
        assert by_boxes.lower == pytest.approx(by_rows.best.objective)


@pytest.mark.parametrize("seed", range(3))
def test_a_survey_forecasts_the_steps_of_the_box_search(seed):
    y, X = contaminated(301, 5, 0.0, seed=seed)
    bounds, _ = from_a_poor_start(X, y, 153)
    run(boxes.box_search, bounds)
    goal = Goal(bounds, 0.0)
    space = boxes._Space(goal)

    whole = space.player(goal)(space.cover(), 10**10)
    survey = space.player(goal, boxes.SURVEY_SIZE)(space.cover(), 10**10)

    assert not len(whole.left) and survey.steps < whole.steps / 3
    assert whole.steps / 2 < survey.estimate < 2 * whole.steps


@pytest.mark.parametrize("seed", range(20))
def test_no_fit_brings_a_clash_under_the_objective(seed):
    rng = np.random.default_rng(seed)
    X = np.column_stack([np.ones(24), rng.integers(3, size=(24, 2))])
    y = rng.integers(6, size=24).astype(float)
    bounds, unit = from_a_poor_start(X, y, 16)
    run(subsets.subset_search, bounds)

    clashes = find_clashes(bounds.problem, bounds.best)

    rows = [row for clash in clashes for row in clash]
    assert len(set(rows)) == len(rows)
    for clash in clashes:
        ones = np.ones((clash.size, 1))
        least = linprog(
            [0, 0, 0, 1],
            A_ub=np.block([[X[clash], -ones], [-X[clash], -ones]]),
            b_ub=np.append(y[clash], -y[clash]),
            bounds=(None, None),
        ).fun
        assert least == pytest.approx(bounds.best.objective * unit, rel=1e-8)


def test_box_search_proves_a_flat_optimum_that_repeated_rows_hold():
    rng = np.random.default_rng(0)
    X = np.column_stack([np.ones(60), rng.standard_normal((60, 3))])
    noise = np.append(rng.uniform(-0.9, 0.9, 40), rng.uniform(20, 60, 20))
    # Three rows are repeated twice each, with responses that are 2 apart.
    X[:12], noise[:12] = X[:3].repeat(4, axis=0), np.tile([-1.0, 1.0], 6)
    bounds, unit = from_a_poor_start(X, X.sum(axis=1) + noise, 38)

    run(boxes.box_search, bounds, 2e8)

    assert bounds.best.objective * unit == pytest.approx(1.0)
    assert bounds.within(0.0)
