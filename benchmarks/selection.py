"""Simulated regressions with known effects, and a tally of what their tables claim."""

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
    every other column, so that noise lies between them) or "none". `twist` is one of
    `TWISTS`, which each break an assumption of the classical table.
    """

    model: str
    n: int
    p: int
    ar: float = 0.0
    effects: str = "strong"
    penalty: str = "mcp"
    grouped: bool = False
    twist: str = ""


TWISTS = {
    "unequal": "The noise's SD is exp(0.75 x) for a column x that has no effect. For "
    "counts that is a frailty's SD; binary and survival rows get it as a sampling "
    "weight.",
    "skewed": "The columns and the noise are log-normal, and one row in ten is a case.",
    "rare": "The columns are variants of frequency 0.01, and the noise is t with 3 "
    "degrees of freedom.",
    "tied": "The columns and the response are rounded to a few values.",
    "30 clusters": "Half the variance of the columns and of the noise is shared.",
    "20 clusters": "The same, with clusters of unequal sizes.",
}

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
    "negative binomial": 1.05,
}


def draw(scenario, rng):
    """Return a model of new data, and the true slopes."""
    n, p, ar, twist = scenario.n, scenario.p, scenario.ar, scenario.twist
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
    slopes *= SIGMA[scenario.model] / np.sqrt(n)
    groups = np.arange(p) // GROUP_WIDTH if scenario.grouped else None
    options, shared = {"penalty": scenario.penalty, "groups": groups}, 0.0
    if twist == "skewed":
        columns = (np.exp(columns - 0.5) - 1) / np.sqrt(np.e - 1)
    elif twist == "rare":
        columns = rng.binomial(2, 0.01, (p, n)) / np.sqrt(0.02)
    elif twist == "tied":
        columns = columns.round()
    elif twist.endswith("clusters"):
        count = int(twist.split()[0])
        shares = np.linspace(1, 1 if count == 30 else 4, count).cumsum()
        options["clusters"] = labels = shares.searchsorted(
            np.linspace(1e-9, shares[-1], n)
        )
        columns = (columns + rng.standard_normal((p, count))[:, labels]) / np.sqrt(2)
        shared = rng.standard_normal(count)[labels]
    spread = (
        np.exp(0.75 * columns[np.flatnonzero(slopes == 0)[0]])
        if twist == "unequal"
        else None
    )
    X = np.ascontiguousarray(columns.T)
    return respond(scenario, X, slopes @ columns + shared, spread, rng, options), slopes


def respond(scenario, X, linear, spread, rng, options):
    """Return the model of a response with this linear predictor."""
    n, kind, twist = linear.size, scenario.model, scenario.twist
    if kind == "logistic":
        y = rng.random(n) < expit(linear - 2.2 * (twist == "skewed"))
        return rs.PenalizedGLM(y, X, family="binomial", weights=spread, **options)
    if kind in ("poisson", "overdispersed", "negative binomial"):
        variance = 0.5 if spread is None else 0.5 * spread**2
        frailty = rng.gamma(1 / variance, variance, n) if kind != "poisson" else 1.0
        y = rng.poisson(2 * frailty * np.exp(linear))
        family = "negativebinomial" if kind == "negative binomial" else "poisson"
        return rs.PenalizedGLM(y, X, family=family, **options)
    if kind == "cox":
        death, exit_ = rng.exponential(np.exp(-linear)), rng.exponential(4.0, n)
        time, status = np.minimum(death, exit_), death < exit_
        time = np.ceil(2 * time) if twist == "tied" else time
        return rs.PenalizedPHReg(time, X, status=status, weights=spread, **options)
    normal = kind == "linear" and twist != "rare"
    noise = rng.standard_normal(n) if normal else rng.standard_t(3, n)
    noise = rng.lognormal(size=n) if twist == "skewed" else noise
    y = linear + noise * (1.0 if spread is None else spread)
    models = {"linear": rs.PenalizedOLS, "huber": rs.PenalizedRLM}
    model = models.get(kind, rs.PenalizedQuantReg)
    return model(y.round() if twist == "tied" else y, X, **options)


def confounded(n, p, rng, *, effect=0.0, on_treatment=0.3, on_response=0.15, **options):
    """Return a model whose first column is a treatment, among ten weak confounders.

    Also return the true model: the treatment, and those ten if they matter.
    """
    X = rng.normal(size=(n, p))
    hidden = X[:, :10].sum(axis=1) * (300 / n) ** 0.5
    treatment = on_treatment * hidden + rng.normal(size=n)
    y = effect * treatment + on_response * hidden + rng.normal(size=n)
    X = np.column_stack([treatment, X])
    true = X[:, : 11 if on_response else 1]
    return rs.PenalizedOLS(y, X, **options), rs.PenalizedOLS(y, true)


def tuned(model):
    """Return the fit that five-fold cross-validation chooses."""
    return model.fit(cv=5, n_jobs=1, progress=False)


def tally(fit, slopes):
    """Return (successes, trials) for false stars, power and the two coverages."""
    size = slopes.size
    starred = fit.pvalues.to_numpy()[-size:] < 0.05
    lower, upper = fit.conf_int().to_numpy()[-size:].T
    covered = (lower <= slopes) & (slopes <= upper)
    selected = (fit.slopes != 0) & ~np.isnan(lower)
    noise = slopes == 0
    strong = ~noise & (np.abs(slopes) == np.abs(slopes).max())
    counted = [starred[strong], covered[selected & ~noise], covered[selected & noise]]
    return np.array([(starred[noise].any(), 1), *((c.sum(), c.size) for c in counted)])


def shares(tallies):
    """Return the rates in the tallies of many data sets, by name."""
    names = "Any noise starred", "Strong starred", "Effects covered", "Noise covered"
    rates = [f"{hits / all_:.1%}" if all_ else "" for hits, all_ in tallies.sum(axis=0)]
    return dict(zip(names, rates, strict=True))
