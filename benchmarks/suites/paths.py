"""PenalizedOLS paths beside skglm, pycasso, glmnet, adelie and scikit-learn.

Everyone gets the same raw arrays, the same 100 alphas and one thread. The time of a
peer that does not standardise includes doing that in NumPy. Peers run at their default
tolerance. Objectives and KKT residuals come from `gaussian.judge`.
skglm sits out the lasso, where its path on `meats` alone takes many seconds.

    python -m benchmarks.suites.paths [case ...] [--penalty mcp ...] [--no-peers]
"""

import argparse
import os
import sys
import warnings
from functools import partial

import numpy as np

import robustsparse as rs
from benchmarks import inputs
from benchmarks.gaussian import judge, simulate
from benchmarks.harness import geometric_mean, print_table, run_peer, run_r, timed
from tests.penalty_formulas import GAMMA

BUDGET, CASES = 0.3, inputs.LEAST_SQUARES
GLMNET = """
suppressMessages(library(glmnet))
glmnet.control(fdev = 0, devmax = 1)
invisible(glmnet(X[1:20, 1:5], y[1:20]))
run <- timed(function() glmnet(X, y, lambda = alphas), budget)
give(seconds = run$seconds, slopes = run$value$beta)
"""


ADELIE = f"""
import adelie
y, X, alphas, times = arrays["y"], arrays["X"], arrays["alphas"], []
while sum(times) < {BUDGET} and len(times) < 20:
    start = time.perf_counter()
    Z = np.subtract(X, X.mean(axis=0), order="F")
    scale = np.sqrt(np.einsum("ij,ij->j", Z, Z) / len(y))
    Z /= scale
    fit = adelie.grpnet(Z, adelie.glm.gaussian(y), lmda_path=alphas, early_exit=False,
        progress_bar=False)
    times.append(time.perf_counter() - start)
answer = min(times), (fit.betas.toarray() / scale).tolist()
"""


def ours(y, X, penalty, tol):
    def fit():
        return rs.PenalizedOLS(y, X, penalty=penalty).fit_path(tol=tol)

    fit()
    seconds, path = timed(fit, budget=BUDGET)
    return seconds, path.params.to_numpy()[:, 1:], path.alphas


def on_standardized(solve, y, X):
    """Time a solver that wants centred, scaled columns and returns (p, alphas)."""

    def fit():
        Z = np.subtract(X, X.mean(axis=0), order="F")
        scale = np.sqrt(np.einsum("ij,ij->j", Z, Z) / len(y))
        Z /= scale
        return solve(Z, y - y.mean()).T / scale

    return timed(fit, budget=BUDGET)


def skglm(y, X, alphas, penalty):
    from skglm.datafits import Quadratic
    from skglm.penalties import L1, SCAD, MCPenalty
    from skglm.solvers import AndersonCD
    from skglm.utils.jit_compilation import compiled_clone

    kinds = {"mcp": MCPenalty, "scad": SCAD}
    kind = partial(kinds[penalty], gamma=GAMMA[penalty]) if penalty in kinds else L1

    def solve(Z, response):
        parts = compiled_clone(Quadratic()), compiled_clone(kind(alphas[0]))
        return AndersonCD(fit_intercept=False).path(Z, response, *parts, alphas)[1]

    return on_standardized(solve, y, X)


def pycasso(y, X, alphas, penalty):
    from pycasso import Solver

    def fit():
        name = "l1" if penalty == "lasso" else penalty
        solver = Solver(X, y, alphas, penalty=name, gamma=GAMMA[penalty] or 3)
        solver.train()
        return solver.coef()["beta"]

    return timed(fit, budget=BUDGET)


def sklearn(y, X, alphas, penalty):
    from sklearn.linear_model import lasso_path

    return on_standardized(lambda Z, r: lasso_path(Z, r, alphas=alphas)[1], y, X)


def glmnet(y, X, alphas, penalty):
    answer = run_r(GLMNET, y=y, X=X, alphas=alphas, budget=BUDGET)
    return answer["seconds"][0], answer["slopes"].reshape(-1, X.shape[1])


def adelie(y, X, alphas, penalty):
    python = os.environ.get("ADELIE_PYTHON", sys.executable)
    seconds, slopes = run_peer(python, ADELIE, {"y": y, "X": X, "alphas": alphas})
    return seconds, np.array(slopes)


PEERS = {
    "mcp": [skglm, pycasso],
    "scad": [skglm, pycasso],
    "lasso": [glmnet, adelie, sklearn],
}


def race(name, y, X, penalty, peers):
    """Return a table row, and our speed-up over each peer that finished the path."""
    seconds, slopes, alphas = ours(y, X, penalty, tol=1e-4)
    objective, kkt = judge(y, X, slopes, alphas, penalty)
    if len(alphas) < 100:
        raise RuntimeError(f"our {penalty} path on {name} ended early")
    row = {
        "data": name,
        "ours": f"{seconds * 1e3:,.1f} ({kkt:.0e})",
    }
    speedups = {}
    for peer in peers:
        time, slopes = peer(y, X, alphas, penalty)
        if len(slopes) < len(alphas):
            row[peer.__name__] = f"stops at alpha {len(slopes)}"
            continue
        theirs, kkt = judge(y, X, slopes, alphas, penalty, ddof=int(peer is pycasso))
        ratio = np.mean(theirs / objective)
        row[peer.__name__] = f"{time * 1e3:,.1f} ({kkt:.0e}, {ratio:.3f})"
        speedups[peer.__name__] = time / seconds
    if pycasso in peers:
        row["speed-up on pycasso"] = speedups.get("pycasso", "-")
    if peers:
        row["speed-up on fastest"] = min(speedups.values(), default="-")
    return row


def compile_skglm(penalty):
    skglm(*simulate(50, 30), np.geomspace(1, 0.01, 10), penalty)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", help=f"any of {', '.join(CASES)}")
    parser.add_argument("--penalty", nargs="+", choices=PEERS, default=list(PEERS))
    parser.add_argument("--no-peers", action="store_true")
    arguments = parser.parse_args()
    # Peers warn about their own convergence; the KKT residuals report it instead.
    warnings.filterwarnings("ignore", module="sklearn|skglm|pycasso")

    chosen = {name: CASES[name] for name in arguments.cases or CASES}
    data = {
        name: (frame.pop("y").to_numpy(), np.ascontiguousarray(frame))
        for name, frame in inputs.each(chosen)
    }
    totals = []
    for penalty in arguments.penalty:
        peers = [] if arguments.no_peers else PEERS[penalty]
        if skglm in peers:
            compile_skglm(penalty)
        rows = [race(name, y, X, penalty, peers) for name, (y, X) in data.items()]
        print_table(
            f"Milliseconds for a 100-alpha {penalty} path on one thread, ours at "
            "tol = 1e-4. In brackets: the largest KKT residual, and a peer's mean "
            "objective relative to ours",
            rows,
        )
        for column in (key for key in rows[0] if key.startswith("speed-up")):
            ratios = [row[column] for row in rows if row[column] != "-"]
            totals.append(
                {
                    "penalty": penalty,
                    "peer": column.split()[-1],
                    "cases": f"{len(ratios)} of {len(rows)}",
                    "geometric mean": geometric_mean(ratios),
                    "worst case": min(ratios),
                }
            )
    if totals:
        print_table("Speed-up over peers that finish the path", totals)


if __name__ == "__main__":
    main()
