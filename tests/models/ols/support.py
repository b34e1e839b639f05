"""Data, and a judge of fits in plain NumPy."""

import numpy as np

from tests.penalty_formulas import penalty_slope, penalty_value


def simulate(n, p, *, signals=4, noise=1.0, rho=0.3, seed=0):
    """Return y and X, whose first columns have effects 2, -2, 2, ..."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, p)) + np.sqrt(rho / (1 - rho)) * rng.normal(size=(n, 1))
    effects = 2.0 * (-1.0) ** np.arange(signals)
    return 1 + X[:, :signals] @ effects + noise * rng.normal(size=n), X


def judge(model, params, alphas, name, gamma, weights=None):
    """Return the objective and the largest KKT violation of each row of `params`."""
    y, X = model.endog, np.asarray(model.exog)
    shares = np.full(len(y), 1 / len(y)) if weights is None else weights / weights.sum()
    centered = X - shares @ X
    scale = np.sqrt(shares @ centered**2)
    params = np.atleast_2d(params)
    resid = y - params[:, :1] - params[:, 1:] @ X.T
    coefs, gradient = params[:, 1:] * scale, (resid * shares) @ (centered / scale)
    strength = np.reshape(alphas, (-1, 1)) * model.penalty_weights
    l1, l2 = strength * model.l1_ratio, strength * (1 - model.l1_ratio)
    value = penalty_value(name, np.abs(coefs), l1, gamma) + l2 * coefs**2 / 2
    pull = np.sign(coefs) * penalty_slope(name, np.abs(coefs), l1, gamma) + l2 * coefs
    violation = np.where(coefs == 0, np.abs(gradient) - l1, np.abs(gradient - pull))
    worst = np.maximum(violation.max(axis=1), np.abs(resid @ shares))
    return resid**2 @ shares / 2 + value.sum(axis=1), worst
