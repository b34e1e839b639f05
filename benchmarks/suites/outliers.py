"""Flags, scales and interval coverage of both high-breakdown models, by simulation.

Columns and noise are standard normal, and the intercept is 1. To keep the suite short,
LeastTrimmedSquares gets 100 starts and LeastQuantile its heuristic alone.
"""

import numpy as np

import robustsparse as rs
from benchmarks.harness import print_table

SIZES = [(30, 2), (30, 5), (50, 10), (100, 5), (500, 10)]
# The share of rows corrupted, what is added to their first column and to their y, and
# the slopes. In the last, a plane through the bad rows fits about as well as the truth.
SCENARIOS = {
    "clean": (0.0, 0, 0, 3),
    "10% y + 5": (0.1, 0, 5, 3),
    "35% y + 10": (0.35, 0, 10, 3),
    "20% x + 20": (0.2, 20, 0, 3),
    "20% x + 20, slopes 1": (0.2, 20, 0, 1),
}
FITS = {
    "LeastTrimmedSquares": lambda y, X: rs.LeastTrimmedSquares(y, X).fit(
        n_starts=100, n_jobs=1
    ),
    "LeastQuantile": lambda y, X: rs.LeastQuantile(y, X).fit("subgradient", n_jobs=1),
}
REPEATS = 150


def trial(fit_model, n, p, scenario, rng):
    share, x_shift, y_shift, slope = SCENARIOS[scenario]
    bad = int(share * n)
    X = rng.standard_normal((n, p - 1))
    y = 1 + slope * X.sum(axis=1) + rng.standard_normal(n)
    X[:bad, 0] += x_shift
    y[:bad] += y_shift
    fit = fit_model(y, X)

    def coverage(refit):
        lower, upper = refit.conf_int().to_numpy().T
        truth = np.append(1, np.full(p - 1, slope))
        return np.mean((lower < truth) & (truth < upper))

    flagged = fit.outliers.to_numpy()
    return [
        np.sum(flagged >= bad) / (n - bad),
        np.sum(flagged < bad) / max(bad, 1),
        coverage(fit.reweighted),
        coverage(fit.mm),
        fit.raw_scale,
        fit.scale,
    ]


def study(fit_model, n, p, scenario):
    rng = np.random.default_rng([n, p])
    trials = [trial(fit_model, n, p, scenario, rng) for _ in range(REPEATS)]
    false, found, reweighted, mm, raw_scale, scale = np.mean(trials, axis=0)
    return {
        "n": n,
        "p": p,
        "data": scenario,
        "clean rows flagged": f"{false:.1%}",
        "bad rows flagged": "" if scenario == "clean" else f"{found:.1%}",
        "`reweighted` covers": f"{reweighted:.1%}",
        "`mm` covers": f"{mm:.1%}",
        "`raw_scale`": f"{raw_scale:.2f}",
        "`scale`": f"{scale:.2f}",
    }


if __name__ == "__main__":
    for name, fit_model in FITS.items():
        print_table(
            f"{name}: means over {REPEATS} data sets with noise of SD 1 and slopes of "
            "3, unless stated. Coverage is "
            "that of 95% intervals, over all p coefficients",
            [study(fit_model, *size, kind) for size in SIZES for kind in SCENARIOS],
        )
