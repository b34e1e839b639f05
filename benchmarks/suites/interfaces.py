"""Every model through every interface, and what a user does with the fit next.

Times include building the model. Penalised models are tuned at their defaults, so they
fit MCP where the peer fits the lasso; other suites race like against like.

    python -m benchmarks.suites.interfaces [model ...] [cores] [passes]
"""

import io
import sys
import tempfile
import time
import warnings
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import scipy.sparse
import statsmodels.api as sm
from matplotlib.figure import Figure
from threadpoolctl import threadpool_limits

import robustsparse as rs
from benchmarks import gaussian, inputs
from benchmarks.harness import print_table, run_r, timed
from robustsparse import sklearn as estimators

BUDGET = 0.2


class Peer(NamedTuple):
    """A call in R, which may use X, y and status."""

    label: str
    package: str
    call: str


class Entry(NamedTuple):
    """A model's inputs, its peer, its scikit-learn estimator and its fit's options."""

    data: dict
    peer: Peer
    estimator: object = None
    options: tuple = ()


def cv_glmnet(family, response="y", label="`cv.glmnet`"):
    # Our grid's end, which spares glmnet the slow fits beyond it.
    end = "lambda.min.ratio = if (nrow(X) > ncol(X)) 1e-3 else 0.05"
    call = f'cv.glmnet(X, {response}, family = "{family}", {end})'
    return Peer(label, "glmnet", call)


# quantreg and robustHD would take minutes to tune; they have suites of their own.
BASELINE = cv_glmnet("gaussian", label="baseline: least-squares `cv.glmnet`")
MODELS = {
    "PenalizedOLS": Entry(
        inputs.CONTINUOUS, cv_glmnet("gaussian"), estimators.PenalizedRegressor
    ),
    "PenalizedGLM": Entry(
        inputs.BINARY, cv_glmnet("binomial"), estimators.PenalizedClassifier
    ),
    "PenalizedPHReg": Entry(
        inputs.SURVIVAL, cv_glmnet("cox", "survival::Surv(y, status)")
    ),
    "PenalizedMNLogit": Entry(
        inputs.CLASSES, cv_glmnet("multinomial"), estimators.PenalizedClassifier
    ),
    "BestSubset": Entry(inputs.FEW_COLUMNS, BASELINE),
    "PenalizedRLM": Entry(inputs.CONTINUOUS, BASELINE),
    "PenalizedQuantReg": Entry(inputs.CONTINUOUS, BASELINE),
    "PenalizedLTS": Entry(
        inputs.CONTINUOUS, BASELINE, estimators.PenalizedLTSRegressor
    ),
    "LeastQuantile": Entry(
        inputs.FEW_COLUMNS,
        Peer("`lqs`", "MASS", 'lqs(X, y, method = "lqs")'),
        estimators.LeastQuantileRegressor,
        (("method", "subgradient"),),
    ),
    "LeastTrimmedSquares": Entry(
        inputs.FEW_COLUMNS,
        Peer("`ltsReg`", "robustbase", "ltsReg(X, y, mcd = FALSE)"),
    ),
}


def split(data):
    """Return the columns, the response, and the per-row options of a frame."""
    per_row = {name: data[name].to_numpy() for name in ["status"] if name in data}
    return data.drop(columns=["y", *per_row]), data["y"], per_row


def interfaces(name, data, n_jobs=1):
    """Return a call that builds and fits the model, for each interface that it has."""
    model, entry = getattr(rs, name), MODELS[name]
    options = dict(entry.options, n_jobs=n_jobs)
    frame, series, per_row = split(data)
    X, y = np.ascontiguousarray(frame), series.to_numpy()
    by_name = {option: option for option in per_row}
    calls = {
        "arrays": lambda: model(y, X, **per_row).fit(**options),
        "DataFrame": lambda: model(series, frame, **per_row).fit(**options),
        "formula": lambda: model.from_formula("y ~ .", data, **by_name).fit(**options),
    }
    if name.startswith("Penalized") and name != "PenalizedLTS":
        sparse = scipy.sparse.csc_array(X)
        calls["sparse"] = lambda: model(y, sparse, **per_row).fit(**options)
    if entry.estimator:
        calls["scikit-learn"] = lambda: entry.estimator(**options).fit(X, y)
    return calls


def time_peer(peer, data):
    frame, y, per_row = split(data)
    script = f"""
    suppressMessages(library({peer.package})); set.seed(1); options(warn = -1)
    give(seconds = timed(function() {peer.call}, {BUDGET})$seconds)
    """
    return run_r(script, X=frame, y=y, **per_row)["seconds"][0]


def save_figure(draw):
    figure = Figure()
    draw(figure.subplots())
    figure.savefig(io.BytesIO(), format="png")


def in_turn(steps):
    """Time each step once: results keep what they have computed."""
    seconds = {}
    for name, step in steps.items():
        start = time.perf_counter()
        step()
        seconds[name] = time.perf_counter() - start
    return seconds


def use_ours(fit, data, file):
    penalized = hasattr(fit, "selected")
    return in_turn(
        {
            "predict": lambda: fit.predict(data),
            "inference": lambda: (fit if penalized else fit.reweighted).conf_int(),
            "summary": lambda: str(fit.summary()),
            "plot": lambda: save_figure(lambda ax: fit.plot_diagnostics(ax=ax)),
            "save": lambda: fit.save(file),
        }
    )


def use_statsmodels(columns, data, file):
    fit = sm.OLS(data["y"], sm.add_constant(data[columns])).fit()
    return in_turn(
        {
            "predict": lambda: fit.predict(sm.add_constant(data[columns])),
            "inference": fit.conf_int,
            "summary": lambda: str(fit.summary()),
            "plot": lambda: save_figure(
                lambda ax: ax.scatter(fit.fittedvalues, fit.resid)
            ),
            "save": lambda: fit.save(file),
        }
    )


