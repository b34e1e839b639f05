"""`LeastQuantile` beside integer programming, and its gap over time.

This suite takes up to five minutes, nearly all of them inside HiGHS.
"""

import os
import sys
from functools import partial

import numpy as np
from scipy import optimize

import robustsparse as rs
from benchmarks.harness import geometric_mean, print_table, timed
from tests.robust.lqs.data import OPTIMA, contaminated, public_arrays
from tests.robust.lqs.oracle import objective

CAP = 20.0
STARTS = {"cold": False, "warm": True}
once = partial(timed, budget=1e-9)


def fit(y, X, q, method="auto", **options):
    return rs.LeastQuantile(y, X, q=q).fit(method, n_jobs=1, **options)


def plain_milp(y, X, q):
    """Return the coefficients from the textbook programme, with M the range of y."""
    (n, p), span = X.shape, np.ptp(y)
    ones, counts = np.ones((n, 1)), [p, 1, n]
    rows = np.block([[-X, -ones, np.eye(n)], [X, -ones, np.eye(n)]])
    result = optimize.milp(
        np.repeat([0.0, 1.0, 0.0], counts),
        integrality=np.repeat([0, 0, 1], counts),
        bounds=optimize.Bounds(
            np.repeat([-np.inf, 0, 0], counts), np.repeat([np.inf, np.inf, 1], counts)
        ),
        constraints=[
            optimize.LinearConstraint(rows, ub=1 + np.append(-y, y) / span),
            optimize.LinearConstraint(np.repeat([0, 0, 1], counts), q, q),
        ],
        options={"time_limit": CAP},
    )
    return span * result.x[:p]


def against_plain_milp():
    speedups = []
    for case in OPTIMA:
        y, X, q = *public_arrays(case), case["q"]
        ours, _ = timed(partial(fit, y, X, q), budget=0.1)
        plain, params = once(partial(plain_milp, y, X, q))
        speedups.append(min(plain, CAP) / ours)
        row = {
            "data": case["item"],
            "q": q,
            "default fit": ours,
            "plain big M": plain if plain < CAP else f"over {CAP:g}",
            "speed-up": speedups[-1],
            "its objective / optimum": objective(X, y, params, q) / case["objective"],
            '`method="milp"`': "",
            "and its objective / optimum": "",
        }
        if case["n"] <= 30:
            seconds, result = once(partial(fit, y, X, q, "milp"))
            row['`method="milp"`'] = seconds
            row["and its objective / optimum"] = result.objective / case["objective"]
        yield row
    summary = {"data": "geometric mean", "speed-up": geometric_mean(speedups)}
    yield dict.fromkeys(row, "") | summary


def state(upper, lower, optimum):
    return f"{upper / optimum:.3f} / {lower / optimum:.3f}"


def exact_over_time():
    y, X = contaminated(3001, 5)
    for start, warm in STARTS.items():
        result = fit(y, X, "median", "exact", warm_start=warm)
        row = {"start": start}
        for limit in (0.003, 0.01, 0.03, 0.1, 0.3, 1):
            known = result.history.query(f"seconds <= {limit}").to_numpy()
            row[f"{limit} s"] = (
                state(*known[-1, 1:], result.objective) if len(known) else ""
            )
        yield row | {"seconds to the proof": result.history.seconds.iloc[-1]}


def milp_over_time():
    y, X = contaminated(41, 4)
    optimum = fit(y, X, "median").objective
    for start, warm in STARTS.items():
        row = {"start": start}
        for limit in (0.1, 0.3, 1, 3, 10):
            result = fit(y, X, "median", "milp", warm_start=warm, time_limit=limit)
            row[f"{limit} s"] = state(result.objective, result.lower_bound, optimum)
        yield row


if __name__ == "__main__":
    # HiGHS sometimes prints from C++, which must stay out of the tables.
    sys.stdout = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)
    for nobs in (31, 501):  # Compile both searches.
        fit(*contaminated(nobs, 4), "median")
    print_table(
        "Seconds to a proof, beside `scipy.optimize.milp` on the textbook programme "
        f"with M the range of y, stopped at {CAP:g} s",
        list(against_plain_milp()),
    )
    print_table(
        'Objective / lower bound over time, as shares of the optimum: `method="exact"` '
        "with n = 3,001, p = 5 and 40% type B outliers",
        list(exact_over_time()),
    )
    print_table(
        'The same for `method="milp"` with n = 41 and p = 4, run afresh for each limit',
        list(milp_over_time()),
    )
