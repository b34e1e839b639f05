"""Data sets with many coefficients to fit: a factor's levels, or plain effects."""

import numpy as np
import pandas as pd


def with_factor(nobs, n_levels, seed, *, n_slopes=5, bad=0.0, uneven=False):
    """Return a frame for ``y ~ .`` in which every level has an effect, and the means.

    A share `bad` of the responses is far too high. `uneven` levels follow Zipf's law.
    """
    rng = np.random.default_rng(seed)
    shares = 1 / np.arange(1, n_levels + 1) if uneven else np.ones(n_levels)
    level = rng.choice(n_levels, nobs, p=shares / shares.sum())
    X = rng.normal(size=(nobs, n_slopes))
    mean = X.sum(axis=1) + rng.normal(size=n_levels)[level]
    y = mean + rng.normal(size=nobs) + 10 * (rng.random(nobs) < bad)
    frame = pd.DataFrame(X).add_prefix("x")
    return frame.assign(level=[f"g{k}" for k in level], y=y), mean


def with_effects(nobs, n_columns, n_effects, seed):
    """Return a frame for ``y ~ .`` with heavy-tailed errors, and the means."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(nobs, n_columns))
    mean = X[:, :n_effects] @ rng.normal(size=n_effects)
    return pd.DataFrame(X).add_prefix("x").assign(
        y=mean + rng.standard_t(3, nobs)
    ), mean
