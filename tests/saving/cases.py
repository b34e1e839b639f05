"""The fits that are kept as saved files, and the values that they must keep giving.

`python -m tests.saving.cases FOLDER` saves them with the robustsparse that it imports.
A format's folder is written once, by the release that first wrote that format. The fits
of a later model are added by naming them after the folder, and no file is replaced.
"""

import json
import re
import sys
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import scipy.sparse

import robustsparse as rs

TERMS = "x + np.log(z) + g + C(k, Sum) + bs(s, df=4)"
ALPHAS = [0.4, 0.2, 0.1, 0.05, 0.02]
# What to ask of a loaded fit; `new` is a frame or an array of new rows.
ESTIMATES = """
params nobs converged alpha gamma objective kkt selected selected_terms df_resid llf
aic rsquared rsquared_cv prsquared sparsity scale threshold raw_scale deviance
null_deviance pearson_chi2 concordance n_events hazard_ratios outliers status
lower_bound gap history n_starts convex twins cv predict(new) path.params path.alphas
path.kkt path.objective path.convex path.predict(new) predict_survival(new,[0.1,1])
baseline_cumulative_hazard raw.params raw.objective raw.scale raw.predict(new)
model.formula model.exog_names model.endog_names heritability residual_heritability
variants.coef variants.polygenic predict(new,which='fixed') random_effects
"""
OF_ROWS = """
fittedvalues resid weights resid_pearson resid_deviance cv_fittedvalues refit().params
path.at(0.15).params raw.subset reweighted.params reweighted.fittedvalues
model.endog
"""
# These may change with the method, unless the file holds them.
INFERENCE = """
debiased bse tvalues pvalues conf_int() conf_int(0.2) mfdr path.mfdr cov_params()
mm.params mm.bse mm.pvalues mm.scale str(summary()) signals.pvalue wald_test_terms()
mm.wald_test_terms() get_prediction(new).summary_frame()
"""


def make_frame(n=60, seed=0):
    rng = np.random.default_rng(seed)
    x, noise = rng.normal(size=(2, n))
    z, s = rng.lognormal(size=n), rng.uniform(size=n)
    g = rng.choice(["a", "b", "한"], n)
    signal = x - np.log(z) + (g == "b") + s
    columns = {
        "x": x,
        "z": z,
        "s": s,
        "g": g,
        "k": rng.integers(3, size=n),
        "w": rng.uniform(0.5, 2, n),
        "y": signal + 0.3 * noise + 9 * (np.arange(n) < 2),
        "case": np.where(signal + 2 * noise > 1, "yes", "no"),
        "count": rng.poisson(np.exp(signal / 2)),
        "time": np.ceil(20 * rng.exponential(np.exp(-signal / 2))) / 20,
        "event": rng.random(n) < 0.8,
        "site": rng.choice(["north", "south"], n),
    }
    return pd.DataFrame(columns, index=[f"patient{k}" for k in range(n)])


