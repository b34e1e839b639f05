"""LeastTrimmedSquares beside robustbase::ltsReg: time, objective and reliability.

Both sides run their defaults on one thread, except that ltsReg is spared its robust
distances (``mcd = FALSE``). It always reweights, so our time includes the outliers
and their refit. Objectives are recomputed here from the coefficients, at ltsReg's h.
"""

import numpy as np

import robustsparse as rs
from benchmarks import inputs
from benchmarks.harness import print_table, run_r, sum_up, timed
from tests import reference

SIZES = [(2000, 5), (2000, 20), (10_000, 10), (30_000, 20), (100_000, 10)]
TEXTBOOK = ["aircraft", "coleman", "hbk", "salinity", "stackloss", "starscyg", "wood"]
SEEDS = 50


def simulate(n, p, share, seed=0):
    """Return y and X: unit slopes and noise, with `share` of the rows corrupt.

    Half of those have 100 added to the first column, and half to y.
    """
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((n, p - 1))
    y = X.sum(axis=1) + rng.standard_normal(n)
    bad = rng.permutation(n)[: int(share * n)]
    X[bad[::2], 0] += 100
    y[bad[1::2]] += 100
    return y, X


def objective(y, X, params, h):
    params = np.asarray(params)
    return np.sort((y - params[0] - X @ params[1:]) ** 2)[:h].sum()


def race(y, X):
    theirs = run_r(
        """
        library(robustbase)
        run <- timed(function() { set.seed(1); ltsReg(X, y, mcd = FALSE) })
        fit <- run$value
        give(seconds = run$seconds, params = fit$raw.coefficients, h = fit$quan)
        """,
        X=X,
        y=y,
    )
    h = int(theirs["h"][0])

    def ours():
        fit = rs.LeastTrimmedSquares(y, X, h=h).fit(n_jobs=1)
        return fit.params, fit.outliers

    seconds, (params, _) = timed(ours, budget=0.5)
    ratio = objective(y, X, params, h) / objective(y, X, theirs["params"], h)
    return {
        "ours (s)": seconds,
        "ltsReg (s)": theirs["seconds"][0],
        "speed-up": theirs["seconds"][0] / seconds,
        "objective, ours / ltsReg": f"{ratio:.6f}",
    }


def reliability(name):
    name = f"lts_{name}"
    case = reference.case(name, "lts")
    model = rs.LeastTrimmedSquares.from_formula(
        reference.read(name)["formula"], reference.frame(name), h=case["h"]
    )
    y, X, best = model.endog, model.exog, case["objective"][0] * (1 + 1e-8)
    theirs = run_r(
        f"""
        library(robustbase)
        give(params = sapply(1:{SEEDS}, function(seed) {{
          set.seed(seed); ltsReg(X, y, mcd = FALSE)$raw.coefficients
        }}))
        """,
        X=X,
        y=y,
    )["params"].reshape(SEEDS, -1)
    ours = [model.fit(seed=seed, n_jobs=1).params for seed in range(SEEDS)]

    def reached(fits):
        return sum(objective(y, X, params, model.h) <= best for params in fits)

    return {
        "data": reference.read(name)["data"]["item"],
        "n": len(y),
        "p": X.shape[1] + 1,
        "ours": reached(ours),
        "ltsReg": reached(theirs),
    }


if __name__ == "__main__":
    rs.LeastTrimmedSquares(*simulate(2000, 3, 0.3)).fit()
    data = {
        name: inputs.arrays(frame) for name, frame in inputs.each(inputs.FEW_COLUMNS)
    }
    data |= {
        f"{share:.0%} corrupt, {n:,} × {p - 1}": simulate(n, p, share)
        for n, p in SIZES
        for share in (0.0, 0.4)
    }
    rows = [{"data": name} | race(y, X) for name, (y, X) in data.items()]
    print_table(
        "Least trimmed squares with its reweighting, on one thread. Corrupt rows are "
        f"moved by 100 in a column or in y. {sum_up(rows)}",
        rows,
    )
    print_table(
        f"Seeds out of {SEEDS} at which a default fit reaches the best known objective",
        [reliability(name) for name in TEXTBOOK],
    )
