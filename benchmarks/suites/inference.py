"""How often the default table of a cross-validated fit is wrong, by simulation.

The method's constants were chosen on other seeds than these.
"""

import joblib
import numpy as np

from benchmarks.harness import print_table
from benchmarks.selection import Scenario, fit_one, tally

SEED = 20_271
STANDARD = [(0.0, "none"), (0.0, "strong"), (0.5, "strong"), (0.8, "strong")]
HARDER = [(0.5, "mixed"), (0.8, "adjacent")]
BRIEF = [(0.5, "strong"), (0.8, "mixed")]

# A model, its rows and columns, its cases and options, and the data sets for each.
LINEAR = [
    ("linear", 100, 500, STANDARD + HARDER, {}, 100),
    ("linear", 200, 50, STANDARD + HARDER, {}, 150),
    ("linear", 300, 30, STANDARD, {}, 150),
    ("linear", 100, 500, BRIEF, {"penalty": "lasso"}, 50),
    ("linear", 100, 500, BRIEF, {"penalty": "scad"}, 50),
]
OTHERS = [
    ("logistic", 250, 300, STANDARD, {}, 200),
    ("logistic", 400, 40, STANDARD, {}, 200),
    ("linear", 200, 240, BRIEF, {"grouped": True}, 30),
    *[
        (model, 200, 40, BRIEF, {}, 30)
        for model in ("poisson", "overdispersed", "cox", "huber", "median")
    ],
]


def count(scenario, seed, cv):
    return tally(*fit_one(scenario, seed, cv))


def rows(plan, cv, parallel):
    for number, (model, n, p, cases, options, repeats) in enumerate(plan):
        for case, (ar, effects) in enumerate(cases):
            scenario = Scenario(model, n, p, ar, effects, **options)
            totals = np.sum(
                parallel(
                    joblib.delayed(count)(scenario, [SEED, cv, number, case, i], cv)
                    for i in range(repeats)
                ),
                axis=0,
            )
            shares = [f"{hits / all_:.0%}" if all_ else "" for hits, all_ in totals]
            yield {
                "Model": model,
                "Penalty": "group " * scenario.grouped + scenario.penalty,
                "n × p": f"{n} × {p}",
                "AR": ar,
                "Effects": effects,
                "Data sets": repeats,
                "Any noise starred": shares[0],
                "Strong starred": shares[1],
                "Effects covered": shares[2],
                "Noise covered": shares[3],
            }


if __name__ == "__main__":
    with joblib.Parallel(-1) as parallel:
        print_table(
            "Least squares, tuned by 10-fold cross-validation: stars at the 5% level, "
            "and 95% intervals of the selected columns",
            list(rows(LINEAR, 10, parallel)),
        )
        print_table(
            "Other losses and groups, tuned by 3-fold cross-validation",
            list(rows(OTHERS, 3, parallel)),
        )
