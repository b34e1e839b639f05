"""Normal columns, and a plain-NumPy judge of least squares paths."""

import numpy as np

from tests.penalty_formulas import penalty_slope, penalty_value


def autoregress(columns, ar):
    """Make independent standard normal `columns`, one a row, autoregressive."""
    for j in range(1, len(columns)):
        columns[j] = ar * columns[j - 1] + np.sqrt(1 - ar**2) * columns[j]


def simulate(n, p, *, ar=0.0, shared=0.0, seed=0):
    """Return y and X: 20 effects of size 0.5 to 1.5 under noise of SD 1.

    Columns are autoregressive with coefficient `ar`, or all correlate by `shared`.
    """
    rng = np.random.default_rng(seed)
    columns = rng.standard_normal((p, n))
    if ar:
        autoregress(columns, ar)
    if shared:
        columns *= np.sqrt(1 - shared)
        columns += np.sqrt(shared) * rng.standard_normal(n)
    effects = rng.uniform(0.5, 1.5, 20) * rng.choice([-1, 1], 20)
    signal = effects @ columns[rng.choice(p, 20, replace=False)]
    return signal + rng.standard_normal(n), np.ascontiguousarray(columns.T)


def judge(y, X, slopes, alphas, penalty, ddof=0):
    """Return each alpha's objective, and the path's largest KKT residual.

    `slopes` has a row per alpha, on the data's scale. The penalty acts on columns
    scaled by their SD with divisor n - `ddof`. The residual is relative to the first
    alpha.
    """
    scale = X.std(axis=0, ddof=ddof)
    Z, coefs = (X - X.mean(axis=0)) / scale, slopes * scale
    resid = y - y.mean() - coefs @ Z.T
    gradient, alphas = resid @ Z / len(y), alphas[: len(slopes), None]
    value = penalty_value(penalty, np.abs(coefs), alphas)
    slope = penalty_slope(penalty, np.abs(coefs), alphas)
    violation = np.where(
        coefs == 0, np.abs(gradient) - alphas, np.abs(gradient - np.sign(coefs) * slope)
    )
    objective = (resid**2).mean(axis=1) / 2 + value.sum(axis=1)
    return objective, float(max(violation.max(), 0) / alphas[0, 0])
