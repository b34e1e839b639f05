"""The look for relatives in a fit that takes its rows to be independent."""

import numpy as np
import pandas as pd
import pytest
from scipy.signal import lfilter

import robustsparse as rs
from tests.mixed.support import breed


def fit_to(counts, formula="y ~ 1", model=rs.PenalizedOLS, columns=(), **options):
    y = np.random.default_rng(9).normal(size=len(counts))
    data = pd.DataFrame({"y": y, **dict(columns)})
    return model.from_formula(formula, data, genotypes=counts, **options).fit(1.0)


def test_siblings_are_counted_and_the_mixed_model_is_named(tmp_path):
    with pytest.warns(rs.DataWarning, match="about 3 for each.*PenalizedMixedLM"):
        fit = fit_to(breed(60, 4, 1800)[0])

    fit.save(tmp_path / "fit")
    assert "PenalizedMixedLM" in str(rs.load(tmp_path / "fit").summary().notes)


def test_a_few_large_families_are_found():
    with pytest.warns(rs.DataWarning, match="look related"):
        fit_to(breed(6, 60, 900)[0])


def test_a_sample_of_the_rows_finds_a_minority_of_pairs():
    counts = breed(1_000, 2, 900)[0].astype(np.int8)
    rng = np.random.default_rng(1)
    strangers = rng.binomial(2, counts.mean(0) / 2, (6_000, 900)).astype(np.int8)

    # The truth is 0.25. About 18 of the pairs are read, so the estimate's SD is 0.06.
    with pytest.warns(rs.DataWarning, match=r"about 0\.[123]"):
        fit_to(np.vstack([counts, strangers]))


@pytest.mark.parametrize("linkage", [0.0, 0.9, 0.99, 0.999])
@pytest.mark.parametrize("p", [100, 1_000])
@pytest.mark.parametrize("in_order", [True, False])
def test_linked_variants_alone_give_no_warning(linkage, p, in_order):
    rng = np.random.default_rng(0)
    noise = rng.normal(size=(2, 500, p))
    noise[..., 1:] *= np.sqrt(1 - linkage**2)
    haplotypes = lfilter([1], [1, -linkage], noise) > rng.uniform(-1.5, 1.5, p)
    haplotypes = haplotypes if in_order else rng.permutation(haplotypes, axis=2)

    assert "related" not in str(fit_to(haplotypes.sum(0)).summary().notes)


def test_clusters_and_a_kinship_account_for_relatives():
    counts, family = breed(60, 4, 900)
    mixed = {"model": rs.PenalizedMixedLM, "clusters": np.arange(240) % 20}

    fit_to(counts, clusters=family)
    fit_to(counts, **mixed, kinship="genotypes")
    with pytest.warns(rs.DataWarning, match='other clusters.*kinship="genotypes"'):
        fit_to(counts, **mixed)


def test_covariates_account_for_ancestry():
    rng, minority = np.random.default_rng(0), np.arange(400) < 40
    counts = rng.binomial(2, rng.uniform(0.1, 0.9, (2, 900))[1 * minority])

    fit_to(counts, "y ~ origin", columns={"origin": minority})
    with pytest.warns(rs.DataWarning, match="ancestry"):
        fit_to(counts)
