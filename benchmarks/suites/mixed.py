"""The mixed model on related mice. It needs R with BGLR and rrBLUP.

Name parts to run only those, as in `python -m benchmarks.suites.mixed speed`.
"""

import sys
import warnings

import numpy as np
import pandas as pd

import robustsparse as rs
from benchmarks.harness import print_table, replicate, run_r, timed
from benchmarks.mice import TRAITS, mice

N_TABLES, FEWER_TABLES, N_PARTS = 30, 8, 4
N_PLANTED, EFFECT = 5, 0.25
TIMED_TRAIT, CORES = "Body mass index", 2
# A variant stands for a planted one if their correlation is at least this.
LINKED = 0.5
RRBLUP = """
K <- rrBLUP::A.mat(X - 1)
predicted <- y
for (k in unique(part)) {
  fit <- rrBLUP::mixed.solve(ifelse(part == k, NA, y), K = K, X = cbind(1, male))
  predicted[part == k] <- (cbind(1, male) %*% fit$beta + c(fit$u))[part == k]
}
fit <- rrBLUP::mixed.solve(y, K = K, X = cbind(1, male))
genetic <- fit$Vu * mean(diag(K))
give(predicted = predicted, K = K, heritability = genetic / (genetic + fit$Ve))
"""


def trial(model, n_planted, rng):
    """Count the signals, those that are false, and the planted variants in one."""
    _, X, A = mice()
    planted = rng.choice(X.shape[1], n_planted, replace=False)
    z = (X - X.mean(axis=0)) / X.std(axis=0)
    y = (
        np.linalg.cholesky(A) @ rng.normal(size=len(A)) + rng.normal(size=len(A))
    ) / 2**0.5
    y += z[:, planted] @ rng.choice([-EFFECT, EFFECT], n_planted)
    fit = getattr(rs, model)(y, X).fit()
    sets = [fit.model.design.names.get_indexer(m) for m in fit.signals["members"]]
    false = [(abs(z[:, s].T @ z[:, planted]) < LINKED * len(z)).all() for s in sets]
    return len(sets), sum(false), np.isin(planted, np.concatenate([[], *sets])).sum()


def signal_rows():
    for model in "PenalizedMixedLM", "PenalizedOLS":
        # Fewer are enough to show that the plain model fails.
        count = N_TABLES if model == "PenalizedMixedLM" else FEWER_TABLES
        null = replicate(trial, model, 0, repeats=count)
        row = {
            "Model": model,
            "Null tables with a signal": f"{np.count_nonzero(null[:, 0])} of {count}",
            "Planted variants in a signal": "",
            "False signals beside them": "",
        }
        if model == "PenalizedMixedLM":
            planted = replicate(trial, model, N_PLANTED, repeats=FEWER_TABLES)
            signals, false, found = planted.sum(axis=0)
            row["Planted variants in a signal"] = (
                f"{found} of {N_PLANTED * len(planted)}"
            )
            row["False signals beside them"] = f"{false} of {signals}"
        yield row


def held_out(model, data, X, **options):
    """Return each mouse's prediction by a tuned fit to the cages of the other parts."""
    predicted = pd.Series(np.nan, data.index)
    for part in range(N_PARTS):
        test = (data["part"] == part).to_numpy()
        fit = model.from_formula("y ~ male", data[~test], genotypes=X[~test], **options)
        predicted[test] = fit.fit().predict(data[test], genotypes=X[test])
    return predicted


def trait_rows(trait):
    """Return a trait's row in the table of predictions, and in that of heritability."""
    data, X, _ = mice()
    known = data[trait].notna().to_numpy()
    data, X = data[known].rename(columns={trait: "y"}), X[known]
    cages, of_mouse = np.unique(data["cage"], return_inverse=True)
    data["part"] = np.random.default_rng(0).permutation(cages.size)[of_mouse] % N_PARTS
    peer = run_r(RRBLUP, X=X, **data[["y", "male", "part"]])
    predictions = {
        "PenalizedMixedLM": held_out(rs.PenalizedMixedLM, data, X),
        "Lasso": held_out(rs.PenalizedOLS, data, X, penalty="lasso"),
        "rrBLUP": peer["predicted"],
    }
    total = np.mean((data["y"] - data.groupby("male")["y"].transform("mean")) ** 2)
    errors = pd.DataFrame(
        {k: (data["y"] - v) ** 2 / total for k, v in predictions.items()}
    )
    rival = errors[["Lasso", "rrBLUP"]].mean().idxmin()
    gains = errors[rival] - errors["PenalizedMixedLM"]
    se = np.linalg.norm((gains - gains.mean()).groupby(data["cage"]).sum()) / len(data)
    prediction = {name: f"{1 - mean:.3f}" for name, mean in errors.mean().items()}
    prediction["Gain over the better (SE)"] = f"{gains.mean():+.3f} ({se:.3f})"

    K, fit = peer["K"].reshape(len(data), -1), rs.PenalizedMixedLM.from_formula
    given = fit("y ~ male", data, kinship=K, unpenalized="male").fit(0)
    own = fit("y ~ male", data, genotypes=X).fit(1e6)
    shares = {
        "rrBLUP": peer["heritability"][0],
        "Ours, with its kinship": given.heritability,
        "Ours, from the genotypes": own.heritability,
    }
    head = {"Trait": trait, "Mice": f"{len(data):,}"}
    return head | prediction, head | {k: f"{v:.4f}" for k, v in shares.items()}


def signals():
    print_table("Signals in traits that follow the pedigree", list(signal_rows()))


def traits():
    predictions, shares = zip(*map(trait_rows, TRAITS), strict=True)
    print_table("R-squared in held-out cages, beyond sex", predictions)
    print_table("Heritability", shares)


def speed():
    """Time the default fit, from the allele counts to the tuned result."""
    data, X, _ = mice()
    data = data.rename(columns={TIMED_TRAIT: "y"})

    def fit():
        model = rs.PenalizedMixedLM.from_formula("y ~ male", data, genotypes=X)
        return model.fit(n_jobs=CORES)

    fit()  # To compile.
    seconds, found = timed(fit, threads=CORES, budget=10)
    row = {"Trait": TIMED_TRAIT, "Mice": f"{found.nobs:,}"}
    row |= {"Variants": f"{X.shape[1]:,}", "Cores": CORES, "Seconds": seconds}
    print_table("Wall time of a tuned fit, with its kinship", [row])


PARTS = {"signals": signals, "traits": traits, "speed": speed}

if __name__ == "__main__":
    warnings.filterwarnings("ignore", "The samples look related")
    for name in sys.argv[1:] or PARTS:
        PARTS[name]()
