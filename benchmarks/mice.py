"""The related mice of R's BGLR package (Valdar et al., 2006)."""

from functools import cache

import pandas as pd

from benchmarks.harness import run_r

TRAITS = {
    "Body mass index": "Obesity.BMI",
    "Body length": "Obesity.BodyLength",
    "Body weight": "Obesity.EndNormalBW",
    "HDL cholesterol": "Biochem.HDL",
}
READ = """
data(mice, package = "BGLR")
give(X = mice.X, A = mice.A, cage = as.integer(factor(mice.pheno$cage)),
     male = mice.pheno$GENDER == "M", traits = mice.pheno[c("{}")])
"""


@cache
def mice():
    """Return a frame of the traits, the allele counts and the pedigree's kinship."""
    found = run_r(READ.format('", "'.join(TRAITS.values())))
    n = found["cage"].size
    data = pd.DataFrame(found["traits"].reshape(-1, n).T, columns=list(TRAITS))
    data = data.assign(cage=found["cage"], male=found["male"])
    return data, found["X"].reshape(-1, n).T, found["A"].reshape(n, n)