def measure(name, label, data, file):
    """Return a row for the table of fits, and one for the table of what follows."""
    calls, peer = interfaces(name, data), MODELS[name].peer
    shape = "{:,} × {:,}".format(*split(data)[0].shape)
    head = {"model": f"`{name}`", "data": f"{label}, {shape}"}
    fits = dict.fromkeys(
        ["arrays", "DataFrame", "formula", "sparse", "scikit-learn"], "-"
    )

    # This first round also loads the kernels and modules that these data need.
    fit = calls["formula"]()
    columns = list(getattr(fit, "selected", split(data)[0].columns))
    rounds = [(use_ours(fit, data, file), use_statsmodels(columns, data, file))]
    for interface, call in calls.items():
        seconds, fit = timed(call, budget=BUDGET)
        fits[interface] = seconds * 1e3
        if interface == "formula":
            rounds += [
                (use_ours(fit, data, file), use_statsmodels(columns, data, file))
            ]

    theirs = time_peer(peer, data) * 1e3
    fits |= {
        "peer": peer.label,
        "its time": theirs,
        "speed-up": theirs / fits["arrays"],
    }
    uses = {
        step: "{:,.1f} ({:,.1f})".format(
            *(1e3 * min(times[side][step] for times in rounds) for side in range(2))
        )
        for step in rounds[0][0]
    }
    return head | fits, head | uses


def models(names):
    with tempfile.TemporaryDirectory() as folder, threadpool_limits(1):
        rows = [
            measure(name, label, make(), Path(folder) / "fit")
            for name in names
            for label, make in MODELS[name].data.items()
        ]
    print_table(
        "Milliseconds to build and fit a model on one thread: MCP tuned by ten-fold "
        "cross-validation where there is a penalty, and `LeastQuantile` without its "
        "proof. The penalised peers fit the lasso. The sparse matrix holds the same "
        "dense numbers, and the speed-up is that of arrays",
        [fits for fits, _ in rows],
    )
    print_table(
        "Milliseconds for the first `predict(data)`, `conf_int()`, printed "
        "`summary()`, `plot_diagnostics()` as a PNG and `save()` of a formula fit, in "
        "that order. In brackets is a baseline: statsmodels' OLS on the selected "
        "columns alone, with a bare scatter plot",
        [uses for _, uses in rows],
    )


def cores():
    def row(label, work, shape, call):
        call(2)
        # Taking turns keeps a slow spell of the machine from falling on one side.
        turns = [
            [timed(partial(call, k), threads=k, budget=0.5)[0] for k in (1, 2)]
            for _ in range(3)
        ]
        one, two = np.min(turns, axis=0)
        return {
            "model": label,
            "work": work,
            "data": "{:,} × {:,}".format(*shape),
            "one core": one * 1e3,
            "two cores": two * 1e3,
            "gain": one / two,
        }

    def model_row(name, work, kind, *shape):
        data = inputs.simulate(kind, *shape)
        calls = {k: interfaces(name, data, k)["arrays"] for k in (1, 2)}
        return row(f"`{name}`", work, shape, lambda k: calls[k]())

    square = np.random.default_rng(inputs.SEED).random((1_500, 1_500))
    print_table(
        "Milliseconds for a fit of simulated data, on one core and on two",
        [
            model_row("PenalizedOLS", "folds", "continuous", 200, 3_000),
            model_row("PenalizedOLS", "folds", "continuous", 1_200, 500),
            model_row("PenalizedOLS", "folds", "continuous", 500, 10_000),
            model_row("PenalizedGLM", "folds", "binary", 200, 3_000),
            model_row("PenalizedGLM", "folds", "binary", 5_000, 200),
            model_row("PenalizedPHReg", "folds", "survival", 5_000, 200),
            model_row("PenalizedRLM", "folds", "continuous", 5_000, 200),
            model_row("PenalizedQuantReg", "folds", "continuous", 2_000, 100),
            model_row("PenalizedLTS", "starts and folds", "continuous", 500, 200),
            model_row("LeastQuantile", "starts", "continuous", 10_000, 20),
            model_row("LeastTrimmedSquares", "starts", "continuous", 10_000, 20),
            row("baseline: BLAS", "`X @ X`", square.shape, lambda _: square @ square),
        ],
    )


def passes():
    def row(n, p):
        y, X = gaussian.simulate(n, p, ar=0.5, seed=inputs.SEED)
        fit_path = lambda: rs.PenalizedOLS(y, X).fit_path(n_jobs=1)  # noqa: E731
        fit_path()
        path, one = timed(fit_path)[0], timed(partial(np.matmul, X.T, y))[0]
        return {
            "data": f"{n:,} × {p:,}",
            "path": path * 1e3,
            "`X.T @ r`": one * 1e3,
            "passes' worth": path / one,
        }

    print_table(
        "Milliseconds for a 100-alpha MCP path on wide data and for one plain pass, on "
        "one thread. Checking each alpha in turn would cost 100 passes",
        [row(100, 50_000), row(500, 20_000), row(500, 100_000)],
    )


if __name__ == "__main__":
    # A fit may warn of its data, such as of too few rows; that is not timed here.
    warnings.simplefilter("ignore")
    parts = sys.argv[1:] or [*MODELS, "cores", "passes"]
    if names := [part for part in parts if part in MODELS]:
        models(names)
    for part in (cores, passes):
        if part.__name__ in parts:
            part()
