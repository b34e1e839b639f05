"""Simulations in which the best alpha may lie far down the grid."""

import itertools

import numpy as np

import robustsparse as rs
from benchmarks.gaussian import autoregress

SHAPES = [(60, 12), (200, 30), (120, 100), (300, 200), (60, 200), (150, 400)]
LOSSES = ["squared", "Huber", "quantile", "binomial", "Poisson", "Cox"]
DESIGNS = {
    "sparse effects": LOSSES,
    "dense effects": LOSSES,
    "uneven penalty weights": LOSSES,
    "one dwarfing effect": LOSSES[:3],
    "large counts": ["Poisson"],
}


def simulate(design, loss, shape, penalty, rng):
    """Return a model of columns that are independent or autoregressive."""
    n, p = shape
    columns = rng.standard_normal((p, n))
    autoregress(columns, rng.choice([0.0, 0.7]))
    X, slopes, options = columns.T.copy(), np.zeros(p), {"penalty": penalty}
    size = int(p * rng.choice([0.25, 1])) if design == "dense effects" else 4
    slopes[rng.choice(p, size, replace=False)] = rng.choice([-1, 1], size)
    signal = rng.choice([1, 3, 10]) if loss in LOSSES[:3] else rng.choice([1, 2])
    slopes *= signal / (X @ slopes).std()
    if design == "uneven penalty weights":
        options["penalty_weights"] = np.exp(rng.normal(0, 2, p))
    if design == "one dwarfing effect":
        slopes[0] = 10 ** rng.uniform(2, 6)
    linear = X @ slopes
    if loss == "Poisson":
        level = rng.uniform(4, 10) if design == "large counts" else 0
        y = rng.poisson(np.exp(level + linear / 1.5))
        return rs.PenalizedGLM(y, X, family="poisson", **options)
    if loss == "binomial":
        return rs.PenalizedGLM(2 * linear + rng.logistic(size=n) > 0, X, **options)
    if loss == "Cox":
        times, status = rng.exponential(np.exp(-linear)), rng.random(n) < 0.7
        return rs.PenalizedPHReg(times, X, status=status, **options)
    if loss == "squared":
        return rs.PenalizedOLS(linear + rng.standard_normal(n), X, **options)
    model = rs.PenalizedRLM if loss == "Huber" else rs.PenalizedQuantReg
    return model(linear + rng.standard_t(3, n), X, **options)


def models(seed):
    """Yield a design's name, a description and a model, for every case."""
    rng = np.random.default_rng(seed)
    for design, losses in DESIGNS.items():
        # A design for fewer losses is repeated, so that all have as many cases.
        repeated = losses * (len(LOSSES) // len(losses))
        for case in itertools.product(repeated, SHAPES, ["mcp", "lasso"]):
            yield design, case, simulate(design, *case, rng)
