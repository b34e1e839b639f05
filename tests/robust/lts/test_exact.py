"""The proofs of least trimmed squares, against brute force and each other."""

from itertools import combinations

import numpy as np
import pytest

import robustsparse as rs
from robustsparse.proofs.bounds import Bounds
from robustsparse.robust.lts.exact import TrimmedProblem, box_search, row_search
from robustsparse.robust.whitening import whiten
from tests import reference
from tests.robust.lqs.data import contaminated
from tests.robust.lqs.oracle import KINDS, small_problem

DATA = ["aircraft", "coleman", "hbk", "salinity", "stackloss", "starscyg", "wood"]


def brute_force(X, y, h):
    rows = np.array(list(combinations(range(y.size), h)))
    fitted = X[rows] @ (np.linalg.pinv(X[rows], 1e-10) @ y[rows, None])
    return ((y[rows] - fitted[..., 0]) ** 2).sum(axis=1).min()


def solve_from_a_poor_start(search, X, y, h):
    """Return the objective and the lower bound that one search ends with."""
    ones = int((X[:, 0] == 1).all())
    whitened, _ = whiten(X.T[ones:], y, intercept=bool(ones), keep=lambda _: h)
    bounds = Bounds(TrimmedProblem(whitened, h))
    bounds.offer(bounds.problem.evaluate(np.full(X.shape[1], 0.3)))
    list(search(bounds, 0.0))
    return np.array([bounds.best.objective, bounds.lower]) * whitened.unit**2


@pytest.mark.parametrize("kind", KINDS)
def test_each_search_proves_the_brute_force_optimum(kind, monkeypatch):
    # No concentration steps may hide a fault.
    monkeypatch.setattr(TrimmedProblem, "settle", TrimmedProblem.evaluate)
    for seed in range(100):
        X, y, h = small_problem(kind, seed)
        optimum = brute_force(X, y, h)
        for search in (row_search, box_search):
            found, lower = solve_from_a_poor_start(search, X, y, h)

            assert found == pytest.approx(optimum, rel=1e-7, abs=1e-16), seed
            assert optimum * (1 - 1e-6) - 1e-16 <= lower <= optimum, seed


@pytest.mark.parametrize("seed", range(12))
def test_the_two_searches_agree_beyond_brute_force(seed):
    rng = np.random.default_rng(seed)
    X = np.column_stack([np.ones(30), rng.standard_normal((30, 2))])
    y = X.sum(axis=1) + rng.standard_t(2, 30)
    if seed % 4 == 1:
        X[:, 1] = X[:, 1] > 0.5
    elif seed % 4 == 2:
        X[:6, 1] += 10.0 ** rng.integers(1, 7)
    elif seed % 4 == 3:
        X, y = np.round(X), np.round(y)

    by_rows = solve_from_a_poor_start(row_search, X, y, 19)

    assert solve_from_a_poor_start(box_search, X, y, 19) == pytest.approx(by_rows)
    assert by_rows[1] == pytest.approx(by_rows[0])


@pytest.mark.parametrize(("name", "case"), reference.cases(*(f"lts_{d}" for d in DATA)))
def test_proves_the_reference_optimum(name, case):
    case = reference.case(name, case)
    fit = rs.LeastTrimmedSquares.from_formula(
        reference.read(name)["formula"], reference.frame(name), h=case["h"]
    ).fit(method="exact")

    assert fit.status == "optimal" and fit.converged and fit.gap <= 1e-6
    assert fit.lower_bound <= case["objective"][0]
    assert fit.objective == pytest.approx(case["objective"][0], rel=1e-8)
    assert dict(fit.summary().facts)["Proven optimal"]


def test_a_dependent_column_changes_no_proof():
    X, y, h = small_problem("continuous", 3)
    fit = rs.LeastTrimmedSquares(y, np.c_[X, 2 * X[:, -1] + 1], h=h).fit("exact")
    assert fit.status == "optimal"
    assert fit.objective == pytest.approx(brute_force(X, y, h))


def test_stops_at_a_gap_with_the_same_answer_on_any_threads(tmp_path):
    model = rs.LeastTrimmedSquares(*contaminated(200, 3, 0.0))
    fit, other = (model.fit("exact", gap=0.01, n_jobs=jobs) for jobs in (1, 3))

    assert (fit.status, fit.gap) == ("gap_reached", pytest.approx(0.01))
    np.testing.assert_array_equal(fit.trace[:, 1:], other.trace[:, 1:])
    fit.save(tmp_path / "fit")
    loaded = rs.load(tmp_path / "fit")
    assert loaded.history.equals(fit.history) and loaded.gap == fit.gap
    assert str(loaded.summary()) == str(fit.summary())


def test_a_time_limit_and_the_default_claim_no_proof():
    model = rs.LeastTrimmedSquares(*contaminated(300, 12))
    assert model.fit("exact", time_limit=0.05).status == "time_limit"
    fit = model.fit()
    assert (fit.status, fit.lower_bound, fit.gap) == ("heuristic", 0.0, 1.0)


@pytest.mark.parametrize(
    "options", [{"method": "auto"}, {"gap": 0.1}, {"time_limit": 5}, {"gap": 2}]
)
def test_bad_options_are_named(options):
    with pytest.raises(ValueError, match=next(iter(options))):
        rs.LeastTrimmedSquares(*contaminated(30, 2)).fit(**options)
