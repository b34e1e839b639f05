"""The races of the other suites, run again on the second set of inputs.

Each race keeps its suite's rules. Columns are standardised beforehand for all sides.

    python -m benchmarks.suites.rematch [race ...]
"""

import sys
import warnings

import numpy as np

import robustsparse as rs
from benchmarks import everyday
from benchmarks.harness import geometric_mean, print_table
from benchmarks.suites import (
    glm_paths,
    least_quantile,
    least_trimmed,
    paths,
    penalized_lts,
    quantile_paths,
    tuning,
)

FAMILIES = {
    "binomial": everyday.BINARY,
    "poisson": everyday.COUNTS,
    "cox": everyday.SURVIVAL,
}


def each(*inputs):
    """Yield the name, y and X of each input."""
    for makers in inputs:
        for name, make in makers.items():
            yield name, *everyday.arrays(make())


def label(name, X):
    return f"{name}, {len(X):,} × {X.shape[1]:,}"


def least_squares():
    data = list(each(everyday.CONTINUOUS, everyday.MANY_COLUMNS))
    for penalty, peers in paths.PEERS.items():
        if paths.skglm in peers:
            paths.compile_skglm(penalty)
        rows = [paths.race(*case, penalty, peers) for case in data]
        rival = "glmnet" if penalty == "lasso" else "fastest"
        title = f"Least squares, {penalty}"
        yield title, "ms (KKT, objective / ours)", rows, f"speed-up on {rival}"
    rows = [tuning.measure(*case) for case in data]
    yield "Least squares, ten-fold cross-validation", "ms", rows, None


def likelihoods():
    cases = {}
    for family, inputs in FAMILIES.items():
        for name, make in inputs.items():
            frame = make()
            y, X = everyday.arrays(frame)
            status = np.asarray(frame.get("status", y))
            cases[f"{family}, {label(name, X)}"] = glm_paths.Case(family, y, X, status)
    for penalty in ("mcp", "scad", "lasso"):
        rows = [glm_paths.compare(*case, penalty) for case in cases.items()]
        yield f"Logistic, Poisson and Cox, {penalty}", "s (KKT)", rows, "speed-up"


def quantiles():
    rows = [
        quantile_paths.compare(name, lambda X=X, y=y: (X, y), 0.5)
        for name, y, X in each(everyday.CONTINUOUS)
    ]
    yield "Median regression, lasso", "s", rows, "speed-up"


def trimmed_lasso():
    data = list(each(everyday.CONTINUOUS, everyday.FEW_COLUMNS))
    # sparseLTS needs many minutes for thousands of columns.
    rows = [penalized_lts.race(name, y, X) for name, y, X in data if X.shape[1] < 100]
    yield "`PenalizedLTS`, lasso", "s", rows, "speed-up"


def high_breakdown():
    data = [(label(name, X), y, X) for name, y, X in each(everyday.FEW_COLUMNS)]
    rows = [{"data": name} | least_trimmed.race(y, X) for name, y, X in data]
    yield "`LeastTrimmedSquares`", "s", rows, "speed-up"
    rows = []
    for name, y, X in data:
        with_ones = np.column_stack([np.ones(len(y)), X])
        theirs, ours, ratio = least_quantile.race_with_mass(y, with_ones)
        row = {"data": name, "ours": ours, "lqs": theirs, "speed-up": theirs / ours}
        rows.append(row | {"objective, ours / lqs": ratio})
    yield "`LeastQuantile`'s heuristic", "s", rows, "speed-up"


RACES = [least_squares, likelihoods, quantiles, trimmed_lasso, high_breakdown]


def compile_kernels():
    y, X = everyday.arrays(everyday.simulate("continuous", 2_000, 5))
    for model in (rs.PenalizedQuantReg, rs.PenalizedLTS, rs.LeastTrimmedSquares):
        model(y, X).fit()
    rs.LeastQuantile(y, X).fit("subgradient")


def main(names):
    warnings.simplefilter("ignore")  # The tables show who stopped or fell short.
    compile_kernels()
    chosen = [race for race in RACES if race.__name__ in names] or RACES
    tables = [table for race in chosen for table in race()]
    totals = [
        {
            "race": title,
            "geometric mean": geometric_mean([row[ratio] for row in rows]),
            "worst case": worst[ratio],
            "on": next(iter(worst.values())),
        }
        for title, _, rows, ratio in tables
        if ratio
        for worst in [min(rows, key=lambda row: row[ratio])]
    ]
    print_table("Speed-ups on one thread", totals)
    for title, unit, rows, _ in tables:
        print_table(f"{title}: {unit}", rows)


if __name__ == "__main__":
    main(sys.argv[1:])
