"""Default fits of every model to public data sets, taken as they come.

python -m benchmarks.suites.sweep [seed]

Each finding is also written to standard error, with its data set.
"""

import signal
import sys
import warnings
from collections import Counter, defaultdict
from contextlib import contextmanager
from functools import partial

import numpy as np
import pandas as pd
import statsmodels.api as sm
from scipy.special import xlogy
from threadpoolctl import threadpool_limits

import robustsparse as rs
from benchmarks import deep_effects, drawn
from benchmarks.harness import print_table

SEED, N_DATA_SETS, CPU_SECONDS = 2024, 300, 10
# A score under this share of the first alpha's is an exact fit's rounding error.
EXACT = 1e-10
OUTCOMES = ["tried", "refused", "crashed", "timed out", "warned", "unconverged"]
OUTCOMES += ["no prediction", "error over twice"]
MODELS = {
    "PenalizedOLS": ("continuous", rs.PenalizedOLS, {}),
    "PenalizedRLM": ("continuous", rs.PenalizedRLM, {}),
    "PenalizedQuantReg": ("continuous", rs.PenalizedQuantReg, {}),
    "PenalizedLTS": ("continuous", rs.PenalizedLTS, {}),
    "LeastTrimmedSquares": ("continuous", rs.LeastTrimmedSquares, {}),
    "LeastQuantile": ("continuous", rs.LeastQuantile, {}),
    "PenalizedGLM, binomial": ("binary", rs.PenalizedGLM, {}),
    "PenalizedGLM, Poisson": ("count", rs.PenalizedGLM, {"family": "poisson"}),
    "PenalizedPHReg": ("survival", rs.PenalizedPHReg, {"status": "status"}),
}


@contextmanager
def cpu_limit():
    """Raise `TimeoutError` once the block has used its CPU time."""

    def ring(*_):
        raise TimeoutError

    signal.signal(signal.SIGPROF, ring)
    signal.setitimer(signal.ITIMER_PROF, CPU_SECONDS)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)


def plain_predictions(task, train, test):
    """Return the unpenalised fit's predictions, by NumPy or statsmodels."""
    outcomes = ["y", "status"] if task.kind == "survival" else "y"
    X = pd.get_dummies(pd.concat([train, test]).drop(columns=outcomes)).astype(float)
    X = X.loc[:, X.iloc[: len(train)].std() > 0]
    X = ((X - X.mean()) / X.std()).to_numpy()
    # An orthonormal basis of the training rows leaves out dependent columns.
    X -= X[: len(train)].mean(axis=0)
    _, sizes, axes = np.linalg.svd(X[: len(train)], full_matrices=False)
    real = sizes > 1e-8 * sizes.max(initial=0)
    old, new = np.split(X @ axes[real].T / sizes[real], [len(train)])
    if task.kind == "survival":
        return np.exp(new @ sm.PHReg(train.y, old, train.status).fit().params)
    if task.kind == "continuous":
        return train.y.mean() + new @ (old.T @ train.y)
    family = sm.families.Poisson() if task.kind == "count" else sm.families.Binomial()
    ones = partial(sm.add_constant, has_constant="add")
    return sm.GLM(train.y.to_numpy(), ones(old), family).fit().predict(ones(new))


def error(task, test, predicted):
    """Return the held-out error of some predictions, in the measure of their kind."""
    y = test.y.to_numpy(float)
    if task.kind == "continuous":
        return np.abs(y - predicted).mean()
    if task.kind == "binary":
        return np.square(y - predicted).mean()
    if task.kind == "count":
        return (xlogy(y, y) - xlogy(y, predicted) - y + predicted).mean()
    first = (y[:, None] < y) & (test.status.to_numpy() > 0)[:, None]
    return (np.sign(predicted - predicted[:, None])[first].mean() + 1) / 2


