"""Simulated regressions with heavy-tailed errors."""

import numpy as np


def simulate(nobs, size, kind="continuous", seed=0):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(nobs, size)) + 0.7 * rng.normal(size=(nobs, 1))
    if kind == "tied":
        x = 1.0 * (x > 0.8)
        x[:, -1] = x[:, 0]
    if kind == "collinear":
        x = np.cumsum(np.cumsum(x, axis=1), axis=1)
    y = x[:, :3] @ [2.0, -1.5, 1.0] + rng.standard_t(3, nobs)
    return x, np.round(y / 2) if kind == "tied" else y
