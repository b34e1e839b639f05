"""Linked genotypes, and traits to which thousands of them add a little."""

import numpy as np
from scipy.special import ndtri

BLOCK, LINKAGE = 25, 0.9


def blocks(n, p, rng):
    """Yield int8 counts of alleles, a block of linked variants at a time, in rows.

    Each haplotype cuts latent normals whose autocorrelation is `LINKAGE`.
    """
    for _ in range(p // BLOCK):
        latent = rng.standard_normal((BLOCK, 2, n), np.float32)
        for j in range(1, BLOCK):
            latent[j] = LINKAGE * latent[j - 1] + (1 - LINKAGE**2) ** 0.5 * latent[j]
        cuts = ndtri(rng.uniform(0.05, 0.5, (BLOCK, 1, 1))).astype(np.float32)
        yield (latent < cuts).sum(axis=1, dtype=np.int8)


def genotypes(n, p, rng):
    """Return the counts, with a row for each person."""
    counts = np.empty((p, n), np.int8)
    for number, block in enumerate(blocks(n, p, rng)):
        counts[number * BLOCK : (number + 1) * BLOCK] = block
    return counts.T


def trait(causal, rng, heritability=0.5):
    """Return a trait with a normal effect of each standardised column of `causal`."""
    genetic = np.zeros(len(causal))
    for column in causal.T:
        genetic += rng.standard_normal() * (column - column.mean()) / column.std()
    genetic *= heritability**0.5 / genetic.std()
    return genetic + (1 - heritability) ** 0.5 * rng.standard_normal(len(causal))
