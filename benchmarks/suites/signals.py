"""Signals on real genotypes, beside SuSiE. It needs R with susieR and BGLR."""

import time

import numpy as np
from scipy.special import expit
from threadpoolctl import threadpool_limits

import robustsparse as rs
from benchmarks.harness import REPEATS, print_table, run_r
from benchmarks.selection import tuned

# R code for the genotypes, the width of a region, and the effects' number and size.
PANELS = {
    "Mice (BGLR)": ('data(mice, package = "BGLR"); X <- mice.X', 1500, 5, 0.2),
    "People (susieR)": (
        'data(N3finemapping, package = "susieR"); X <- N3finemapping$X',
        1001,
        3,
        0.3,
    ),
}
SUSIE = """
members <- matrix(0, width, ncol(Y)); seconds <- c()
for (k in seq_len(ncol(Y))) {
  start <- proc.time()
  sets <- susieR::susie(X[, starts[k] + seq_len(width)], Y[, k])$sets$cs
  seconds[k] <- sum((proc.time() - start)[1:2])
  for (s in seq_along(sets)) members[sets[[s]], k] <- members[sets[[s]], k] + 2^s
}
give(members = members, seconds = seconds)
"""


def genotypes(code):
    found = run_r(code + "\ngive(X = X, n = nrow(X))")
    return found["X"].reshape(-1, int(found["n"][0])).T


def plant(X, count, size, rng):
    """Return some variants, and a linear predictor with `size` SDs for each."""
    true = rng.choice(X.shape[1], count, replace=False)
    z = (X[:, true] - X[:, true].mean(axis=0)) / X[:, true].std(axis=0)
    return true, z @ rng.choice([-size, size], count)


def ours(model):
    """Return the columns of each signal, and the seconds that they took."""
    fit = tuned(model)
    start = time.process_time()
    members = fit.signals["members"]
    seconds = time.process_time() - start
    return [model.design.names.get_indexer(names) for names in members], seconds


def score(found, truths):
    """Sum up the sets and the seconds of each data set, given its true columns."""
    pairs = [(sets, true) for (sets, _), true in zip(found, truths, strict=True)]
    right = [np.isin(s, true).any() for sets, true in pairs for s in sets]
    hits = [np.isin(true, np.concatenate([[], *sets])) for sets, true in pairs]
    return {
        "Sets with a true column": f"{np.mean(right):.1%}",
        "Effects found": f"{np.mean(hits):.1%}",
        "Median size": float(np.median([len(s) for sets, _ in pairs for s in sets])),
        "CPU seconds": float(np.mean([seconds for _, seconds in found])),
    }


def rows(name, code, width, count, size, repeats=REPEATS):
    X, rng = genotypes(code), np.random.default_rng(20_272)
    starts = rng.integers(X.shape[1] - width + 1, size=repeats)
    truths, responses, linear, binary, null = [], [], [], [], []
    for start in starts:
        region = np.ascontiguousarray(X[:, start : start + width])
        true, mean = plant(region, count, size, rng)
        y = mean + rng.normal(size=mean.size)
        truths.append(true)
        responses.append(y)
        linear.append(ours(rs.PenalizedOLS(y, region)))
        cases = rng.random(y.size) < expit(2.5 * mean)
        binary.append(ours(rs.PenalizedGLM(cases, region)))
        null.append(ours(rs.PenalizedOLS(rng.lognormal(size=y.size), region))[0])
    peer = run_r(SUSIE, X=X, Y=np.transpose(responses), starts=starts, width=width)
    codes = peer["members"].reshape(repeats, width).astype(int)
    sets = [[np.flatnonzero(c & 2**s) for s in range(1, 11)] for c in codes]
    sets = [[s for s in own if s.size] for own in sets]
    susie = list(zip(sets, peer["seconds"], strict=True))
    alarms = f"{np.mean([len(sets) > 0 for sets in null]):.1%}"
    for method, found, rate in [
        ("PenalizedOLS", linear, alarms),
        ("susieR::susie", susie, ""),
        ("PenalizedGLM, binary", binary, ""),
    ]:
        yield {
            "Genotypes": name,
            "Method": method,
            **score(found, truths),
            "Skewed null traits with a signal": rate,
        }


if __name__ == "__main__":
    with threadpool_limits(1):
        print_table(
            "Planted effects on real genotypes",
            [row for name, panel in PANELS.items() for row in rows(name, *panel)],
        )
