"""Descent on residuals, and the columns that folds share, judged in plain NumPy."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

import robustsparse as rs
from robustsparse.matrices import as_matrix, dense
from robustsparse.path import budgets
from robustsparse.path.basis import make_basis
from robustsparse.path.engine import PathSolver
from robustsparse.path.store import ColumnStore
from robustsparse.path.sweeps.solver import Sweeper
from tests import likelihoods
from tests.path.test_engine import awkward_problem, worst_violation


@pytest.fixture
def swept(monkeypatch):
    """Begin sweeps at three columns; list how many alphas each call of them solves."""
    counts, advance = [], Sweeper.advance

    def counting(*arguments):
        segment = advance(*arguments)
        counts.append(len(segment.coefs))
        return segment

    monkeypatch.setattr(budgets, "MOST_UNSWEPT", 3)
    monkeypatch.setattr(budgets, "WHOLE_GRID", 4)
    monkeypatch.setattr(budgets, "SEGMENT", 4)
    monkeypatch.setattr(Sweeper, "advance", counting)
    return counts


@pytest.fixture
def never_gives_up(monkeypatch):
    monkeypatch.setattr(Sweeper, "_price", lambda *_: np.inf)


@pytest.fixture
def as_if_large(monkeypatch):
    monkeypatch.setattr(dense, "LARGEST_SINGLE_COPY", 0)


def calls(rng, n=240, p=300):
    """Return linked genotypes, and their effect on a trait."""
    counts = rng.binomial(2, rng.uniform(0.1, 0.5, p), (n, p))
    counts[:, 1::2] = np.where(rng.random((n, p // 2)) < 0.7, counts[:, ::2], 0)
    return counts.astype(np.int8), (counts[:, :30] - 0.6) @ rng.normal(0, 0.25, 30)


@pytest.mark.parametrize("seed", range(40))
def test_awkward_problems_meet_the_optimality_conditions(seed, swept, as_if_large):
    problem, X = awkward_problem(seed)
    solver = PathSolver([problem], tol=1e-7, n_jobs=1)

    solver.advance(solver.grid(30))

    (solutions,) = solver.paths()
    assert solutions.converged.all()
    for step in {solutions.alphas.size // 2, solutions.alphas.size - 1}:
        limit = 1.1e-7 * solutions.alpha_max + 1e-9
        assert worst_violation(problem, X, solutions, step) <= limit


@pytest.mark.parametrize("layout", ["bytes", "floats", "sparse", "groups"])
@pytest.mark.parametrize("penalty", ["lasso", "mcp"])
@pytest.mark.parametrize("family", ["gaussian", *likelihoods.FAMILIES])
def test_sweeps_solve_every_loss(
    family, penalty, layout, swept, never_gives_up, as_if_large
):
    rng = np.random.default_rng(1)
    exog, linear = calls(rng)
    endog, options = likelihoods.simulate(family, linear, rng)
    if layout == "floats":
        exog = exog + rng.normal(0, 0.1, exog.shape)
    groups = np.arange(300) // 3 if layout == "groups" else None
    given = sparse.csc_array(exog) if layout == "sparse" else exog

    model = likelihoods.make(
        family, endog, given, penalty=penalty, groups=groups, **options
    )
    path = model.fit_path(n_alphas=20, alpha_min_ratio=0.35, tol=1e-7)

    assert sum(swept) >= 3
    assert path.converged.all()
    worst = likelihoods.largest_violation(
        path, family, endog, exog.astype(float), penalty, groups=groups, **options
    )
    assert worst <= 1.1e-7


@pytest.mark.parametrize(
    ("model", "options"),
    [
        (rs.PenalizedOLS, {"bounds": (0, 0.1)}),
        (rs.PenalizedOLS, {"l1_ratio": 0.5, "unpenalized": ["x1", "x2"]}),
        (rs.PenalizedRLM, {"scale": 1.0}),
        (rs.PenalizedGLM, {"family": "gamma", "l1_ratio": 0.5}),
    ],
)
def test_sweeps_find_the_lasso_that_square_matrices_do(model, options, request):
    rng = np.random.default_rng(2)
    exog, linear = calls(rng)
    endog = np.exp(linear / 2) * rng.gamma(3, 1 / 3, linear.size)

    def params():
        lasso = model(endog, exog, penalty="lasso", **options)
        return lasso.fit_path(n_alphas=20, alpha_min_ratio=0.2, tol=1e-9).params

    expected = params()
    swept = request.getfixturevalue("swept")
    request.getfixturevalue("never_gives_up")

    assert_allclose(params(), expected, atol=1e-6)
    assert sum(swept) >= 5


def test_sweeps_hand_nearly_collinear_columns_back(swept):
    rng = np.random.default_rng(3)
    exog = rng.normal(size=(100, 1)) + 0.02 * rng.normal(size=(100, 300))
    endog = (exog[:, :5] - exog[:, 5:10]).sum(axis=1) + exog[:, 0]

    path = rs.PenalizedOLS(endog, exog, penalty="lasso").fit_path(alpha_min_ratio=1e-4)

    assert swept
    assert sum(swept) < np.count_nonzero(path.n_selected >= 3) / 2
    assert (
        likelihoods.largest_violation(path, "gaussian", endog, exog, "lasso") < 1.1e-5
    )


@pytest.mark.parametrize("family", ["gaussian", "binomial"])
def test_bytes_with_missing_calls_and_a_covariate_tune_as_floats_do(family, request):
    rng = np.random.default_rng(4)
    counts, linear = calls(rng)
    exog = np.column_stack([rng.normal(50, 10, linear.size), counts])
    exog[:, 1:][rng.random(counts.shape) < 0.03] = np.nan
    endog, _ = likelihoods.simulate(family, linear + exog[:, 0] / 20 - 2.5, rng)
    filled = np.where(np.isnan(exog), np.nanmean(exog, axis=0), exog)
    expected = likelihoods.make(family, endog, filled, penalty="lasso").fit(tol=1e-9)
    for name in ("swept", "as_if_large"):
        request.getfixturevalue(name)

    model = likelihoods.make(family, endog, exog, penalty="lasso", missing_code=np.nan)
    fit = model.fit(tol=1e-9)

    assert_allclose(fit.cv["mean"], expected.cv["mean"], rtol=1e-6)
    assert_allclose(fit.params, expected.params, atol=1e-7)


@pytest.mark.parametrize("family", likelihoods.FAMILIES)
def test_folds_are_solved_as_exactly_as_their_scores_need(family):
    endog, exog, options = likelihoods.sample(family, p=60)
    model = likelihoods.make(family, endog, exog, penalty="lasso", **options)

    rough, exact = model.fit(), model.fit(tol=1e-10)

    errors = (rough.cv["mean"] - exact.cv["mean"]).abs() / exact.cv["se"]
    assert errors.max() < 0.01


def test_the_store_takes_a_byte_a_call_and_reuses_what_is_released(as_if_large):
    counts, linear = calls(np.random.default_rng(5))
    problem = rs.PenalizedOLS(linear, counts)._problem()
    store, basis = ColumnStore(as_matrix(counts)), make_basis(problem)
    first, second, third = np.arange(0, 40), np.arange(30, 60), np.arange(100, 130)

    store.hold([first, second])
    store.release(first)
    store.hold([third])

    for index in (second, third):
        view = store.view(basis, index)
        assert (~view.place).max() < 60
        assert_array_equal(view.codes[~view.place, : len(counts)], counts[:, index].T)
