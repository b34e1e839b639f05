"""The default `fit()` beside `cv.glmnet`, both tuned by ten folds on one thread.

A fifth of the rows is held out to test each side's choice. Our time includes building
the model. Arguments, if any, are words that a row's name must contain.
"""

import sys
import warnings
from functools import partial

import numpy as np
from scipy.special import logsumexp

import robustsparse as rs
from benchmarks import inputs
from benchmarks.harness import geometric_mean, print_table, run_r, timed

BUDGET = 0.4
FAMILIES = {
    "gaussian": (rs.PenalizedOLS, inputs.LEAST_SQUARES),
    "binomial": (partial(rs.PenalizedGLM, family="binomial"), inputs.LOGISTIC),
    "cox": (rs.PenalizedPHReg, inputs.COX),
}
CV_GLMNET = """
suppressMessages(library(glmnet)); options(warn = -1)
invisible(cv.glmnet(matrix(rnorm(200), 50), rnorm(50)))
if ("{family}" == "cox") y <- survival::Surv(y, status)
run <- timed(function() cv.glmnet(X, y, family = "{family}", foldid = fold), budget)
give(seconds = run$seconds, linear = predict(run$value, new, s = "lambda.min"))
"""


def test_error(family, y, status, linear):
    """Return the mean squared error, deviance or partial deviance."""
    if family == "gaussian":
        return np.mean((y - linear) ** 2)
    if family == "binomial":
        return 2 * np.mean(np.logaddexp(0, linear) - y * linear)
    at_risk = logsumexp(np.where(y >= y[:, None], linear, -np.inf), axis=1)
    return 2 * np.mean(status * (at_risk - linear))


def race(family, name, frame):
    y, X = inputs.arrays(frame)
    status = frame.get("status", frame["y"]).to_numpy()
    order = np.random.default_rng(inputs.SEED).permutation(len(y))
    test, train = np.split(order, [len(y) // 5])
    new, y_new, status_new = X[test], y[test], status[test]
    X, y, status, fold = (
        X[train],
        y[train],
        status[train],
        1 + np.arange(train.size) % 10,
    )
    model = partial(
        FAMILIES[family][0], y, X, **{"status": status} if family == "cox" else {}
    )

    def ours(penalty):
        def fit():
            return model(penalty=penalty).fit(cv=fold, n_jobs=1)

        fit()
        seconds, result = timed(fit, budget=BUDGET)
        linear = np.asarray(result.predict(new, which="linear"))
        return seconds, test_error(family, y_new, status_new, linear)

    data = {"X": X, "y": y, "status": status, "fold": fold, "new": new}
    peer = run_r(CV_GLMNET.format(family=family), **data, budget=BUDGET)
    theirs, error = (
        peer["seconds"][0],
        test_error(family, y_new, status_new, peer["linear"]),
    )
    (lasso, lasso_error), (mcp, mcp_error) = ours("lasso"), ours("mcp")
    return {
        "data": f"{family}, {name}",
        "cv.glmnet": theirs * 1e3,
        "our lasso": lasso * 1e3,
        "our MCP": mcp * 1e3,
        "speed-up, lasso": theirs / lasso,
        "speed-up, MCP": theirs / mcp,
        "test error, lasso": f"{lasso_error / error:.3f}",
        "test error, MCP": f"{mcp_error / error:.3f}",
    }


def total(label, rows):
    summary = {"data": label}
    for penalty in ("lasso", "MCP"):
        ratios = [row[f"speed-up, {penalty}"] for row in rows]
        errors = [float(row[f"test error, {penalty}"]) for row in rows]
        summary[f"speed-up, {penalty}"] = (
            f"{geometric_mean(ratios):.1f} ({min(ratios):.1f})"
        )
        summary[f"median, {penalty}"] = float(np.median(ratios))
        summary[f"test error, {penalty}"] = (
            f"{geometric_mean(errors):.3f} ({max(errors):.3f})"
        )
    costs = [row["our MCP"] / row["our lasso"] for row in rows]
    return summary | {
        "MCP's time / lasso's": f"{geometric_mean(costs):.2f} ({max(costs):.2f})"
    }


def main(words):
    warnings.simplefilter("ignore")  # What a fit says of its data is not timed here.
    tables = {
        family: [
            race(family, name, frame)
            for name, frame in inputs.each(makers)
            if all(word in f"{family}, {name}" for word in words)
        ]
        for family, (_, makers) in FAMILIES.items()
    }
    tables["all"] = [row for rows in tables.values() for row in rows]
    print_table(
        "Geometric means, with the worst case in brackets, and median speed-ups. Test "
        "errors are ours over that of `cv.glmnet` at `lambda.min`",
        [total(label, rows) for label, rows in tables.items() if rows],
    )
    print_table("Milliseconds for each tuned fit, on the same folds", tables["all"])


if __name__ == "__main__":
    main(sys.argv[1:])
