"""Columns that are the same once standardised, up to their sign."""

import numpy as np

from robustsparse.arrays import Floats, Ints
from robustsparse.matrices import Matrix

# Standardised entries that differ by less than this are equal.
TOLERANCE = 1e-9


def find_twins(
    matrix: Matrix, signatures: Floats, index: Ints
) -> list[tuple[int, Ints]]:
    """Return each column of `index` that has twins, with their positions.

    `signatures` is Z times a random vector with entries under one in size. Only
    columns whose signatures agree are read and compared.
    """
    sizes = np.abs(signatures)
    margin = TOLERANCE * np.sqrt(matrix.shape[0])
    ordered, own = np.sort(sizes), sizes[index]
    n_close = ordered.searchsorted(own + margin) - ordered.searchsorted(own - margin)
    suspects = index[(n_close > 1) & ~matrix.constant[index]]
    if suspects.size == 0:
        return []
    close = [np.flatnonzero(np.abs(sizes - sizes[j]) <= margin) for j in suspects]
    needed = np.unique(np.concatenate(close))
    columns, twins = matrix.columns(needed), []
    for j, others in zip(suspects, close, strict=True):
        others = others[others != j]
        column = columns[needed.searchsorted(j)]
        block = columns[needed.searchsorted(others)]
        gaps = np.abs(block - np.sign(block @ column)[:, None] * column).max(axis=1)
        if (gaps <= TOLERANCE).any():
            twins.append((int(j), others[gaps <= TOLERANCE]))
    return twins
