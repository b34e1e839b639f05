"""Sparse regressions with planted bad rows."""

from typing import NamedTuple

import numpy as np

import robustsparse as rs
from benchmarks.gaussian import autoregress

SHAPES = [(100, 1000), (500, 50)]
NOISE = 0.5


class Sample(NamedTuple):
    y: np.ndarray
    X: np.ndarray
    bad: np.ndarray
    effects: np.ndarray

    def test_error(self, params):
        """Return the expected squared error on a new clean row, noise included."""
        errors = np.asarray(params)[1:] - self.effects
        (used,) = errors.nonzero()
        covariance = 0.5 ** np.abs(used[:, None] - used)
        return (
            NOISE**2
            + np.asarray(params)[0] ** 2
            + errors[used] @ covariance @ errors[used]
        )


def simulate(n, p, share, leverage, seed):
    """Draw AR(0.5) columns with five effects of 1 to 1.5, and corrupt some rows.

    Bad rows have 20 added to the response and, with `leverage`, 5 to every column.
    """
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((n, p))
    autoregress(X.T, 0.5)
    effects = np.zeros(p)
    effects[rng.choice(p, 5, replace=False)] = rng.uniform(1, 1.5, 5)
    y = X @ effects + NOISE * rng.standard_normal(n)
    bad = rng.permutation(n) < round(share * n)
    y[bad] += 20
    X[bad] += 5 * leverage
    return Sample(y, X, bad, effects)


NOISES = {
    "normal": "one variance",
    "unequal": "SD exp(x₁ / 2)",
    "very unequal": "SD exp(x₁)",
    "group": "SD 3 where x₁ = 1, in 15% of rows",
    "clustered": "20 clusters",
}


def unequal(noise, n, p, rng):
    """Return a model whose slopes are 1, with one of the `NOISES`."""
    X, errors, clusters = rng.normal(size=(n, p)), rng.normal(size=n), None
    if noise == "group":
        X[:, 0] = np.arange(n) < 0.15 * n
        errors *= 1 + 2 * X[:, 0]
    elif noise == "clustered":
        clusters = np.arange(n) % 20
        X += rng.normal(size=(20, p))[clusters]
        errors += rng.normal(size=20)[clusters]
    elif noise != "normal":
        errors *= np.exp(X[:, 0] * (0.5 if noise == "unequal" else 1.0))
    return rs.LeastTrimmedSquares(X.sum(axis=1) + errors, X, clusters=clusters)
