"""Families to fit, and the mixed model in plain NumPy."""

import numpy as np
from scipy.optimize import minimize_scalar


def breed(n_families, size, p, seed=0):
    """Return the allele counts of full siblings, and each one's family."""
    rng = np.random.default_rng(seed)
    family = np.repeat(np.arange(n_families), size)
    parents = rng.random((n_families, 2, 2, p)) < rng.uniform(0.2, 0.8, p)
    picks = rng.integers(2, size=(family.size, 2, 1, p))
    return np.take_along_axis(parents[family], picks, 2).sum((1, 2), float), family


def related_rows(n=120, p=150, seed=0):
    """Return y, X, of which three columns matter, and a K with a unit diagonal."""
    rng = np.random.default_rng(seed)
    K = np.corrcoef(
        rng.normal(size=(n, 60)) + rng.normal(size=(n // 6, 60)).repeat(6, 0)
    )
    X = rng.normal(size=(n, p)) + rng.uniform(-2, 2, p)
    random = rng.multivariate_normal(np.zeros(n), K, method="eigh")
    return 3 + X[:, :3] @ [1.0, -1.0, 0.8] + random + 0.7 * rng.normal(size=n), X, K


def genomic_kinship(counts, like=None):
    like = counts if like is None else like
    new, old = (x - like.mean(0) for x in (counts, like))
    return new @ old.T / like.var(0).sum()


def covariance(share, K, weights=None):
    weights = np.ones(len(K)) if weights is None else weights / weights.mean()
    return share * K / K.diagonal().mean() + (1 - share) * np.diag(1 / weights)


def gls(y, F, V):
    """Return the coefficients, their information and the whitened sum of squares."""
    information = F.T @ np.linalg.solve(V, F)
    coefs = np.linalg.solve(information, F.T @ np.linalg.solve(V, y))
    return coefs, information, (y - F @ coefs) @ np.linalg.solve(V, y - F @ coefs)


def reml(y, F, K, weights=None):
    def deviance(share):
        V = covariance(share, K, weights)
        _, information, rss = gls(y, F, V)
        logs = np.linalg.slogdet(V)[1] + np.linalg.slogdet(information)[1]
        return (len(y) - F.shape[1]) * np.log(rss) + logs

    return minimize_scalar(deviance, bounds=(0, 0.9999), options={"xatol": 1e-9}).x


def with_ones(X):
    return np.column_stack([np.ones(len(X)), X])
