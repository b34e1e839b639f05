"""`BestSubset` of size ten, beside leaps, okridge and abess, in processor seconds.

okridge needs an older NumPy, so SUBSET_PEERS_PYTHON names an interpreter that has it
and abess.
"""

import os
import sys
import time
import warnings
from itertools import product

import numpy as np

import robustsparse as rs
from benchmarks.harness import geometric_mean, print_table, run_peer, run_r, timed

SIZE = 10
LEAPS_SECONDS, OKRIDGE_SECONDS = 4, 10
# R cannot interrupt Fortran, so the search runs in a child that can be ended.
LEAPS = f"""
library(leaps)
job <- parallel::mcparallel({{
  spent <- system.time(fit <- regsubsets(X, y, nvmax = {SIZE}, really.big = TRUE))
  c(spent[[1]] + spent[[2]], fit$ress[{SIZE + 1}])
}})
done <- parallel::mccollect(job, wait = FALSE, timeout = {LEAPS_SECONDS})
if (is.null(done)) tools::pskill(job$pid, tools::SIGKILL)
give(answer = if (is.null(done)) c({LEAPS_SECONDS}, NaN) else done[[1]])
"""
OKRIDGE = f"""
from okridge.tree import BNBTree
y, X, start = arrays["y"], arrays["X"], time.process_time()
y, X = y - y.mean(), (X - X.mean(axis=0)) / X.std(axis=0)
tree = BNBTree(X=X, y=y, lambda2=y.size * float(arrays["ridge"]))
objective, _, gap, *_ = tree.solve(k={SIZE}, gap_tol=1e-6, time_limit={OKRIDGE_SECONDS})
answer = time.process_time() - start, objective + y @ y if gap <= 1e-6 else np.nan
"""
ABESS = f"""
from abess import LinearRegression
answer = []
for y, X in zip(arrays["y"], arrays["X"]):
    times = []
    for _ in range(2):
        start = time.process_time()
        fit = LinearRegression(support_size=[{SIZE}]).fit(X, y)
        times.append(time.process_time() - start)
    answer.append((min(times), np.sum((y - fit.predict(X)) ** 2)))
"""
PEERS = os.environ.get("SUBSET_PEERS_PYTHON", sys.executable)


def correlated(nobs, width, correlation, signal, seed=0):
    """Return y and X, with ten equal effects and this ratio of signal to noise."""
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((nobs, width))
    for j in range(1, width):
        X[:, j] = correlation * X[:, j - 1] + np.sqrt(1 - correlation**2) * X[:, j]
    mean = X[:, :: width // 10].sum(axis=1)
    return mean + rng.normal(0, mean.std() / np.sqrt(signal), nobs), X


def ours(y, X, method, ridge=0.0, budget=0.05):
    def call():
        return rs.BestSubset(y, X, ridge=ridge).fit(SIZE, method=method, n_jobs=1)

    return timed(call, budget=budget, clock=time.process_time)


def race(shape, ridge, peer):
    """Return a row of a table. A peer that was cut off gives an objective of NaN."""
    y, X = correlated(*shape)
    (seconds, fit), (theirs, objective) = ours(y, X, "exact", ridge), peer(y, X, ridge)
    agrees = abs(objective / fit.objective - 1) < 1e-6
    verdict = "same objective" if agrees else "another objective"
    return dict(zip(("n", "p", "correlation", "signal"), shape, strict=True)) | {
        "ridge": ridge,
        "status": fit.status,
        "ours": seconds,
        "peer": "cut off" if np.isnan(objective) else verdict,
        "its seconds": float(theirs),
        "times faster": theirs / seconds,
    }


def leaps(y, X, _):
    return run_r(LEAPS, y=y, X=X)["answer"]


def okridge(y, X, ridge):
    return run_peer(PEERS, OKRIDGE, {"y": y, "X": X, "ridge": ridge})


def print_race(peer, rows):
    mean = geometric_mean([row["times faster"] for row in rows])
    print_table(
        f"Proofs beside {peer}: {mean:.3g} times faster, by geometric mean", rows
    )


def abess_row(nobs, width):
    cases = enumerate(product((0.0, 0.5, 0.8, 0.95), (0.5, 2.0, 5.0), range(2)), 100)
    data = [correlated(nobs, width, *case[:2], seed) for seed, case in cases]
    arrays = {"y": [y for y, _ in data], "X": [X for _, X in data]}
    theirs, objectives = np.array(run_peer(PEERS, ABESS, arrays)).T
    runs = [[ours(y, X, "auto", budget=1e-9) for _ in range(2)] for y, X in data]
    seconds = [min(first[0], second[0]) for first, second in runs]
    ratios = [first[1].objective for first, _ in runs] / objectives
    return {
        "n": nobs,
        "p": width,
        "cases": len(data),
        "our objective is no higher": int(np.sum(ratios <= 1 + 1e-9)),
        "ours over abess's": geometric_mean(ratios),
        "our seconds": geometric_mean(seconds),
        "its seconds": geometric_mean(theirs),
        "times faster": geometric_mean(theirs / seconds),
    }


def main():
    warnings.simplefilter("ignore", rs.DataWarning)
    ours(*correlated(200, 50, 0.8, 0.1), "exact")  # Compile.
    shapes = product([200], (40, 50, 60), (0.0, 0.8), (0.1, 3.0))
    print_race("`leaps::regsubsets`", [race(shape, 0.0, leaps) for shape in shapes])
    shapes = product((2000, 5000), [1000], (0.1, 0.5), [5.0])
    print_race("okridge", [race(shape, 1e-3, okridge) for shape in shapes])
    print_table(
        "The default fit with no proof in reach, beside abess, by geometric means",
        [abess_row(*shape) for shape in ((100, 2000), (200, 1000), (500, 2000))],
    )


if __name__ == "__main__":
    main()
