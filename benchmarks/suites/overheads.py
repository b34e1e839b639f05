"""What PenalizedOLS costs beside its arithmetic: memory, formulas and starting up.

python -m benchmarks.suites.overheads [memory] [formulas] [start]
"""

import sys

import pandas as pd
import statsmodels.formula.api as smf

import robustsparse as rs
from benchmarks.gaussian import simulate
from benchmarks.harness import print_table, run_python, timed

MEMORY = """
import resource, sys, numpy as np, robustsparse as rs
rng = np.random.default_rng(0)
for shape in [(50, 500), (500, 5)]:  # Load the kernels.
    rs.PenalizedOLS(rng.normal(size=shape[0]), rng.normal(size=shape)).fit_path()
X = rng.random(({n}, {p}))
y = X[:, :20] @ np.full(20, 3.0) + rng.normal(size={n})
before = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
rs.PenalizedOLS(y, X).fit_path()
grown = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before
print(grown * (1 if sys.platform == "darwin" else 1024) / 1e9)
"""
FRAME = """
import numpy as np, pandas as pd
data = pd.DataFrame(np.random.default_rng(0).normal(size=(100, 4)), columns=[*"yabc"])
data["y"] += data["a"]
"""
OURS = f"""{FRAME}
import robustsparse as rs
print(rs.PenalizedOLS.from_formula("y ~ a + b + c", data).fit().summary())
"""
STATSMODELS = f"""{FRAME}
import statsmodels.formula.api as smf
print(smf.ols("y ~ a + b + c", data).fit().summary())
"""


def memory():
    rows = [
        {
            "array": f"{n:,} × {p:,}",
            "extra GB": float(run_python(MEMORY.format(n=n, p=p))[1]),
        }
        for n, p in [(1_000, 125_000), (625_000, 200)]
    ]
    print_table("Growth of peak resident memory during a path on a 1 GB array", rows)


def formulas():
    def frame(y, X):
        return pd.DataFrame(X).add_prefix("x").assign(y=y)

    def row(task, ours, baseline, other):
        ours(), other()
        return {
            "task": task,
            "formula": timed(ours)[0] * 1e3,
            "baseline": baseline,
            "its time": timed(other)[0] * 1e3,
        }

    y, X = simulate(200, 20_000)
    wide, small = frame(y, X), frame(y[:100] + X[:100, 0], X[:100, :10])
    written = "y ~ " + " + ".join(wide.columns[:2000])
    short = "y ~ " + " + ".join(small.columns[:10])
    rows = [
        row(
            "`y ~ .` on 200 × 20,000, path",
            lambda: rs.PenalizedOLS.from_formula("y ~ .", wide).fit_path(),
            "arrays",
            lambda: rs.PenalizedOLS(y, X).fit_path(),
        ),
        row(
            "2,000 written terms, path",
            lambda: rs.PenalizedOLS.from_formula(written, wide).fit_path(),
            "arrays",
            lambda: rs.PenalizedOLS(y, X[:, :2000]).fit_path(),
        ),
        row(
            "100 × 10, one alpha",
            lambda: rs.PenalizedOLS.from_formula(short, small).fit(0.1),
            "statsmodels' `ols(...).fit()`",
            lambda: smf.ols(short, small).fit(),
        ),
    ]
    print_table("Milliseconds to build and fit a model by formula", rows)


def start():
    run_python(OURS)
    pairs = [(run_python(OURS)[0], run_python(STATSMODELS)[0]) for _ in range(3)]
    ours, theirs = map(min, zip(*pairs, strict=True))
    print_table(
        "Seconds for a new process to import, fit by formula and print a summary",
        [
            {
                "PenalizedOLS, tuned": ours,
                "statsmodels OLS": theirs,
                "ratio": ours / theirs,
            }
        ],
    )


PARTS = {"memory": memory, "formulas": formulas, "start": start}

if __name__ == "__main__":
    for part in sys.argv[1:] or PARTS:
        PARTS[part]()
