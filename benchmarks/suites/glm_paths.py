"""GLM and Cox paths beside skglm, pycasso, glmnet and glum, on one thread.

Every side gets the same standardised columns and the same 100 alphas. Each side's KKT
residual is computed here, for the problem that it solves, and divided by alpha_max.
We measure gamma against each column's curvature and the peers do not, so they get
gamma divided by the curvature of the null model: the same concavity at the start.
Where our default path ends at saturation, the 100 alphas stop just short of that.
pycasso runs in its fast mode; it has no Cox model, and ends some paths by itself.
The negative binomial, gamma and Tweedie lassos are compared by CPU time, with a given
dispersion or power. glmnet takes them as family objects.

Arguments, if any, are words that a row's name must contain.
"""

import sys
import time
import warnings
from functools import partial
from typing import NamedTuple

import glum
import numpy as np
import pycasso
import statsmodels.api as sm
from scipy.signal import lfilter
from scipy.special import expit
from skglm import datafits, penalties, solvers

import robustsparse as rs
from benchmarks import inputs
from benchmarks.harness import geometric_mean, print_table, run_r, timed
from tests.penalty_formulas import GAMMA, penalty_slope

TOL = 1e-4
# Seconds after which skglm is interrupted; its time is then a lower bound.
PATIENCE = 2.5
SHAPES = {"wide": (500, 5_000), "tall": (20_000, 100)}
GLMNET = """
suppressMessages(library(glmnet)); glmnet.control(fdev = 0, devmax = 1)
if ("{family}" == "cox") y <- survival::Surv(y, status)
run <- timed(function()
  glmnet(X, y, family = "{family}", lambda = alphas, cox.ties = "breslow"), 0.5)
give(seconds = run$seconds, coefs = run$value$beta,
     intercepts = if (is.null(run$value$a0)) 0 * run$value$lambda else run$value$a0)
"""
FAMILIES = {"binomial": inputs.LOGISTIC, "poisson": inputs.COUNTS, "cox": inputs.COX}
DISPERSION, POWER = 0.5, 1.5
# Each family as we, glum and R take it.
OBJECTS = {
    "negativebinomial": (
        sm.families.NegativeBinomial(alpha=DISPERSION),
        glum.NegativeBinomialDistribution(DISPERSION),
        f"MASS::negative.binomial({1 / DISPERSION})",
    ),
    "gamma": ("gamma", "gamma", 'Gamma("log")'),
    "tweedie": (
        sm.families.Tweedie(var_power=POWER),
        glum.TweedieDistribution(POWER),
        f"tweedie({POWER})",
    ),
}
GLMNET_OBJECT = """
suppressMessages(library(glmnet)); glmnet.control(fdev = 0, devmax = 1)
tweedie <- function(q) {{
  family <- quasipoisson()
  family$variance <- function(mu) mu^q
  family$dev.resids <- function(y, mu, wt) 2 * wt * (
    y^(2 - q) / ((1 - q) * (2 - q)) - y * mu^(1 - q) / (1 - q) + mu^(2 - q) / (2 - q))
  family
}}
run <- function(alphas) glmnet(X, y, family = {family}, lambda = alphas)
run(alphas[1:2])
seconds <- sum(system.time(fit <- run(alphas))[1:2])
give(seconds = seconds, coefs = fit$beta, intercepts = fit$a0)
"""


class Case(NamedTuple):
    """A response with standardised columns; only the Cox family reads `status`."""

    family: str
    endog: np.ndarray
    exog: np.ndarray
    status: np.ndarray

    def score_and_weights(self, linear):
        if self.family == "binomial":
            mean = expit(linear)
            return self.endog - mean, np.maximum(mean * (1 - mean), 1e-4)
        risk = np.exp(linear)
        if self.family == "poisson":
            return self.endog - risk, risk
        if self.family in OBJECTS:  # Only the lasso is tried, which needs no weights.
            spread = {"gamma": risk, "tweedie": risk ** (POWER - 1)}
            return (self.endog - risk) / spread.get(
                self.family, 1 + DISPERSION * risk
            ), risk
        order = np.argsort(self.endog)
        times = self.endog[order]
        first, after = (times.searchsorted(times, side) for side in ("left", "right"))
        at_risk = np.cumsum(risk[order][::-1])[::-1][first]
        risk[order] *= np.cumsum(self.status[order] / at_risk)[after - 1]
        return self.status - risk, risk

    def null_curvature(self):
        mean = self.endog.mean()
        by_family = {"binomial": mean * (1 - mean), "poisson": mean}
        return by_family.get(self.family, self.status.mean())

    def kkt(self, penalty, gamma, alphas, intercepts, coefs, *, rescaled=False):
        worst, n, squares = 0.0, len(self.endog), self.exog**2
        for alpha, intercept, coef in zip(alphas, intercepts, coefs, strict=True):
            score, weights = self.score_and_weights(intercept + self.exog @ coef)
            gradient = score @ self.exog / n
            size = np.abs(coef) * (weights @ squares / n if rescaled else 1.0)
            slope = penalty_slope(penalty, size, alpha, gamma)
            violation = np.abs(gradient - np.sign(coef) * slope) - alpha * (coef == 0)
            worst = max(worst, violation.max(), abs(score.mean()))
        return worst / alphas[0]