def held_out_finding(task, fit):
    """Return what is wrong with a fit's predictions of complete rows, if anything."""
    train, test = task.train.dropna(), task.test.dropna()
    if task.kind == "binary":
        event = train.y.astype(object).max()
        if isinstance(train.y.dtype, pd.CategoricalDtype):
            event = train.y.cat.remove_unused_categories().cat.categories[-1]
        train, test = (rows.assign(y=1.0 * (rows.y == event)) for rows in (train, test))
    if test.empty:
        return None
    try:
        ours = np.asarray(fit.predict(test))
    except ValueError as refusal:
        return "no prediction", refusal
    known = ~np.isnan(ours)
    if not known.any():
        return "no prediction", "every row has a new level"
    test = test[known]
    try:
        plain = error(task, test, plain_predictions(task, train, test))
    except (ValueError, np.linalg.LinAlgError):
        return None
    # Two exact fits can differ by any factor.
    slack = 1e-6 * error(task, test, np.full(len(test), train.y.mean()))
    if (ours := error(task, test, ours[known])) > 2 * plain + slack:
        return "error over twice", f"{ours:.3g} against {plain:.3g}"
    return None


def shortfall(fit):
    """Return by what share the chosen score is above the best of a far deeper grid."""
    alphas = fit.path.alphas
    if alphas.size < 2:
        return 0.0
    step = alphas[1] / alphas[0]
    end = min(alphas[-1], alphas[0] * step**99) / 10
    count = int(np.ceil(np.log(end / alphas[0]) / np.log(step))) + 1
    deep = fit.model.fit(alphas=alphas[0] * step ** np.arange(count), n_jobs=1)
    floor = EXACT * deep.cv["mean"].iloc[0] or 1.0
    return (fit.tuning.score + floor) / (deep.tuning.score + floor) - 1


def try_model(task, model_class, options):
    """Return a default fit, if there is one, and what is to be said of it."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        try:
            with cpu_limit():
                model = model_class.from_formula(
                    "y ~ .", task.train, missing="drop", **options
                )
                fit = model.fit(n_jobs=1)
        except TimeoutError:
            return None, [("timed out", "")]
        except (ValueError, TypeError) as refusal:
            return None, [("refused", refusal)]
        except Exception as crash:
            return None, [("crashed", repr(crash))]
    findings = [("warned", caught[0].message)] if caught else []
    if not getattr(fit, "converged", True):
        findings.append(("unconverged", ""))
    if finding := held_out_finding(task, fit):
        findings.append(finding)
    return fit, findings


def report(*parts):
    print(*parts, sep=" | ", file=sys.stderr, flush=True)


def main(seed):
    counts, shortfalls = defaultdict(Counter), defaultdict(list)

    def score(group, name, fit):
        shortfalls[group].append(short := shortfall(fit))
        if short > 0.02:
            report("short", group, name, f"{short:.1%}")

    for tasks in drawn.draw(N_DATA_SETS, seed):
        for task in tasks:
            for name, (kind, model_class, options) in MODELS.items():
                if kind != task.kind:
                    continue
                fit, findings = try_model(task, model_class, options)
                counts[name].update(["tried", *(outcome for outcome, _ in findings)])
                for outcome, detail in findings:
                    report(outcome, name, task.name, task.train.shape, detail)
                # PenalizedLTS would score other rows on another grid.
                if hasattr(fit, "tuning") and model_class is not rs.PenalizedLTS:
                    score("public data", f"{name}, {task.name}", fit)
    for design, case, model in deep_effects.models(seed):
        score(design, case, model.fit(n_jobs=1))

    print_table(
        f"Default fits to {N_DATA_SETS} data sets",
        [
            {"model": name} | {outcome: counts[name][outcome] for outcome in OUTCOMES}
            for name in MODELS
        ],
    )
    print_table(
        "The default's cross-validated score, beside the best on a grid ten times as "
        "deep",
        [
            {
                "data": group,
                "fits": len(values),
                "within 2%": f"{np.mean(np.array(values) <= 0.02):.1%}",
                "over 20% worse": int(np.sum(np.array(values) > 0.2)),
                "worst": f"{max(values):.1%}",
            }
            for group, values in shortfalls.items()
        ],
    )


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    with threadpool_limits(1):
        main(int(sys.argv[1]) if sys.argv[1:] else SEED)
