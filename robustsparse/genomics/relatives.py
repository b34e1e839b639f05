"""A cheap look for relatives, in a sample of the rows and of the variants.

Linked variants make unrelated people alike by chance, but only along one stretch of
the genome. Relatives are alike along two distant stretches at once, so they show as
more such pairs than the two stretches would give if they were independent.
"""

import numpy as np
from scipy.linalg import orth
from scipy.special import pdtrc

from robustsparse.arrays import Bools, Floats, Ints
from robustsparse.matrices import Matrix

# The least correlations of relatives of the second and of the first degree.
DEGREES = (2**-2.5, 2**-1.5)
# The variants read from each end of the genome, and their least frequency.
MOST_VARIANTS, FEWEST_VARIANTS, LEAST_FREQUENCY = 600, 30, 0.05
# The rows read: this many, or this multiple of the root of their number. Then a given
# share of rows with a relative gives the same number of pairs at any size.
FEWEST_ROWS, ROWS_PER_ROOT = 700, 12
# Two variants are linked if their squared correlation is so many times the median, or
# exceeds this value by more than chance could, which is the last over the rows' number.
STANDS_OUT, LINKED, CHANCE_SQUARE = 40.0, 0.3, 15.0
# Pairs must exceed chance by this factor, and at this level.
EXCESS, LEVEL = 5.0, 1e-6
# With fewer relatives than this for each row, no test is much affected.
NEGLIGIBLE = 0.05


def count_relatives(
    genotypes: Matrix, covariates: Matrix, rows: Ints, clusters: Ints | None
) -> float:
    """Estimate how many close relatives each of the `rows` has among the others.

    It is zero unless they are clear, and enough to matter. What the covariates explain
    does not count, nor do pairs within a cluster.
    """
    frequency = np.minimum(genotypes.center, 2 - genotypes.center) / 2
    (common,) = ((frequency >= LEAST_FREQUENCY) & ~genotypes.constant).nonzero()
    third, nobs = common.size // 3, rows.size
    size = min(nobs, max(FEWEST_ROWS, int(ROWS_PER_ROOT * nobs**0.5)))
    if third < FEWEST_VARIANTS or 4 * (covariates.shape[1] + 1) > size:
        return 0.0
    rows = np.sort(np.random.default_rng(0).choice(rows, size, replace=False))
    steps = np.linspace(0, third - 1, min(third, MOST_VARIANTS)).astype(np.int64)
    fixed = _read(covariates, rows, np.arange(covariates.shape[1]))
    basis = orth(np.vstack([fixed, np.ones(size)]).T)
    block = _read(genotypes, rows, common[np.append(steps, steps + 2 * third)])
    block -= (block @ basis) @ basis.T
    labels = rows if clusters is None else clusters[rows]
    pairs = labels[:, None] < labels
    first, last = np.split(block.astype(np.float32), 2)
    # The ends are not distant if the variants are out of order, or in one region.
    squares = np.square(_units(first) @ _units(last).T)
    linked = min(STANDS_OUT * np.median(squares), LINKED + CHANCE_SQUARE / size)
    last = last[squares.max(axis=0) < linked]
    if len(last) < max(FEWEST_VARIANTS, len(first) // 2):
        return 0.0
    first, last = (_correlations(end, pairs) for end in (first, last))
    for least in DEGREES:
        alike = first > least, last > least
        found, counts = np.count_nonzero(alike[0] & alike[1]), np.sum(alike, axis=1)
        chance = counts.prod() / max(first.size, 1)
        each = 2 * (found - chance) / size * (nobs - 1) / (size - 1)
        is_clear = found > EXCESS * chance and pdtrc(found - 1, chance) < LEVEL
        if is_clear and each >= NEGLIGIBLE:
            return float(each)
    return 0.0


def describe_relatives(each: float, has_clusters: bool) -> str:
    """Return the warning about samples that have so many relatives each."""
    where = " in other clusters" * has_clusters
    option = ' with kinship="genotypes"' * has_clusters
    return (
        f"The samples look related: the number of close relatives{where}, or of others "
        f"as alike through their ancestry, is about {float(f'{each:.2g}'):g} for each "
        "sample. That gives false signals, and flatters cross-validation. For a "
        f"continuous trait, use PenalizedMixedLM{option}. Otherwise leave out the "
        "relatives, add principal components for ancestry, and give the rows of one "
        "sample one label in clusters."
    )


def _read(matrix: Matrix, rows: Ints, index: Ints) -> Floats:
    """Return some standardised columns on some rows."""
    if rows.size == matrix.shape[0] or not index.size:
        return matrix.columns(index)[:, rows]
    part = matrix.take_rows(rows)
    part.adopt(matrix.scaling)
    return part.columns(index)


def _correlations(block: np.ndarray, pairs: Bools) -> np.ndarray:
    """Return the correlation, over a block's variants, of each marked pair of rows."""
    units = _units(block.T)
    return (units @ units.T)[pairs]


def _units(vectors: np.ndarray) -> np.ndarray:
    lengths = np.linalg.norm(vectors, axis=1, keepdims=True)
    return vectors / np.where(lengths, lengths, 1)
