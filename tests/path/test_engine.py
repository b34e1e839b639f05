"""The path engine on awkward problems, judged by optimality conditions in NumPy."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

from robustsparse.losses.gaussian import GaussianLoss
from robustsparse.matrices import as_matrix, dense
from robustsparse.path.engine import PathSolver
from robustsparse.path.problem import Problem
from robustsparse.penalties import MCP, SCAD, Lasso
from tests.penalty_formulas import penalty_slope


def worst_violation(problem, X, solutions, step):
    """Return the largest violation, with each group's basis found afresh by SVD."""
    loss, matrix, alpha = problem.loss, problem.matrix, solutions.alphas[step]
    root = np.sqrt(loss.weights)
    coef = solutions.coefs[[step]].toarray()[0]
    slopes = coef / matrix.scale
    constant = solutions.intercepts[step] - slopes @ matrix.center
    resid = root * (loss.response - loss.offset - constant - X @ slopes)
    worst = abs(root @ resid) if problem.intercept else abs(constant)
    columns = root[:, None] * (X - loss.weights @ X * problem.intercept)
    labels = np.arange(X.shape[1]) if problem.groups is None else problem.groups
    labels = np.where(problem.penalty_weights > 0, labels, -1 - np.arange(labels.size))
    for label in np.unique(labels):
        members = labels == label
        basis, lengths, _ = np.linalg.svd(columns[:, members], full_matrices=False)
        basis = basis[:, lengths > 1e-9]
        strength = alpha * problem.penalty_weights[members].mean()
        l1 = strength * problem.l1_ratio * np.sqrt(basis.shape[1])
        l2 = strength * (1 - problem.l1_ratio)
        b, gradient = basis.T @ columns[:, members] @ slopes[members], basis.T @ resid
        if size := np.linalg.norm(b):
            name, gamma = problem.penalty.name, problem.penalty.gamma
            pull = penalty_slope(name, size, l1, gamma) / size + l2
            worst = max(worst, np.linalg.norm(gradient - pull * b))
        else:
            worst = max(worst, np.linalg.norm(gradient) - l1)
    return worst


def awkward_problem(seed):
    rng = np.random.default_rng(seed)
    n, p = rng.choice([8, 30, 120]), rng.choice([1, 6, 40, 260, 700])
    X = rng.standard_normal((n, p)) + rng.choice([0, 1, 30]) * rng.normal(size=(n, 1))
    if rng.random() < 0.4:
        X = (X > 1.0).astype(float)
    if p > 5:
        X[:, 1], X[:, 2], X[:, 3] = X[:, 0], 2.0, X[:, 4] + X[:, 5]
    y = X[:, :6] @ rng.normal(size=min(p, 6)) + rng.standard_normal(n) + 3
    weights = rng.uniform(0.2, 2, n) if rng.random() < 0.5 else np.ones(n)
    groups = rng.integers(0, 1 + p // 2, p) if rng.random() < 0.3 else None
    penalty_weights = rng.choice([1.0, 1.0, 0.5, 2.0], p)
    if groups is not None:
        penalty_weights = penalty_weights[groups]
    if rng.random() < 0.3 and p > 5:
        penalty_weights[:2] = 0.0
    problem = Problem(
        as_matrix(sparse.csc_array(X) if rng.random() < 0.3 else X),
        GaussianLoss(y, weights / weights.sum(), rng.normal(size=n)),
        [MCP(), MCP(1.2), SCAD(), Lasso()][rng.integers(4)],
        penalty_weights,
        l1_ratio=rng.choice([1.0, 1.0, 0.6]),
        groups=groups,
        intercept=bool(rng.random() < 0.8),
    )
    return problem, X


@pytest.mark.parametrize("seed", range(40))
def test_full_data_and_folds_meet_the_optimality_conditions(seed):
    problem, X = awkward_problem(seed)
    folds = [problem.on_rows(np.arange(len(X)) % 3 != fold) for fold in range(2)]
    solver = PathSolver([problem, *folds], tol=1e-7, n_jobs=1)

    solver.advance(solver.grid(30))

    for one, solutions in zip([problem, *folds], solver.paths(), strict=True):
        assert solutions.converged.all()
        for step in {solutions.alphas.size // 2, solutions.alphas.size - 1}:
            limit = 1.1e-7 * solutions.alpha_max + 1e-9
            assert worst_violation(one, X, solutions, step) <= limit


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("largest_copy", [0, 2**24], ids=["converted", "kept"])
def test_single_precision_products_keep_their_bound(order, largest_copy, monkeypatch):
    monkeypatch.setattr(dense, "LARGEST_SINGLE_COPY", largest_copy)
    rng = np.random.default_rng(0)
    X = (rng.standard_normal((1100, 700)) + 1e6) * np.logspace(-100, 100, 700)
    vectors = rng.uniform(-1, 1, (80, 1100))
    matrix = as_matrix(np.asarray(X, order=order))

    rough, bound = matrix.rough_multiplier()(vectors)

    error = np.abs(rough - vectors @ ((X - X.mean(axis=0)) / X.std(axis=0))).max()
    assert rough.dtype == np.float32
    assert error <= bound < 0.01 * np.abs(rough).mean()


@pytest.mark.parametrize("unit", [1e-120, 1.0, 1e120])
def test_single_precision_passes_change_no_solution(unit, monkeypatch):
    rng = np.random.default_rng(0)
    X = rng.standard_normal((60, 3000)) * np.logspace(-100, 100, 3000)
    y = unit * (X[:, :3] @ np.full(3, 1e100) + rng.standard_normal(60))
    loss = GaussianLoss(y, np.full(60, 1 / 60), np.zeros(60))

    def solutions():
        solver = PathSolver(
            [Problem(as_matrix(X), loss, MCP(), np.ones(3000))], tol=1e-10
        )
        solver.advance(solver.grid())
        return solver.paths()[0]

    rough = solutions()
    monkeypatch.delattr(dense.DenseMatrix, "rough_multiplier")
    exact = solutions()

    assert rough.converged.all()
    assert_allclose(rough.coefs.toarray(), exact.coefs.toarray(), atol=1e-8 * unit)


@pytest.mark.parametrize("shape", [(60, 1500), (60, 20_000)], ids=["alone", "teams"])
def test_threads_change_no_digit_of_any_fold(shape):
    rng = np.random.default_rng(0)
    X = rng.standard_normal(shape)
    y = X[:, :3].sum(axis=1) + rng.standard_normal(60)
    loss = GaussianLoss(y, np.full(60, 1 / 60), np.zeros(60))
    problem = Problem(as_matrix(X), loss, MCP(), np.ones(shape[1]))
    folds = [problem.on_rows(np.arange(60) % 4 != fold) for fold in range(4)]

    def paths(n_jobs):
        solver = PathSolver([problem, *folds], n_jobs=n_jobs)
        solver.advance(solver.grid())
        return solver.paths()

    for one, many in zip(paths(1), paths(5), strict=True):
        assert (one.coefs != many.coefs).nnz == 0
        assert_array_equal(one.kkt, many.kkt)
