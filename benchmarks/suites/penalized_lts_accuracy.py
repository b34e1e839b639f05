"""How well default PenalizedLTS fits predict and flag when rows are corrupt."""

import numpy as np

import robustsparse as rs
from benchmarks.contaminated import SHAPES, simulate
from benchmarks.harness import print_table, run_r

SEEDS = range(1000, 1020)
# sparseLTS takes seconds for each penalty, so it sees only the first few seeds.
PEER_SEEDS = SEEDS[:2]
SPARSE_LTS = """
suppressMessages(library(robustHD))
set.seed(1)
fit <- sparseLTS(X, y, lambda = c(0.1, 0.05), mode = "fraction", ncores = 1)
give(params = fit$coefficients)
"""


def measure(sample):
    y, X, bad, _ = sample
    fit = rs.PenalizedLTS(y, X).fit()
    clean = rs.PenalizedOLS(y[~bad], X[~bad]).fit()
    errors = sample.test_error(fit.params), sample.test_error(clean.params)
    return *errors, np.sum(~fit.inliers[bad]), np.sum(~fit.inliers[~bad]), bad.sum()


def peer_error(sample):
    params = run_r(SPARSE_LTS, y=sample.y, X=sample.X)["params"].reshape(2, -1)
    return min(map(sample.test_error, params))


def row(n, p, share, leverage):
    samples = [simulate(n, p, share, leverage, seed) for seed in SEEDS]
    ours, clean, caught, false, planted = np.mean(list(map(measure, samples)), axis=0)
    where = "y and columns" if leverage else "y"
    peer = [peer_error(sample) for sample in samples[: len(PEER_SEEDS)] if share]
    return {
        "n × p": f"{n} × {p:,}",
        "bad rows": f"{share:.0%} in {where}" if share else "none",
        "PenalizedLTS": ours,
        "PenalizedOLS, clean rows": clean,
        "ratio": f"{ours / clean:.2f}",
        "sparseLTS": np.mean(peer) if share else "-",
        "bad rows flagged": f"{caught / planted:.1%}" if share else "-",
        "clean rows flagged": f"{false / (n - planted):.1%}",
    }


if __name__ == "__main__":
    kinds = [(0.0, False), (0.1, False), (0.2, False), (0.1, True), (0.2, True)]
    print_table(
        f"Mean test error over {len(SEEDS)} seeds, of which 0.25 is noise. AR(0.5) "
        "columns, five effects of 1 to 1.5; bad rows have 20 added to y, and perhaps 5 "
        f"to every column. sparseLTS: the first {len(PEER_SEEDS)} seeds, at the better "
        "by test error of 10% and 5% of its largest penalty",
        [row(n, p, *kind) for n, p in SHAPES for kind in kinds],
    )
