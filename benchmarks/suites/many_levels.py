"""Default fits with hundreds of coefficients: a factor's levels, or plain effects.

python -m benchmarks.suites.many_levels
"""

import warnings
from functools import partial

import numpy as np

import robustsparse as rs
from benchmarks.harness import print_table, timed
from benchmarks.levels import with_effects, with_factor

MODELS = [rs.LeastTrimmedSquares, rs.PenalizedLTS, rs.PenalizedQuantReg]
FACTORS = {
    "30 levels": partial(with_factor, 3000, 30),
    "300 levels": partial(with_factor, 3000, 300),
    "300 uneven levels, 15% outliers": partial(
        with_factor, 3000, 300, bad=0.15, uneven=True
    ),
}
EFFECTS = {f"{k} effects": partial(with_effects, 2000, 400, k) for k in (30, 300)}


def measure(model, name, make):
    data, mean = make(seed=0)
    seconds, fit = timed(lambda: model.from_formula("y ~ .", data).fit(n_jobs=1))
    reported = fit.reweighted if model is rs.LeastTrimmedSquares else fit
    return {
        "model": f"`{model.__name__}`",
        "data": name,
        "seconds": seconds,
        "error": float(np.sqrt(np.mean((reported.predict(data) - mean) ** 2))),
    }


if __name__ == "__main__":
    warnings.simplefilter("ignore", rs.DataWarning)  # Some levels have few rows.
    for model in MODELS:
        model.from_formula("y ~ .", with_factor(600, 100, 0)[0]).fit()
    rs.PenalizedQuantReg.from_formula("y ~ .", with_effects(600, 130, 100, 0)[0]).fit(
        0.04
    )
    print_table(
        "A factor and five numbers, in 3,000 rows",
        [measure(model, *case) for model in MODELS for case in FACTORS.items()],
    )
    print_table(
        "Effects among 400 columns, in 2,000 rows",
        [measure(rs.PenalizedQuantReg, *case) for case in EFFECTS.items()],
    )
