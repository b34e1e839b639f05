"""Simulated classes, and the optimality conditions in plain NumPy."""

import numpy as np
import pandas as pd
from scipy.special import softmax

from tests.penalty_formulas import GAMMA, penalty_slope


def draw(n=150, p=6, n_classes=3, seed=0, effect=0.8):
    """Return classes and correlated columns, of which the first two matter."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, p)) + 0.5 * rng.normal(size=(n, 1))
    angles = 2 * np.pi * np.arange(n_classes) / n_classes + 0.4
    linear = effect * X[:, :2] @ [np.cos(angles), np.sin(angles)]
    return (linear + rng.gumbel(size=linear.shape)).argmax(axis=1), X


def frame(n=120, seed=0):
    y, X = draw(n, 4, seed=seed)
    data = pd.DataFrame(X, [f"row{i}" for i in range(n)], ["a", "b", "c", "d"])
    levels = np.random.default_rng(seed).choice(["u", "v", "w"], n)
    return data.assign(g=levels, y=np.array(["<b>", "F", "low"])[y])


def violation(y, X, params, alpha, penalty, l1_ratio=1.0, bounds=(-np.inf, np.inf)):
    """Return how far coefficients, a row for each class, are from stationary."""
    mean = softmax(params[:, 0] + X @ params[:, 1:].T, axis=1)
    resid = (np.eye(len(params))[y] - mean) / len(y)
    Z, coefs = (X - X.mean(axis=0)) / X.std(axis=0), params[:, 1:] * X.std(axis=0)
    worst = np.linalg.norm(resid.sum(axis=0))
    for z, b, slopes in zip(Z.T, coefs.T, params[:, 1:].T, strict=True):
        pull, length, slack = z @ resid, np.linalg.norm(b), alpha * l1_ratio
        if length > 0:
            hessian = (np.diag(z**2 @ mean) - (mean.T * z**2) @ mean) / len(y)
            v = b.var() * b.size / (b @ np.linalg.pinv(hessian, 1e-12) @ b)
            slope = penalty_slope(penalty, v * length, slack, GAMMA[penalty])
            ridge = alpha * (1 - l1_ratio) * (v if l1_ratio else 1)
            pull, slack = pull - (slope / length + ridge) * b, 0
        is_blocked = slopes == np.where(pull < 0, *bounds)
        worst = max(worst, np.linalg.norm(pull[~is_blocked]) - slack)
    return worst
