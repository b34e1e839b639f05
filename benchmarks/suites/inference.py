"""How often the default table of a tuned fit is wrong, on simulated designs.

The method's constants were chosen on other seeds than these.
"""

import numpy as np

import robustsparse as rs
from benchmarks.contaminated import NOISES, unequal
from benchmarks.harness import print_table, replicate
from benchmarks.selection import (
    SIGMA,
    TWISTS,
    Scenario,
    confounded,
    draw,
    shares,
    tally,
    tuned,
)

STANDARD = [(0.0, "none"), (0.0, "strong"), (0.5, "strong"), (0.8, "strong")]
HARDER = [(0.5, "mixed"), (0.8, "adjacent")]
BRIEF = [(0.5, "strong"), (0.8, "mixed")]
# A model, its rows and columns, its correlations and effects, and other options.
NORMAL = [
    ("linear", 100, 500, STANDARD + HARDER, {}),
    ("linear", 200, 50, STANDARD + HARDER, {}),
    ("linear", 300, 30, STANDARD, {}),
    ("linear", 100, 500, BRIEF, {"penalty": "lasso"}),
    ("linear", 100, 500, BRIEF, {"penalty": "scad"}),
    ("linear", 200, 240, BRIEF, {"grouped": True}),
    ("logistic", 250, 300, STANDARD, {}),
    ("logistic", 400, 40, STANDARD, {}),
    ("negative binomial", 200, 500, STANDARD, {}),
    *[(model, 200, 40, BRIEF, {}) for model in list(SIGMA)[2:]],
]
# Designs with no effect, on which a classical table stars noise.
NULL = [
    Scenario("linear", 300, 10, effects="none", twist="unequal"),
    Scenario("linear", 200, 500, effects="none", twist="skewed"),
    Scenario("linear", 500, 1000, effects="none", twist="rare"),
    Scenario("linear", 300, 100, effects="none", twist="30 clusters"),
    Scenario("cox", 300, 10, effects="none", twist="unequal"),
    Scenario("overdispersed", 200, 2000, effects="none"),
]
CONFOUNDED = [(300, 70), (1000, 210), (200, 500)]


def count(scenario, rng):
    model, slopes = draw(scenario, rng)
    return tally(tuned(model), slopes)


def normal_rows():
    for model, n, p, cases, options in NORMAL:
        for ar, effects in cases:
            scenario = Scenario(model, n, p, ar, effects, **options)
            yield {
                "Model": model,
                "Penalty": "group " * scenario.grouped + scenario.penalty,
                "n × p": f"{n} × {p}",
                "AR": ar,
                "Effects": effects,
                **shares(replicate(count, scenario)),
            }


def twisted_rows():
    for model in SIGMA:
        for n, p in [(300, 20), (200, 110)]:
            row = {"Model": model, "n × p": f"{n} × {p}"}
            for twist in TWISTS:
                scenario = Scenario(model, n, p, 0.3, twist=twist)
                row[twist] = shares(replicate(count, scenario))["Any noise starred"]
            yield row


def null_claims(scenario, rng):
    fit = tuned(draw(scenario, rng)[0])
    return (fit.pvalues.drop("Intercept", errors="ignore") < 0.05).any(), (
        fit.mfdr < 0.05
    ).sum()


def tied_median(rng):
    y, dummy = rng.poisson(2.7, 300), rng.random(300) < 0.5
    return rs.PenalizedQuantReg(y, dummy).fit(0).pvalues["x1"] < 0.05, 0


def null_rows():
    designs = {
        f"{s.model}, {s.twist}".strip(", ") + f", {s.n} × {s.p}": (null_claims, s)
        for s in NULL
    }
    designs["median of Poisson counts on a dummy, 300 × 1"] = (tied_median,)
    for name, call in designs.items():
        starred, discovered = replicate(*call).mean(axis=0)
        yield {
            "Design": name,
            "Any column starred": f"{starred:.1%}",
            "Columns with mfdr under 0.05": f"{discovered:.2f}",
        }


def treatment_tests(n, p, rng):
    def is_starred(fit):
        return fit.pvalues["x1"] < 0.05

    free = {"unpenalized": ["x1"]}
    starred = [is_starred(tuned(confounded(n, p, rng, **o)[0])) for o in (free, {})]
    for size in (3, 4):
        real = {"effect": size / np.sqrt(n), "on_treatment": 0, "on_response": 0}
        model, true = confounded(n, p, rng, **real, **free)
        starred += map(is_starred, [tuned(model), true.fit(0, cov_type="nonrobust")])
    return starred


def confounded_rows():
    for n, p in CONFOUNDED:
        rates = [f"{r:.1%}" for r in replicate(treatment_tests, n, p).mean(axis=0)]
        yield {
            "n × p": f"{n} × {p}",
            "Confounded, unpenalised": rates[0],
            "Confounded, penalised": rates[1],
            "Effect of 3 errors": "{} ({})".format(*rates[2:4]),
            "Effect of 4 errors": "{} ({})".format(*rates[4:]),
        }


def refits_cover(noise, n, p, rng):
    model = unequal(noise, n, p, rng)
    fit = model.fit(n_jobs=1)
    sparse = rs.PenalizedLTS(
        model.endog, model.exog, clusters=model.design.per_row.get("clusters")
    ).fit(0, n_jobs=1)
    limits = [f.conf_int().loc["x1"] for f in (fit.reweighted, fit.mm, sparse)]
    return [lower < 1 < upper for lower, upper in limits]


def refit_rows():
    for noise, description in NOISES.items():
        for n, p in [(200, 2), (1000, 5)]:
            rates = replicate(refits_cover, noise, n, p).mean(axis=0)
            yield {"Noise": description, "n × p": f"{n} × {p}"} | {
                label: f"{rate:.1%}"
                for label, rate in zip(
                    ["reweighted", "mm", "PenalizedLTS"], rates, strict=True
                )
            }


TABLES = {
    "Normal columns: stars at the 5% level, and 95% intervals": normal_rows,
    "Broken assumptions: tables that star any noise column": twisted_rows,
    "Designs with no effect at all": null_rows,
    "Stars on a treatment; the true model's power is in brackets": confounded_rows,
    "Coverage of 95% intervals after a high-breakdown fit": refit_rows,
}

if __name__ == "__main__":
    for caption, rows in TABLES.items():
        print_table(caption, list(rows()))
