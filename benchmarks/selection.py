"""Simulated regressions with known effects, and a tally of what their tables claim."""

import warnings
from dataclasses import dataclass

import numpy as np
from scipy.special import expit

import robustsparse as rs

N_STRONG, N_WEAK = 5, 3
# Effects in standard errors of a column that is independent of the others.
STRONG, WEAK = 8.0, 3.0
GROUP_WIDTH = 4


@dataclass(frozen=True)
class Scenario:
    """A model and the data to try it on.

    `effects` is "strong", "mixed" (with weak ones too), "adjacent" (strong ones on
    every other column, so that noise lies between them) or "none".
    """

    model: str
    n: int
    p: int
    ar: float = 0.0
    effects: str = "strong"
    penalty: str = "mcp"
    grouped: bool = False


# The SD of a row's score over its curvature, which plays the part of sigma. For the
# likelihoods it is about what the effects below leave.
SIGMA = {
    "linear": 1.0,
    "logistic": 2.7,
    "poisson": 0.65,
    "overdispersed": 1.3,
    "cox": 1.25,
    "huber": 1.3,
    "median": 1.4,
}


def draw(scenario, rng):
    """Return a model of new data, and the true slopes."""
    n, p, ar, kind = scenario.n, scenario.p, scenario.ar, scenario.model
    columns = rng.standard_normal((p, n))
    for j in range(1, p if ar else 0):
        columns[j] = ar * columns[j - 1] + np.sqrt(1 - ar**2) * columns[j]
    sizes = [STRONG] * N_STRONG * (scenario.effects != "none")
    sizes += [WEAK] * N_WEAK * (scenario.effects == "mixed")
    slopes = np.zeros(p)
    if scenario.effects == "adjacent":
        slopes[2 * np.arange(N_STRONG)] = sizes
    else:
        signs = rng.choice([-1, 1], len(sizes))
        slopes[rng.choice(p, len(sizes), replace=False)] = signs * sizes
    slopes *= SIGMA[kind] / np.sqrt(n)
    X, linear = np.ascontiguousarray(columns.T), slopes @ columns
    groups = np.arange(p) // GROUP_WIDTH if scenario.grouped else None
    options = {"penalty": scenario.penalty, "groups": groups}
    if kind == "linear":
        return rs.PenalizedOLS(linear + rng.standard_normal(n), X, **options), slopes
    if kind == "logistic":
        y = rng.random(n) < expit(linear)
        return rs.PenalizedGLM(y, X, family="binomial", **options), slopes
    if kind in ("poisson", "overdispersed"):
        frailty = 1.0 if kind == "poisson" else rng.gamma(2.0, 0.5, n)
        y = rng.poisson(2 * frailty * np.exp(linear))
        return rs.PenalizedGLM(y, X, family="poisson", **options), slopes
    if kind == "cox":
        death, exit_ = rng.exponential(np.exp(-linear)), rng.exponential(4.0, n)
        time, status = np.minimum(death, exit_), death < exit_
        return rs.PenalizedPHReg(time, X, status=status, **options), slopes
    model = rs.PenalizedRLM if kind == "huber" else rs.PenalizedQuantReg
    return model(linear + rng.standard_t(3, n), X, **options), slopes


def fit_one(scenario, seed, cv=10):
    """Return the cross-validated fit of one data set, and the true slopes."""
    model, slopes = draw(scenario, np.random.default_rng(seed))
    with warnings.catch_warnings():
        # Folds may saturate far past the chosen alpha; those fits count too.
        warnings.simplefilter("ignore")
        return model.fit(cv=cv, n_jobs=1, progress=False), slopes


def tally(fit, slopes):
    """Return (successes, trials) for false stars, power and the two coverages."""
    size = slopes.size
    starred = fit.pvalues.to_numpy()[-size:] < 0.05
    lower, upper = fit.conf_int().to_numpy()[-size:].T
    covered, selected = (lower <= slopes) & (slopes <= upper), fit.slopes != 0
    noise = slopes == 0
    strong = ~noise & (np.abs(slopes) == np.abs(slopes).max())
    counted = [starred[strong], covered[selected & ~noise], covered[selected & noise]]
    return np.array([(starred[noise].any(), 1), *((c.sum(), c.size) for c in counted)])
