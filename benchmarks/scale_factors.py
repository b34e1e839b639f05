"""Fit the constants of `robustsparse.robust.outliers.scale.small_sample_factor`.

Run as ``python -m benchmarks.scale_factors [trimmed] [quantile]``. For each size it
fits pure noise until the mean uncorrected scale is known to 2.5%, and then finds the
constants that bring those means nearest to one.
"""

import sys

import numpy as np
from scipy.optimize import least_squares

import robustsparse as rs
from benchmarks.harness import print_table
from robustsparse.robust.outliers.scale import QUANTILE, TRIMMED, small_sample_factor


def sizes():
    for p in (1, 2, 3, 5, 8, 12, 20):
        for n in (2 * p + 6, 4 * p + 10, 10 * p + 20, 30 * p + 60):
            covered = {
                (n + 1) // 2,
                (n + p + 1) // 2,
                int(0.75 * n + 1),
                int(0.9 * n + 1),
            }
            yield from ((n, p, keep) for keep in sorted(covered) if keep > p + 1)


def mean_scale(n, p, keep, summed, rng):
    scales, current = [], TRIMMED if summed else QUANTILE
    while (
        len(scales) < 12
        or np.std(scales) / np.mean(scales) > 0.025 * len(scales) ** 0.5
    ):
        y, X = rng.standard_normal(n), rng.standard_normal((n, p - 1))
        if summed:
            fit = rs.LeastTrimmedSquares(y, X, h=keep).fit(n_starts=200, n_jobs=1)
        else:
            fit = rs.LeastQuantile(y, X, q=keep).fit("subgradient", n_jobs=1)
        scales.append(fit.raw_scale / small_sample_factor(n, p, keep, current))
    return np.mean(scales)


def calibrate(summed):
    rng = np.random.default_rng(0)
    means = [mean_scale(*size, summed, rng) for size in sizes()]

    def log_errors(constants):
        factors = [small_sample_factor(*size, constants) for size in sizes()]
        return np.log(factors) + np.log(means)

    fit = least_squares(
        log_errors,
        [4.0, 0.1, 0.5, 1.0],
        bounds=(0, [20, 5, 1, 2]),
        loss="soft_l1",
        f_scale=0.03,
    )
    errors = np.abs(fit.fun)
    return {
        "constants": ", ".join(f"{value:.2f}" for value in fit.x),
        "median error": float(np.median(errors)),
        "largest error": float(errors.max()),
    }


if __name__ == "__main__":
    names = sys.argv[1:] or ["trimmed", "quantile"]
    rows = [{"objective": name} | calibrate(name == "trimmed") for name in names]
    print_table("Constants of the small-sample factors", rows)