def make_wide(n=40, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.binomial(2, 0.3, (n, 90)).astype(float)
    X[:, 89] = X[:, 0]
    return 2 * X[:, 0] - 2 * X[:, 1] + 0.5 * rng.normal(size=n), X


def make_families(seed=0):
    """Return a frame of 16 families of four siblings, and their allele counts."""
    rng, family = np.random.default_rng(seed), np.repeat(np.arange(16), 4)
    parents = rng.random((16, 2, 2, 40)) < 0.4
    passed = np.take_along_axis(
        parents[family], rng.integers(2, size=(64, 2, 1, 40)), 2
    )
    data = make_frame(64, seed).assign(family=[f"family{k}" for k in family])
    names = [f"rs{j}" for j in range(40)]
    counts = pd.DataFrame(passed.sum(axis=(1, 2)), data.index, names)
    genetic = 2 * counts["rs7"] + counts @ rng.normal(0, 0.2, 40)
    noise = rng.normal(size=16)[family] + 0.5 * rng.normal(size=64)
    return data.assign(y=data["x"] + genetic + noise), counts


def new_rows(name):
    if name.startswith("mixed"):
        data, counts = make_families(seed=1)
        families = ["family0", "family3", "family3", "strangers"]
        return data[:4].join(counts).assign(family=families)
    if name.startswith("array"):
        return make_wide(4, seed=1)[1]
    return make_frame().iloc[[3, 5, 8, 13]].assign(x=[0.5, -1, np.nan, 2])


def make_fits():
    data, (y, X) = make_frame(), make_wide()
    data.loc["patient7", "x"] = np.nan
    tuned = {"alphas": ALPHAS, "cv": 3}

    def model(kind, response="y", **options):
        return kind.from_formula(f"{response} ~ {TERMS}", data, **options)

    ols = model(rs.PenalizedOLS, weights="w", gamma=[3, 8], unpenalized="x").fit(
        **tuned
    )
    trimmed = model(rs.PenalizedLTS).fit(**tuned)
    lts = model(rs.LeastTrimmedSquares).fit()
    cox = {"status": "event", "strata": "site", "ties": "efron"}
    # A function from this file would carry the file's path into its pickle.
    functions = {"halve": eval("lambda x: np.asarray(x) / 2", {"np": np})}
    own = rs.PenalizedOLS.from_formula("y ~ x + halve(z)", data, eval_env=functions)
    kin, counts = make_families()
    mixed = rs.PenalizedMixedLM.from_formula
    return {
        "ols": ols,
        "function": own.fit(0.1),
        "ols_refit": ols.refit(),
        "ols_groups": model(rs.PenalizedOLS, groups="terms", l1_ratio=0.8).fit(0.2),
        "binomial": model(rs.PenalizedGLM, "case", penalty="scad").fit(**tuned),
        "poisson": model(rs.PenalizedGLM, "count", family="poisson", exposure="w").fit(
            select="bic", alphas=ALPHAS
        ),
        "cox": model(rs.PenalizedPHReg, "time", **cox).fit(**tuned),
        "huber": model(rs.PenalizedRLM).fit(**tuned),
        "quantile": model(rs.PenalizedQuantReg, q=0.6).fit(**tuned),
        "quantile_lasso": model(rs.PenalizedQuantReg, penalty="lasso").fit(0.05),
        "trimmed": trimmed,
        "trimmed_raw": trimmed.raw,
        "lts": lts,
        "lts_mm": lts.mm,
        "lqs": model(rs.LeastQuantile).fit("subgradient"),
        "counted": model(
            rs.PenalizedOLS, freq_weights="count", clusters=np.arange(60) // 2
        ).fit(**tuned),
        "negative_binomial": model(
            rs.PenalizedGLM, "count", family="negativebinomial"
        ).fit(0.1),
        "bounded": model(
            rs.PenalizedOLS, bounds=(0, None), penalty_weights="adaptive"
        ).fit(**tuned),
        "classes": model(rs.PenalizedMNLogit, "site", penalty="mcp").fit(0.05),
        "subset": model(rs.BestSubset).fit(size=3),
        "array": rs.PenalizedOLS(y, np.c_[y, X][:, 1:]).fit(**tuned),
        "array_sparse": rs.PenalizedOLS(y, scipy.sparse.csr_array(X)).fit(0.3),
        "mixed_genotypes": mixed("y ~ x + g", kin, genotypes=counts).fit(**tuned),
        "mixed_clusters": mixed(
            "y ~ x + g + s + rs7", kin.join(counts), clusters="family"
        ).fit(**tuned),
    }


def ask(fit, question, new):
    """Return the answer to one question, as JSON's values."""
    code = "str(fit.summary())" if question == "str(summary())" else f"fit.{question}"
    if isinstance(new, pd.DataFrame) and getattr(fit, "variants", None) is not None:
        code = re.sub(r"\(new[^)]*", r"\g<0>, genotypes=new.filter(like='rs')", code)
    return _plain(eval(code, {"fit": fit, "new": new}))


def _plain(value):
    if isinstance(value, pd.Series | pd.DataFrame):
        return {"index": _plain(value.index), "values": _plain(value.to_numpy())}
    if isinstance(value, pd.MultiIndex):
        return list(map(list, value))
    if isinstance(value, np.ndarray | np.generic | pd.Index):
        return value.tolist()
    return value


def _answers(fit, questions, new):
    answers = {}
    for question in questions.split():
        try:
            answers[question] = ask(fit, question, new)
        except (AttributeError, ValueError):  # Not for this model, or for no rows.
            continue
    return answers


def write(folder, names):
    """Save each fit fresh, after its summary and without data; note its answers."""
    folder.mkdir(exist_ok=bool(names))
    expected = {}
    for name in names or make_fits():
        fit, new = make_fits()[name], new_rows(name)
        for state, questions in [
            ("fresh", ESTIMATES + OF_ROWS),
            ("summarised", ESTIMATES + "bse pvalues str(summary())"),
            ("bare", ESTIMATES + INFERENCE),
        ]:
            if state == "summarised":
                if name not in ("ols", "cox", "trimmed", "lts"):
                    continue
                fit.summary()
            path = folder / f"{name}.{state}.rs"
            path.touch(exist_ok=False)
            fit.save(path, remove_data=state == "bare")
            expected[path.name] = _answers(rs.load(path), questions, new)
    lines = (f"{json.dumps(k)}: {json.dumps(v)}" for k, v in expected.items())
    with (folder / ".".join(["expected", *names, "json"])).open("x") as listing:
        listing.write("{\n" + ",\n".join(lines) + "\n}\n")


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    write(Path(sys.argv[1]), sys.argv[2:])
