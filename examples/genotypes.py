"""From PLINK files to a table of loci, a Manhattan plot and scores for a new cohort.

The cohorts are simulated in a temporary folder. Four variants have effects.
"""

from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
from bed_reader import to_bed
from matplotlib import pyplot
from scipy.signal import lfilter

import robustsparse as rs

CHROMOSOMES, VARIANTS = 4, 600
EFFECTS = {"rs1_150": 0.6, "rs2_400": -0.5, "rs3_90": 0.5, "rs4_333": -0.5}
rng = np.random.default_rng(0)
thresholds = rng.uniform(0.0, 0.6, (CHROMOSOMES, VARIANTS))


def write_cohort(prefix, n, swap_alleles=False):
    """Write a file set for each chromosome; return the paths and the traits."""
    ids = [f"{prefix.name}{i}" for i in range(n)]
    age = rng.uniform(30, 70, n)
    ldl = 2 + 0.02 * age + rng.standard_normal(n)
    paths = []
    for chromosome, threshold in enumerate(thresholds, start=1):
        # Neighbouring variants on a haplotype are correlated.
        noise = rng.standard_normal((2, n, VARIANTS))
        haplotypes = lfilter([0.2], [1, -0.98], noise) > threshold
        calls = haplotypes.sum(axis=0).astype(float)
        names = [f"rs{chromosome}_{j}" for j in range(VARIANTS)]
        ldl += calls @ [EFFECTS.get(name, 0.0) for name in names]
        calls[rng.random(calls.shape) < 0.01] = np.nan
        first, second = "GA" if swap_alleles else "AG"
        properties = {
            "iid": ids,
            "sid": names,
            "chromosome": [str(chromosome)] * VARIANTS,
            "bp_position": 5_000 * np.arange(1, VARIANTS + 1),
            "allele_1": [first] * VARIANTS,
            "allele_2": [second] * VARIANTS,
        }
        paths.append(f"{prefix}_chr{chromosome}.bed")
        to_bed(paths[-1], 2 - calls if swap_alleles else calls, properties=properties)
    clinic = pd.DataFrame({"ldl": ldl, "age": age}, index=ids)
    return paths, clinic.sample(frac=0.97, random_state=0)  # In another order.


with TemporaryDirectory(ignore_cleanup_errors=True) as name:
    folder = Path(name)
    paths, clinic = write_cohort(folder / "study", 1_001)
    new_paths, new_clinic = write_cohort(folder / "biobank", 400, swap_alleles=True)

    genotypes = rs.read_plink(paths)
    fit = rs.PenalizedOLS.from_formula("ldl ~ age", clinic, genotypes=genotypes).fit()
    print(fit.summary())
    print(f"\nThe true effects are at {', '.join(EFFECTS)}. The signals are:")
    print(fit.signals.to_string())

    predicted = fit.predict(new_clinic, genotypes=rs.read_plink(new_paths))
    print(f"\nR-squared in the new cohort: {predicted.corr(new_clinic.ldl) ** 2:.2f}")

    fit.write_scores(folder / "ldl.tsv")
    print("\nThe file for plink2 --score starts:")
    print(*(folder / "ldl.tsv").read_text().splitlines()[:4], sep="\n")

    fit.plot_manhattan()

pyplot.show()
