"""PLINK files written from the format's definition, and a small cohort."""

from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd

import robustsparse as rs


def make_bim(p):
    return pd.DataFrame(
        {
            "chromosome": (1 + 3 * np.arange(p) // p).astype(str),
            "id": [f"rs{j}" for j in range(p)],
            "cm": 0,
            "position": 1_000 + 50 * np.arange(p),
            "allele_1": np.resize(["A", "C", "T"], p),
            "allele_2": "G",
        }
    )


def write_plink(prefix, counts, ids=None, bim=None, families=None):
    """Write counts of allele 1, with NaN for a missing call, and return the prefix."""
    n, p = counts.shape
    codes = np.zeros((p, n + -n % 4), np.uint8)
    codes[:, :n] = np.select([counts == 2, counts == 1, counts == 0], [0, 2, 3], 1).T
    packed = codes.reshape(p, -1, 4) @ np.array([1, 4, 16, 64], np.uint8)
    Path(f"{prefix}.bed").write_bytes(b"\x6c\x1b\x01" + packed.tobytes())
    ids = [f"s{i}" for i in range(n)] if ids is None else ids
    pairs = zip(ids if families is None else families, ids, strict=True)
    Path(f"{prefix}.fam").write_text("".join(f"{f} {i} 0 0 0 -9\n" for f, i in pairs))
    bim = make_bim(p) if bim is None else bim
    bim.to_csv(f"{prefix}.bim", sep="\t", header=False, index=False)
    return prefix


def draw_counts(n, p, missing=0.03, seed=0):
    rng = np.random.default_rng(seed)
    counts = rng.binomial(2, rng.uniform(0.1, 0.9, p), (n, p)).astype(float)
    counts[rng.random((n, p)) < missing] = np.nan
    return counts


def filled(counts, like=None):
    means = np.nanmean(counts if like is None else like, axis=0)
    return np.where(np.isnan(counts), means, counts)


def make_cohort(folder, n=203, p=450):
    counts, rng = draw_counts(n, p), np.random.default_rng(1)
    age, site = rng.normal(50, 10, n), rng.choice(list("abc"), n)
    linear = filled(counts)[:, [5, 200, 400]] @ [1.2, -1.2, 1.2] + 0.03 * age
    linear -= linear.mean()
    data = pd.DataFrame(
        {
            "y": linear + 0.7 * rng.standard_normal(n),
            "case": rng.random(n) < 1 / (1 + np.exp(-1.5 * linear)),
            "visits": rng.poisson(np.exp(0.5 + 0.5 * linear)),
            "time": rng.exponential(np.exp(-linear)),
            "died": rng.random(n) < 0.8,
            "age": age,
            "site": site,
        },
        index=[f"s{i}" for i in range(n)],
    )
    genotypes = rs.read_plink(write_plink(folder / "cohort", counts))
    frame = pd.DataFrame(counts, data.index, make_bim(p)["id"].tolist())
    return SimpleNamespace(data=data, counts=counts, frame=frame, genotypes=genotypes)
