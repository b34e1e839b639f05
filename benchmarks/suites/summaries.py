"""The time of a first `summary()`, beside that of the tuned fit before it."""

import time

import numpy as np
from threadpoolctl import threadpool_limits

import robustsparse as rs
from benchmarks.harness import print_table

MODELS = {
    "linear": rs.PenalizedOLS,
    "logistic": lambda y, X, **options: rs.PenalizedGLM(y > 0, X, **options),
    "cox": lambda y, X, **options: rs.PenalizedPHReg(np.exp(-y), X, **options),
    "huber": rs.PenalizedRLM,
    "median": rs.PenalizedQuantReg,
}
# Rows, columns and clusters.
SHAPES = [(200, 20, 0), (200, 1000, 0), (10_000, 30, 200)]
LINEAR = [(200, 5000, 0), (5000, 1000, 0), (50_000, 200, 0), (100_000, 20, 30_000)]


def milliseconds(model, n, p, n_clusters):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n, p))
    X[:, 1:] += 0.6 * X[:, :-1]
    y = X[:, :: p // 8].sum(axis=1) / 4 + rng.normal(size=n)
    clusters = rng.integers(n_clusters, size=n) if n_clusters else None
    start = time.perf_counter()
    fit = MODELS[model](y, X, clusters=clusters).fit(n_jobs=1)
    middle = time.perf_counter()
    fit.summary()
    return 1000 * (middle - start), 1000 * (time.perf_counter() - middle)


def row(model, n, p, n_clusters):
    fit, summary = np.min([milliseconds(model, n, p, n_clusters) for _ in range(3)], 0)
    return {
        "Model": model,
        "n × p": f"{n:,} × {p:,}",
        "Clusters": n_clusters or "",
        "Fit, ms": float(fit),
        "Summary, ms": float(summary),
    }


if __name__ == "__main__":
    cases = [(model, *shape) for model in MODELS for shape in SHAPES]
    with threadpool_limits(1):
        rows = [row(*case) for case in cases + [("linear", *s) for s in LINEAR]]
    print_table("The first summary of a tuned fit", rows)
