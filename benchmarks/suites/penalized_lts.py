"""PenalizedLTS beside robustHD::sparseLTS: speed and objective on one grid.

Both minimise the lasso's trimmed objective on unscaled columns with 75% coverage, on
one thread, at the same five alphas. The objective is recomputed from the coefficients.
"""

from functools import partial

import numpy as np

import robustsparse as rs
from benchmarks import inputs
from benchmarks.contaminated import SHAPES, simulate
from benchmarks.harness import print_table, run_r, sum_up, timed

SHARES = np.array([0.4, 0.3, 0.2, 0.1, 0.05])
SPARSE_LTS = """
suppressMessages(library(robustHD))
set.seed(1)
fit <- function() sparseLTS(X, y, lambda = lambda, normalize = FALSE, ncores = 1)
run <- timed(fit, 1e-3)
give(seconds = run$seconds, params = run$value$raw.coefficients)
"""


def objective(y, X, params, alphas):
    keep = int(np.ceil(0.75 * len(y)))
    squares = np.sort((y - params[:, :1] - params[:, 1:] @ X.T) ** 2)[:, :keep]
    return squares.mean(axis=1) / 2 + alphas * np.abs(params[:, 1:]).sum(axis=1)


def race(name, y, X):
    def fit(alphas=None, **options):
        model = rs.PenalizedLTS(y, X, penalty="lasso", standardize=False)
        return model.fit_path(alphas, n_jobs=1, **options)

    alphas = SHARES * fit(n_alphas=1).alpha_max
    seconds, path = timed(partial(fit, alphas))
    peer = run_r(SPARSE_LTS, y=y, X=X, **{"lambda": 2 * alphas})
    theirs = objective(y, X, peer["params"].reshape(len(alphas), -1), alphas)
    ratios = objective(y, X, path.params.to_numpy(), alphas) / theirs
    return {
        "data": f"{name}, {len(X):,} × {X.shape[1]:,}",
        "ours, s": seconds,
        "sparseLTS, s": peer["seconds"][0],
        "speed-up": peer["seconds"][0] / seconds,
        "our objective / theirs, mean": f"{ratios.mean():.4f}",
        "at the worst alpha": f"{ratios.max():.4f}",
    }


def main():
    public = {"Boston": lambda: inputs.public("MASS", "Boston", "medv")}
    public |= {name: inputs.CONTINUOUS[name] for name in ("UScrime", "Chicago")}
    rs.PenalizedLTS(*inputs.arrays(public["Boston"]())).fit_path(n_alphas=2)
    rows = [
        race(name, *inputs.arrays(make()))
        for name, make in (public | inputs.FEW_COLUMNS).items()
    ]
    for n, p in SHAPES:
        for name, share, leverage in [
            ("clean", 0.0, False),
            ("20% leverage", 0.2, True),
        ]:
            sample = simulate(n, p, share, leverage, seed=7)
            rows.append(race(name, sample.y, sample.X))
    print_table(
        f"The raw lasso fit at five alphas, on one thread. {sum_up(rows)}", rows
    )


if __name__ == "__main__":
    main()
