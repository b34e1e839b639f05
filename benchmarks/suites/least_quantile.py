"""`LeastQuantile`: proofs, the heuristic beside `MASS::lqs`, and growth with n.

Times are of the public call on arrays, with the model's construction, on one thread.
Synthetic data has 40% of its rows corrupt, and is fitted at the median.
"""

import tracemalloc
from functools import partial

import numpy as np

import robustsparse as rs
from benchmarks import inputs
from benchmarks.harness import print_table, run_r, sum_up, timed
from tests.robust.lqs.data import OPTIMA, contaminated, public_arrays
from tests.robust.lqs.oracle import objective

LQS = """
set.seed(1)
fit <- timed(function() MASS::lqs(X, y, method = "lms"), budget = 0.15)
give(seconds = fit$seconds, params = coef(fit$value))
"""


def fit(y, X, method="auto", q="median", n_jobs=1):
    return rs.LeastQuantile(y, X, q=q).fit(method, n_jobs=n_jobs)


def public_proofs():
    for case in OPTIMA:
        y, X = public_arrays(case)
        seconds, result = timed(partial(fit, y, X, q=case["q"]), budget=0.1)
        yield {
            "data": case["item"],
            **{size: case[size] for size in "npq"},
            "seconds": seconds,
            "status": result.status,
            "objective / optimum": f"{result.objective / case['objective']:.8f}",
        }


def synthetic_proofs():
    for n, p, seeds in [(501, 5, 5), (101, 10, 3), (10_001, 5, 3)]:
        runs = [
            timed(partial(fit, *contaminated(n, p, seed=seed), "exact"), budget=0.01)
            for seed in range(seeds)
        ]
        times = [seconds for seconds, _ in runs]
        yield {
            "n": n,
            "p": p,
            "proven": f"{sum(run.status == 'optimal' for _, run in runs)} of {seeds}",
            "median seconds": float(np.median(times)),
            "most seconds": max(times),
        }


def race_with_mass(y, X):
    """Return MASS's seconds, ours, and our objective over its objective."""
    theirs = run_r(LQS, X=X[:, 1:], y=y)
    seconds, ours = timed(partial(fit, y, X, "subgradient"), budget=0.15)
    reached, rival = (
        objective(X, y, params, ours.model.q)
        for params in (ours.params.to_numpy(), theirs["params"])
    )
    return theirs["seconds"][0], seconds, reached / rival


def heuristic():
    cases = {}
    for name, frame in inputs.each(inputs.FEW_COLUMNS):
        y, X = inputs.arrays(frame)
        cases[name] = [(y, np.column_stack([np.ones(len(y)), X]))]
    for n, p, seeds in [(201, 5, 8), (2001, 10, 3), (10_001, 20, 1)]:
        for kind in "AB":
            cases[f"type {kind} outliers, {n:,} × {p - 1}"] = [
                contaminated(n, p, kind=kind, seed=seed) for seed in range(seeds)
            ]
    for name, data in cases.items():
        theirs, ours, ratios = np.array([race_with_mass(*pair) for pair in data]).T
        yield {
            "data": name,
            "data sets": len(data),
            "MASS seconds": theirs.mean(),
            "our seconds": ours.mean(),
            "speed-up": theirs.mean() / ours.mean(),
            "objective / MASS's": ratios.mean(),
            "worst": ratios.max(),
        }


def growth():
    for n in (1000, 10_000, 100_000, 1_000_000):
        y, X = contaminated(n, 10)
        one, result = timed(partial(fit, y, X, "subgradient"), budget=0.2)
        two, _ = timed(
            partial(fit, y, X, "subgradient", n_jobs=2), threads=2, budget=0.2
        )
        tracemalloc.start()
        fit(y, X, "subgradient")
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        yield {
            "n": f"{n:,}",
            "seconds": one,
            "on two threads": two,
            "microseconds a row": 1e6 * one / n,
            "peak memory / size of X": peak / X.nbytes,
            "largest error of a slope": np.abs(result.params.iloc[1:] - 1).max(),
        }


if __name__ == "__main__":
    for nobs in (31, 501):  # Compile both searches.
        fit(*contaminated(nobs, 4))
    print_table("Default fits of public data, on one thread", list(public_proofs()))
    print_table(
        'Proofs by `method="exact"` with 40% type B outliers, a data set for each seed',
        list(synthetic_proofs()),
    )
    rows = list(heuristic())
    print_table(
        '`method="subgradient"` beside `MASS::lqs(method = "lms")` at its defaults: '
        "means over the data sets, with both objectives computed from the coefficients"
        f". {sum_up(rows)}",
        rows,
    )
    print_table('`method="subgradient"` as n grows, with p = 10', list(growth()))
