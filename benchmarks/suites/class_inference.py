"""How often the table of a tuned multinomial fit is wrong, by simulation."""

from typing import NamedTuple

import numpy as np

import robustsparse as rs
from benchmarks.classes import choose, correlated, tissues
from benchmarks.harness import REPEATS, print_table, replicate

N_EFFECTS = 3


class Scenario(NamedTuple):
    n: int
    p: int
    n_classes: int
    effect: float  # The length of a true column's coefficients.
    twist: str = ""
    penalty: str = "lasso"


SCENARIOS = [
    Scenario(400, 10, 3, 0.0),
    Scenario(400, 10, 4, 0.8),
    Scenario(200, 200, 3, 0.0),
    Scenario(200, 200, 4, 1.2),
    Scenario(200, 200, 4, 1.2, penalty="mcp"),
    Scenario(200, 50, 3, 1.2, "correlation 0.9"),
    Scenario(200, 50, 4, 0.0, "skewed columns, a rare class"),
    Scenario(300, 20, 3, 0.0, "30 clusters"),
    Scenario(189, 500, 3, 1.5, "real genes"),
]


def draw(scenario, rng):
    """Return a model, and the true slopes by column and class."""
    n, p, n_classes, effect, twist, penalty = scenario
    X = correlated(rng, n, p, 0.9 if twist.startswith("correlation") else 0.5)
    levels, clusters = np.zeros(n_classes), None
    if twist.startswith("skewed"):
        X, levels[0] = np.exp(X), -2.0
    elif twist.endswith("clusters"):
        clusters = np.arange(n) % 30
        X, levels = X + rng.normal(size=(30, p))[clusters], rng.normal(size=(30, 3))
        levels = levels[clusters]
    elif twist == "real genes":
        genes = tissues()[1]
        X = (genes - genes.mean(axis=0)) / genes.std(axis=0)
    true = rng.normal(size=(N_EFFECTS, n_classes))
    true -= true.mean(axis=1, keepdims=True)
    slopes = np.zeros((p, n_classes))
    slopes[rng.choice(p, N_EFFECTS, replace=False)] = (
        effect * true / np.linalg.norm(true, axis=1, keepdims=True)
    )
    y = choose(rng, levels + X @ slopes)
    return rs.PenalizedMNLogit(y, X, penalty=penalty, clusters=clusters), slopes


def trial(scenario, rng):
    model, slopes = draw(scenario, rng)
    fit = model.fit(cv=5, n_jobs=1)
    if fit.classes.size < scenario.n_classes:
        slopes = slopes[:, fit.classes]
    true = slopes[fit.support]
    is_real, starred = true.any(axis=1), fit.joint_tests["pvalue"].to_numpy() < 0.05
    by_class = (fit.pvalues.loc[fit.selected] < 0.05).any(axis=1).to_numpy()
    lower, upper = fit.conf_int().loc[fit.selected].to_numpy().T
    covered = ((lower <= true.ravel()) & (true.ravel() <= upper)).reshape(true.shape)
    has_interval = ~np.isnan(lower).reshape(true.shape)
    real = set(model.design.names[slopes.any(axis=1)])
    held = [real.intersection(members) for members in fit.signals["members"]]
    return [
        not all(held),
        len(set().union(*held)) / N_EFFECTS,
        starred[~is_real].any(),
        by_class[~is_real].any(),
        starred[is_real].sum() / N_EFFECTS,
        covered[is_real].sum(),
        has_interval[is_real].sum(),
    ]


def row(scenario):
    repeats = REPEATS // 2 if scenario.effect and scenario.p > 10 else REPEATS
    outcomes = replicate(trial, scenario, repeats=repeats)
    empty, found, joint, by_class, power, covered, intervals = outcomes.mean(axis=0)
    return {
        "n × p": f"{scenario.n} × {scenario.p}",
        "Classes": scenario.n_classes,
        "Penalty": scenario.penalty,
        "Design": scenario.twist or "correlation 0.5",
        "Data sets": repeats,
        "Any noise starred, jointly": f"{joint:.1%}",
        "Or for a class": f"{by_class:.1%}",
        "Effects starred": f"{power:.1%}" if scenario.effect else "no effects",
        "Any signal of noise alone": f"{empty:.1%}",
        "Effects in a signal": f"{found:.1%}" if scenario.effect else "",
        "Effects covered": f"{covered / intervals:.1%}" if intervals else "",
    }


if __name__ == "__main__":
    caption = "Stars at the 5% level, and the 95% intervals of selected true columns"
    print_table(caption, [row(scenario) for scenario in SCENARIOS])
