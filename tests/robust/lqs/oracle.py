"""Least-quantile optima by brute force, and small awkward problems to try it on."""

from itertools import combinations, product

import numpy as np


def objective(X, y, params, q):
    return np.sort(np.abs(y - X @ params))[q - 1]


def brute_force(X, y, q):
    """Return the optimum, by visiting every vertex of the minimax linear programmes.

    Some optimal fit leaves p + 1 rows with residuals of one size. Trying each such
    set with every pattern of signs assumes nothing about ties or general position.
    """
    nobs, width = X.shape
    rows = np.array(list(combinations(range(nobs), width + 1)))
    best = np.inf
    for signs in product([1.0, -1.0], repeat=width):
        level = np.broadcast_to(np.array([1.0, *signs])[:, None], (*rows.shape, 1))
        systems = np.concatenate([X[rows], level], axis=2)
        regular = np.abs(np.linalg.det(systems)) > 1e-9
        solved = np.linalg.solve(systems[regular], y[rows[regular], None])
        sizes = np.sort(np.abs(y - solved[:, :width, 0] @ X.T), axis=1)
        best = min(best, sizes[:, q - 1].min(initial=np.inf))
    return best


KINDS = ("continuous", "integers", "dummies", "repeated rows", "no intercept")


def small_problem(kind, seed):
    """Return a design of full rank with its ones, if any, a response and a valid q."""
    rng = np.random.default_rng([seed, KINDS.index(kind)])
    while True:
        nobs, width = rng.integers(7, 15), rng.integers(1, 5)
        X = rng.standard_normal((nobs, width))
        noise = rng.standard_t(2, nobs)
        if kind == "integers":
            X, noise = np.round(X), np.round(2 * noise)
        elif kind == "dummies":
            levels = rng.choice(4, nobs, p=[0.1, 0.15, 0.25, 0.5])
            X[:, 1:3] = levels[:, None] == np.arange(1, width)[:2]
            noise = np.round(noise, 1)
        elif kind == "repeated rows":
            X = X[rng.integers(nobs // 2 + 1, size=nobs)]
            noise = np.round(2 * noise) / 2
        if kind == "no intercept":
            X[rng.random(nobs) < 0.2] = 0.0
        else:
            X[:, 0] = 1.0
        if np.linalg.matrix_rank(X) == width:
            return X, X.sum(axis=1) + noise, int(rng.integers(width + 1, nobs + 1))