def simulate(family, n, p):
    """Draw columns with autoregressive correlation 0.5, of which ten have an effect."""
    rng = np.random.default_rng(0)
    exog = lfilter([0.75**0.5], [1, -0.5], rng.normal(size=(n, p)))
    exog = (exog - exog.mean(0)) / exog.std(0)
    linear = exog[:, :: p // 10] @ np.resize([0.5, -0.5], 10)
    if family == "tweedie":
        rate = np.exp(linear / 2) ** (2 - POWER) / (2 - POWER)
        shape = (2 - POWER) / (POWER - 1)
        endog = rng.gamma(shape * rng.poisson(rate), np.exp(linear / 2) / rate / shape)
    else:
        endog = np.exp(linear / 2) * rng.gamma(1 / DISPERSION, DISPERSION, n)
        endog = endog if family == "gamma" else 1.0 * rng.poisson(endog)
    return Case(family, endog, exog, endog)


def ours(case, penalty, alphas, tol):
    if case.family == "cox":
        model = partial(rs.PenalizedPHReg, status=case.status)
    else:
        model = partial(
            rs.PenalizedGLM, family=OBJECTS.get(case.family, [case.family])[0]
        )
    return model(case.endog, case.exog, penalty=penalty).fit_path(alphas, tol=tol)


def time_ours(case, penalty, alphas, tol, clock=time.perf_counter):
    seconds, path = timed(
        lambda: ours(case, penalty, alphas, tol), budget=0.3, clock=clock
    )
    if len(path.alphas) < len(alphas):
        raise RuntimeError(f"our path ended early: {path.stop}")
    params = path.params
    intercepts = params.pop("Intercept") if "Intercept" in params else 0 * alphas
    solution = alphas, intercepts, params.to_numpy()
    return seconds, case.kkt(penalty, GAMMA[penalty], *solution, rescaled=True)


def grid(case, penalty):
    """Return the default grid, or one that stops where our fit nears saturation."""
    alphas = None
    while True:
        paths = [ours(case, penalty, alphas, tol) for tol in (TOL, 1e-5)]
        reached = min((path.alphas for path in paths), key=len)
        if len(reached) == 100:
            return reached
        alphas = np.geomspace(reached[0], reached[-3], 100)


def glmnet(case, penalty, gamma, alphas):
    data = {"X": case.exog, "y": case.endog, "status": case.status, "alphas": alphas}
    out = run_r(GLMNET.format(family=case.family), **data)
    coefs = out["coefs"].reshape(-1, case.exog.shape[1])
    return out["seconds"][0], out["intercepts"], coefs


def picasso(case, penalty, gamma, alphas):
    def run():
        solver = pycasso.Solver(
            case.exog, case.endog, alphas, case.family, penalty, gamma, fast_mode=True
        )
        solver.train()
        return solver.coef()

    seconds, result = timed(run, budget=0.5)
    return seconds, result["intercept"], result["beta"]


def skglm(case, penalty, gamma, alphas):
    cox, exog = case.family == "cox", np.asfortranarray(case.exog)
    endog, datafit = case.endog, datafits.Poisson()
    if cox:
        endog, datafit = np.column_stack([endog, case.status]), datafits.Cox()
    elif case.family == "binomial":
        endog, datafit = 2 * endog - 1, datafits.Logistic()
    shape = {"mcp": penalties.MCPenalty, "scad": penalties.SCAD}[penalty]
    solver = solvers.ProxNewton(tol=TOL * alphas[0], fit_intercept=not cox)
    p = exog.shape[1]

    def run(alphas):
        coef, linear, path = np.zeros(p + (not cox)), np.zeros(len(exog)), []
        deadline = time.perf_counter() + PATIENCE
        for alpha in alphas:
            solver.solve(exog, endog, datafit, shape(alpha, gamma), coef, linear)
            path.append(coef.copy())
            if time.perf_counter() > deadline:
                break
        return np.array(path)

    run(alphas[:2])
    seconds, path = timed(lambda: run(alphas))
    return seconds, path[:, p:].sum(axis=1), path[:, :p]


def compare(name, case, penalty):
    alphas = grid(case, penalty)
    peers = [glmnet] if penalty == "lasso" else [skglm, picasso]
    gamma = GAMMA[penalty]
    if gamma:  # skglm and pycasso refuse a gamma below the penalty's least.
        gamma = max(gamma / case.null_curvature(), gamma)
    row, finished = {"case": name, "last alpha / first": alphas[-1] / alphas[0]}, []
    for peer in peers:
        label = "pycasso" if peer is picasso else peer.__name__
        if peer is picasso and case.family == "cox":
            row[label] = "no Cox model"
            continue
        seconds, intercepts, coefs = peer(case, penalty, gamma, alphas)
        if len(coefs) < len(alphas) and peer is skglm:
            row[label] = f"over {seconds:.3g}, at alpha {len(coefs)}"
            finished.append((seconds, TOL))
        elif len(coefs) < len(alphas):
            row[label] = f"stops at alpha {len(coefs)}"
        elif not np.isfinite(coefs).all():
            row[label] = "diverges"
        else:
            kkt = case.kkt(penalty, gamma, alphas, intercepts, coefs)
            row[label] = f"{seconds:.3g} ({kkt:.0e})"
            finished.append((seconds, kkt))
    fastest, its_kkt = min(finished, default=(np.nan, TOL))
    seconds, kkt = time_ours(case, penalty, alphas, min(TOL, its_kkt))
    row["ours"] = f"{seconds:.3g} ({kkt:.0e})"
    return row | {"speed-up": fastest / seconds}


def glmnet_by_cpu(case, alphas):
    script = GLMNET_OBJECT.format(family=OBJECTS[case.family][2])
    out = run_r(script, X=case.exog, y=case.endog, alphas=alphas)
    coefs = out["coefs"].reshape(-1, case.exog.shape[1])
    return out["seconds"][0], out["intercepts"], coefs


def glum_by_cpu(case, alphas):
    exog, family = np.asfortranarray(case.exog), OBJECTS[case.family][1]
    model = glum.GeneralizedLinearRegressor(
        family=family, link="log", l1_ratio=1, alpha_search=True, alpha=list(alphas)
    )
    seconds, _ = timed(lambda: model.fit(exog, case.endog), clock=time.process_time)
    return seconds, model.intercept_path_, model.coef_path_


def compare_by_cpu(name, case):
    alphas, finished = grid(case, "lasso"), {}
    for label, peer in [("glmnet", glmnet_by_cpu), ("glum", glum_by_cpu)]:
        seconds, *path = peer(case, alphas)
        if len(path[0]) == len(alphas):
            finished[label] = seconds, case.kkt("lasso", None, alphas, *path)
    fastest, its_kkt = min(finished.values())
    seconds, kkt = time_ours(
        case, "lasso", alphas, min(TOL, its_kkt), time.process_time
    )
    row = {"case": name, "glmnet": "stops early", "glum": "stops early"}
    for label, (spent, residual) in finished.items():
        row[label] = f"{spent / seconds:.3g} ({residual:.0e})"
    return row | {"our residual": f"{kkt:.0e}", "speed-up": fastest / seconds}


def print_other_families(words):
    rows = [
        compare_by_cpu(name, simulate(family, n, p))
        for family in OBJECTS
        for shape, (n, p) in SHAPES.items()
        for name in [f"{family}, lasso, {shape} ({n:,} × {p:,})"]
        if all(word in name for word in words)
    ]
    if rows:
        print_table(
            "Other families: each peer's CPU time for 100 alphas over ours, measured "
            "side by side (KKT residual). The speed-up over the faster peer has a "
            f"geometric mean of {geometric_mean([r['speed-up'] for r in rows]):.1f}.",
            rows,
        )


def main(words):
    warnings.simplefilter("ignore")  # The tables show who stopped or fell short.
    cases = {
        f"{family}, {label}": Case(
            family, *inputs.arrays(frame), frame.get("status", frame["y"]).to_numpy()
        )
        for family, makers in FAMILIES.items()
        for label, frame in inputs.each(makers)
    }
    for title, penalty in [("MCP", "mcp"), ("Lasso", "lasso")]:
        rows = [
            compare(name, case, penalty)
            for name, case in cases.items()
            if all(word in f"{name}, {penalty}" for word in words)
        ]
        if rows:
            ratios = [row["speed-up"] for row in rows if np.isfinite(row["speed-up"])]
            print_table(
                f"{title}: seconds for 100 alphas (KKT residual). Our tol is {TOL:g}, "
                "or the fastest finishing peer's residual if that is less. The "
                "speed-up over that peer, a lower bound where it was interrupted, has "
                "a geometric mean of "
                f"{geometric_mean(ratios):.1f}, and is {min(ratios):.1f} at worst.",
                rows,
            )
    print_other_families(words)


if __name__ == "__main__":
    main(sys.argv[1:])
