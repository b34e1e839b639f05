"""What the penalised models for a continuous response resist, by simulation."""

import numpy as np

import robustsparse as rs
from benchmarks.harness import print_table

NOBS, SIZE, SEEDS, BAD = 100, 200, 10, 10
MODELS = ["PenalizedOLS", "PenalizedRLM", "PenalizedQuantReg", "PenalizedLTS"]
TROUBLES = ["none", "t(3) errors", "Cauchy errors", "wild responses", "bad leverage"]
SLOPES = np.zeros(SIZE)
SLOPES[0:15:3] = np.linspace(1.0, 1.5, 5)
CORRELATION = 0.5 ** np.abs(np.subtract.outer(np.arange(SIZE), np.arange(SIZE)))


def simulate(trouble, seed):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(NOBS, SIZE)) @ np.linalg.cholesky(CORRELATION).T
    freedom = {"t(3) errors": 3, "Cauchy errors": 1}.get(trouble)
    errors = rng.standard_t(freedom, NOBS) if freedom else rng.normal(size=NOBS)
    y = x @ SLOPES + 0.5 * errors
    if trouble in ("wild responses", "bad leverage"):
        y[:BAD] += 20
    if trouble == "bad leverage":
        x[:BAD] -= 5
    return y, x


def prediction_error(model, trouble, seed):
    intercept, *slopes = getattr(rs, model)(*simulate(trouble, seed)).fit().params
    return intercept**2 + (slopes - SLOPES) @ CORRELATION @ (slopes - SLOPES)


def median_error(model, trouble):
    return float(np.median([prediction_error(model, trouble, s) for s in range(SEEDS)]))


def main():
    print_table(
        "Mean squared error of default fits about the true regression, as the median "
        f"of {SEEDS} seeds. There are {NOBS} rows, {SIZE} AR(0.5) columns, five "
        "effects of 1 to 1.5 and errors of scale 0.5. Wild responses add 20 to y in "
        f"{BAD} rows; bad leverage also takes 5 from each of their columns.",
        [
            {"trouble": trouble} | {m: median_error(m, trouble) for m in MODELS}
            for trouble in TROUBLES
        ],
    )


if __name__ == "__main__":
    main()
