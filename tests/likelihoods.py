"""Simulated outcomes, and their optimality conditions in plain NumPy."""

import numpy as np
from scipy.special import expit

import robustsparse as rs
from tests.penalty_formulas import penalty_slope

FAMILIES = ["binomial", "poisson", "cox"]


def simulate(family, linear, rng):
    """Return a response, and the options that a model needs with it."""
    if family == "binomial":
        return 1.0 * (rng.random(linear.size) < expit(linear)), {}
    if family == "poisson":
        return 1.0 * rng.poisson(np.exp(linear)), {}
    if family == "cox":
        time = np.ceil(20 * rng.exponential(np.exp(-linear)))
        return time, {"status": 1.0 * (rng.random(linear.size) < 0.75)}
    return linear + rng.normal(size=linear.size), {}


def sample(family, n=200, p=12, seed=0):
    rng = np.random.default_rng(seed)
    exog = rng.normal(size=(n, p)) + 0.5 * rng.normal(size=(n, 1))
    endog, options = simulate(family, exog[:, :3] @ [0.8, -0.6, 0.4], rng)
    return endog, exog, options


def model_class(family):
    """Return the class for a family, and the options that select the family."""
    if family in ("binomial", "poisson"):
        return rs.PenalizedGLM, {"family": family}
    return {"cox": rs.PenalizedPHReg, "gaussian": rs.PenalizedOLS}[family], {}


def make(family, endog, exog, **options):
    cls, own = model_class(family)
    return cls(endog, exog, **own, **options)


def score_and_weights(family, endog, linear, status=None):
    """Return each row's score, and the weight that measures the curvature."""
    if family == "gaussian":
        return endog - linear, np.ones(linear.size)
    if family == "binomial":
        mean = expit(linear)
        return endog - mean, np.maximum(mean * (1 - mean), 1e-4)
    if family == "poisson":
        return endog - np.exp(linear), np.exp(linear)
    risk, present = np.exp(linear - linear.max()), endog >= endog[:, None]
    expected = risk * ((status / (present @ risk)) @ present)
    return status - expected, expected


def largest_violation(path, family, endog, exog, penalty, *, groups=None, status=None):
    """Return the path's worst optimality residual over `alpha_max`, from `params`."""
    n, p = exog.shape
    groups = np.arange(p) if groups is None else groups
    centered, blocks = exog - exog.mean(axis=0), []
    for label in np.unique(groups):
        own = groups == label
        left, values, _ = np.linalg.svd(centered[:, own], full_matrices=False)
        blocks.append((own, np.sqrt(n) * left[:, values > 1e-9 * values[0]]))
    worst = 0.0
    for alpha, params in zip(path.alphas, path.params.to_numpy(), strict=True):
        slopes = params[-p:]
        linear = params[:-p].sum() + exog @ slopes
        score, weights = score_and_weights(family, endog, linear, status)
        worst = max(worst, abs(score.mean()))
        for own, basis in blocks:
            l1, gradient = alpha * np.sqrt(basis.shape[1]), score @ basis / n
            if not slopes[own].any():
                worst = max(worst, np.linalg.norm(gradient) - l1)
                continue
            coef = centered[:, own] @ slopes[own] @ basis / n
            size, curvature = np.linalg.norm(coef), np.mean(weights @ basis**2) / n
            slope = penalty_slope(penalty, curvature * size, l1)
            error = gradient - slope * coef / size
            worst = max(worst, np.linalg.norm(error))
    return worst / path.alpha_max
