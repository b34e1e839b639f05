"""Default fits of a million rows and ten columns: time, and the memory that they add.

Each runs in a fresh process.
"""

from functools import partial

from threadpoolctl import threadpool_limits

import robustsparse as rs
from benchmarks import inputs
from benchmarks.harness import print_table, run_r
from benchmarks.suites.large_data import in_fresh_process, watched

SHAPE = 1_000_000, 10
MODELS = {
    "continuous": rs.PenalizedQuantReg,
    "binary": partial(rs.PenalizedGLM, family="binomial"),
}
CV_GLMNET = """
suppressMessages(library(glmnet))
give(seconds = timed(function() cv.glmnet(X, y, family = "binomial"))$seconds)
"""


def measure(kind, threads):
    y, X = inputs.arrays(inputs.simulate(kind, *SHAPE))
    MODELS[kind](y[:70_000], X[:70_000]).fit(cv=2)  # Loads the kernels.
    with threadpool_limits(threads), watched() as watch:
        MODELS[kind](y, X).fit(n_jobs=threads)
    return {
        "fit": "logistic" if kind == "binary" else "median",
        "threads": threads,
        "seconds": watch.seconds,
        "memory added / size of X": (watch.peak - watch.before) / X.nbytes,
    }


if __name__ == "__main__":
    rows = [in_fresh_process(measure, kind, k) for kind in MODELS for k in (1, 2)]
    y, X = inputs.arrays(inputs.simulate("binary", *SHAPE))
    peer = "logistic, `cv.glmnet`", 1, run_r(CV_GLMNET, X=X, y=y)["seconds"][0], ""
    rows.append(dict(zip(rows[0], peer, strict=True)))
    print_table("Tuned fits of 1,000,000 × 10 (80 MB)", rows)
