"""Nested cross-validated accuracy of tuned multinomial fits, beside glmnet's.

Every side gets the same stratified folds, outer and inner, and its own default grid.
"""

import time
import warnings

import numpy as np
from sklearn.model_selection import RepeatedStratifiedKFold
from threadpoolctl import threadpool_limits

import robustsparse as rs
from benchmarks.classes import nci60, tissues
from benchmarks.harness import print_table, run_r

OUTER, REPEATS, INNER = 5, 3, 5
GLMNET = """
suppressMessages(library(glmnet))
seconds <- sum(system.time(fit <- suppressWarnings(cv.glmnet(X, factor(y),
  family = "multinomial", type.multinomial = "grouped", foldid = folds + 1)))[1:2])
give(mean = predict(fit, new, s = "lambda.min", type = "response")[, , 1],
     size = fit$nzero[fit$index[1]], seconds = seconds)
"""


def glmnet(y, X, folds, new):
    out = run_r(GLMNET, X=X, y=y, folds=folds, new=new)
    return out["mean"].reshape(-1, len(new)).T, out["size"][0], out["seconds"][0]


def ours(**options):
    def run(y, X, folds, new):
        start = time.process_time()
        fit = rs.PenalizedMNLogit(y, X, **options).fit(cv=folds, n_jobs=1)
        seconds = time.process_time() - start
        return fit.predict(new).to_numpy(), len(fit.selected), seconds

    return run


SIDES = {
    "glmnet": glmnet,
    "lasso (default)": ours(),
    "MCP": ours(penalty="mcp"),
    "MCP, gamma 30": ours(penalty="mcp", gamma=30),
}


def rows(name, y, X):
    rng, found = np.random.default_rng(0), {side: [] for side in SIDES}
    outer = RepeatedStratifiedKFold(n_splits=OUTER, n_repeats=REPEATS, random_state=0)
    for train, test in outer.split(X, y):
        folds = np.lexsort((rng.random(train.size), y[train])).argsort() % INNER
        for side, run in SIDES.items():
            mean, size, seconds = run(y[train], X[train], folds, X[test])
            own = mean[np.arange(test.size), y[test]]
            right = np.mean(mean.argmax(axis=1) == y[test])
            found[side].append([right, -2 * np.log(own).mean(), size, seconds])
    theirs = np.array(found["glmnet"])
    for side, values in found.items():
        right, deviance, size, seconds = np.mean(values, axis=0)
        gaps = np.array(values)[:, 0] - theirs[:, 0]
        yield {
            "data": name,
            "fit": side,
            "accuracy": f"{right:.1%}",
            "less glmnet's (SD over splits)": f"{gaps.mean():+.1%} ({gaps.std():.1%})",
            "deviance": deviance,
            "columns": size,
            "speed-up": theirs[:, 3].mean() / seconds,
        }


if __name__ == "__main__":
    warnings.simplefilter("ignore")  # A path may end where the classes separate.
    rs.PenalizedMNLogit(*tissues()).fit()  # To compile.
    with threadpool_limits(1):
        print_table(
            f"Held-out means over {REPEATS} repeats of {OUTER} folds, each tuned on "
            f"{INNER}. The speed-up is a ratio of CPU seconds for a tuned fit, "
            "measured side by side.",
            [*rows("NCI60", *nci60()), *rows("tissues", *tissues())],
        )
