"""The grouped multinomial lasso path beside glmnet and adelie, on one thread.

Every side gets the same standardised columns and the same alphas: our default grid, as
far as our path goes. Each side's KKT residual is computed here, and divided by
alpha_max. adelie needs an older NumPy, so ADELIE_PYTHON names its interpreter.
"""

import os
import sys
import time
import warnings
from functools import partial

import numpy as np
from scipy.special import softmax
from threadpoolctl import threadpool_limits

import robustsparse as rs
from benchmarks.classes import nci60, olives, simulate, tissues
from benchmarks.harness import print_table, run_peer, run_r, sum_up

TOL, RUNS, BUDGET = 1e-4, 5, 1.5
CASES = {
    "NCI60": nci60,
    "tissues": tissues,
    "olives": olives,
    "wide": partial(simulate, 500, 5_000, 5),
    "wide, correlated": partial(simulate, 200, 10_000, 3, 0.9),
    "tall": partial(simulate, 20_000, 100, 5),
    "tall, correlated": partial(simulate, 5_000, 50, 10, 0.9),
}
GLMNET = f"""
suppressMessages(library(glmnet)); glmnet.control(fdev = 0, devmax = 1); times <- c()
while (length(times) < {RUNS} && sum(times) < {BUDGET})
  times <- c(times, sum(system.time(gcFirst = FALSE, fit <- suppressWarnings(
    glmnet(X, factor(y), family = "multinomial", type.multinomial = "grouped",
           lambda = alphas, standardize = FALSE)))[1:2]))
give(seconds = min(times), intercepts = fit$a0, coefs = do.call(rbind, fit$beta))
"""
ADELIE = f"""
import adelie
y, X, alphas = arrays["y"], arrays["X"], arrays["alphas"]
X, indicators, times = np.asfortranarray(X), np.eye(y.max() + 1)[y], []
while len(times) < {RUNS} and sum(times) < {BUDGET}:
    start = time.process_time()
    fit = adelie.grpnet(X, adelie.glm.multinomial(indicators), early_exit=False,
        lmda_path=alphas / (y.max() + 1), penalty=np.ones(X.shape[1]),
        progress_bar=False)
    times.append(time.process_time() - start)
coefs = fit.betas.toarray().reshape(-1, X.shape[1], y.max() + 1).swapaxes(1, 2)
answer = min(times), fit.intercepts.tolist(), coefs.tolist()
"""


def glmnet(y, X, alphas):
    out, n_classes = run_r(GLMNET, X=X, y=y, alphas=alphas), y.max() + 1
    coefs = out["coefs"].reshape(-1, n_classes, X.shape[1])
    return out["seconds"][0], out["intercepts"].reshape(-1, n_classes), coefs


def adelie(y, X, alphas):
    python = os.environ.get("ADELIE_PYTHON", sys.executable)
    seconds, *solution = run_peer(python, ADELIE, {"y": y, "X": X, "alphas": alphas})
    return seconds, *map(np.array, solution)


def ours(y, X, alphas, tol):
    times = []
    while len(times) < RUNS and sum(times) < BUDGET:
        start = time.process_time()
        path = rs.PenalizedMNLogit(y, X, penalty="lasso").fit_path(
            alphas, tol=tol, n_jobs=1
        )
        times.append(time.process_time() - start)
    params = path.params.to_numpy().reshape(alphas.size, y.max() + 1, -1)
    return min(times), params[..., 0], params[..., 1:]


def kkt(y, X, alphas, intercepts, coefs):
    indicators, worst = np.eye(y.max() + 1)[y], 0.0
    for alpha, intercept, coef in zip(alphas, intercepts, coefs, strict=True):
        score = (indicators - softmax(intercept + X @ coef.T, axis=1)) / y.size
        lengths = np.linalg.norm(coef, axis=0)
        left = score.T @ X - alpha * coef / np.where(lengths, lengths, 1)
        violations = np.linalg.norm(left, axis=0) - alpha * (lengths == 0)
        worst = max(worst, violations.max(), np.linalg.norm(score.sum(axis=0)))
    return worst / alphas[0]


def compare(name, y, X):
    X = (X - X.mean(axis=0)) / X.std(axis=0)
    alphas = rs.PenalizedMNLogit(y, X, penalty="lasso").fit_path().alphas
    alphas = alphas if alphas.size == 100 else alphas[:-1]
    row = {"case": f"{name} ({len(X):,} × {X.shape[1]:,})", "classes": y.max() + 1}
    row["alphas"], finished = alphas.size, []
    for peer in (glmnet, adelie):
        seconds, *solution = peer(y, X, alphas)
        row[peer.__name__] = f"stops at alpha {len(solution[0])}"
        if len(solution[0]) == alphas.size:
            finished.append((float(seconds), kkt(y, X, alphas, *solution)))
            row[peer.__name__] = "{:.3g} ({:.0e})".format(*finished[-1])
    fastest, its_kkt = min(finished, default=(np.nan, TOL))
    seconds, *solution = ours(y, X, alphas, min(TOL, its_kkt))
    row["ours"] = f"{seconds:.3g} ({kkt(y, X, alphas, *solution):.0e})"
    return row | {"speed-up": fastest / seconds}


if __name__ == "__main__":
    warnings.simplefilter("ignore")  # The table shows who stopped or fell short.
    with threadpool_limits(1):
        rows = [compare(name, *make()) for name, make in CASES.items()]
    finished = [row for row in rows if np.isfinite(row["speed-up"])]
    print_table(
        f"CPU seconds for a path (KKT residual). Our tol is {TOL:g}, or the faster "
        f"peer's residual if that is less. {sum_up(finished)}",
        rows,
    )
