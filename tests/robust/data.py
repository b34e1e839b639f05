"""Small contaminated regressions."""

import numpy as np

import robustsparse as rs

SLOPES = np.array([2.0, -1.0, 0.5])


def planted(n=60, bad=6, seed=0):
    """Return y and X, with intercept 1, unit noise and the first `bad` rows raised."""
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((n, 3))
    y = 1 + X @ SLOPES + rng.standard_normal(n)
    y[:bad] += 50
    return y, X


def covering(model, keep):
    """Return the option that makes `model` cover `keep` rows."""
    return {"h" if model is rs.LeastTrimmedSquares else "q": keep}


def quick_fit(model, **options):
    """Fit with little search and no proof, for simulations."""
    if isinstance(model, rs.LeastTrimmedSquares):
        return model.fit(n_starts=50, n_jobs=1, **options)
    return model.fit("subgradient", n_jobs=1, **options)
