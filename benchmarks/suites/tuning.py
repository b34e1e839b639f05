"""What ten-fold cross-validation costs, in paths.

Each time covers building the model from arrays and fitting it at the defaults. A path
has one thread; the cross-validated fit has one thread or two. The mixed model's
mice need R with BGLR.

    python -m benchmarks.suites.tuning [case ...]
"""

import sys

import robustsparse as rs
from benchmarks.gaussian import CASES
from benchmarks.harness import print_table, timed
from benchmarks.mice import mice


def measure(name, y, X):
    rs.PenalizedOLS(y, X).fit_path(n_alphas=3)
    path, _ = timed(lambda: rs.PenalizedOLS(y, X).fit_path(n_jobs=1))
    one, _ = timed(lambda: rs.PenalizedOLS(y, X).fit(n_jobs=1))
    two, fit = timed(lambda: rs.PenalizedOLS(y, X).fit(n_jobs=2), threads=2)
    return {
        "data": f"{name}, {len(X):,} × {X.shape[1]:,}",
        "path": path * 1e3,
        "fit, one thread": one * 1e3,
        "fit, two threads": two * 1e3,
        "alphas tried": len(fit.cv),
        "paths on two threads": two / path,
        "gain from the second thread": one / two,
    }


def measure_mixed():
    data, X, _ = mice()
    data = data.rename(columns={"Body mass index": "bmi"})

    def fit(rows, threads):
        model = rs.PenalizedMixedLM.from_formula(
            "bmi ~ male", data[rows], genotypes=X[rows]
        )
        return model.fit(n_jobs=threads)

    fit(slice(300), 1)
    return {
        "data": f"mice, {len(X):,} × {X.shape[1]:,}",
        "one thread": timed(lambda: fit(slice(None), 1))[0],
        "two threads": timed(lambda: fit(slice(None), 2), threads=2)[0],
    }


if __name__ == "__main__":
    print_table(
        "Milliseconds for an MCP path, and a fit tuned by ten-fold cross-validation",
        [measure(name, *CASES[name]()) for name in sys.argv[1:] or CASES],
    )
    if not sys.argv[1:]:
        print_table(
            "Seconds for a tuned mixed model, kinship included", [measure_mixed()]
        )
