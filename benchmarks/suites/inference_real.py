"""How often the default table and prediction intervals are wrong, on public data."""

import numpy as np

import robustsparse as rs
from benchmarks.harness import print_table, replicate
from benchmarks.real_designs import DATA_SETS, design, plant, read
from benchmarks.selection import shares, tally, tuned

# Each column's model, and whether the residuals have their signs flipped.
CASES = {
    "Permuted": ("linear", False),
    "Flipped": ("linear", True),
    "Huber": ("huber", True),
    "Median": ("median", True),
    "Logistic": ("logistic", False),
}
PREDICTORS = [rs.PenalizedOLS, rs.PenalizedRLM]
N_PREDICTED = 2000


def count(number, model, flip, rng):
    model, slopes = plant(number, model, flip, rng)
    return tally(tuned(model), slopes)


def star_rows():
    for number, (package, name, *_) in enumerate(DATA_SETS):
        n, p = design(number)[0].shape
        yield {"Data": f"{package}::{name}", "n × p": f"{n} × {p}"} | {
            label: shares(replicate(count, number, *case))["Any noise starred"]
            for label, case in CASES.items()
        }


def predictions_inside(number, rng):
    """Return how much of a held-out fifth lies inside 80% and 95% intervals."""
    X, y = design(number)[0], read(*DATA_SETS[number])[0].to_numpy()
    test, inside = rng.permutation(y.size) < y.size // 5, []
    for model in PREDICTORS:
        prediction = tuned(model(y[~test], X[~test])).get_prediction(X[test])
        for alpha in (0.2, 0.05):
            _, lower, upper = prediction.summary_frame(alpha).to_numpy().T
            inside.append(np.mean((lower <= y[test]) & (y[test] <= upper)))
    return inside


def prediction_rows():
    labels = [f"{m.__name__}, {level}%" for m in PREDICTORS for level in (80, 95)]
    for number, (package, name, *_) in enumerate(DATA_SETS):
        splits = 5 * N_PREDICTED // len(design(number)[0])
        rates = replicate(predictions_inside, number, repeats=splits).mean(axis=0)
        yield {"Data": f"{package}::{name}"} | {
            label: f"{rate:.1%}" for label, rate in zip(labels, rates, strict=True)
        }


if __name__ == "__main__":
    print_table(
        "Public designs with three planted effects: tables that star any noise column",
        list(star_rows()),
    )
    print_table(
        "The real responses: new rows inside their prediction intervals",
        list(prediction_rows()),
    )
