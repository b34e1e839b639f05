"""The cross-products of a set of rows, kept up to date as rows come and go."""

from typing import NamedTuple

import numpy as np

from robustsparse.arrays import Bools, Floats, Ints
from robustsparse.linalg.vectors import dot_rows
from robustsparse.runtime.jit import bundle, leaf

# Rows are handled this many at a time, to stay in the fastest cache.
BATCH = 128
# A diagonal entry that falls to this share of its peak has lost too many digits.
FALLEN = 0.01


@bundle
class GramUpdates(NamedTuple):
    """The rows `inside` a Gram matrix, and the `peak` of each diagonal entry.

    `lines` counts the matrix's lines from zero. The rest is scratch: `moved` is one
    longer than `inside`, `sums` has a value per line, and `batch` has two more lines of
    `BATCH` finite values.
    """

    inside: Bools
    peak: Floats
    lines: Ints
    moved: Ints
    sums: Floats
    batch: Floats


@leaf
def add_products(updates: GramUpdates, size: int, count: int, gram: Floats) -> None:
    """Add to the lower half of `gram` the products of the batch's first `size` lines.

    Its last line weighs their first `count` entries, and the one before is scratch.
    """
    batch, sums = updates.batch, updates.sums
    weights, weighted = batch[-1], batch[-2]
    for j in range(size):
        for i in range(count):
            weighted[i] = weights[i] * batch[j, i]
        dot_rows(batch, updates.lines[: j + 1], weighted, count, sums)
        for k in range(j + 1):
            gram[j, k] += sums[k]


@leaf
def move_rows(
    columns: Floats,
    which: Ints,
    subset: Bools,
    weight: float,
    afresh: bool,
    updates: GramUpdates,
    gram: Floats,
) -> int:
    """Make `gram`'s lower half `weight` times the products of `columns[which]`.

    They are summed over the rows `subset`, by an update unless `afresh`, or unless that
    would be slower or less exact. Returns how many rows have joined or left.
    """
    inside, peak, _, moved, _, batch = updates
    size, changes, kept = which.size, 0, 0
    for i in range(subset.size):
        changes += subset[i] != inside[i]
        kept += subset[i]
    afresh |= changes > kept
    while afresh or changes > 0:
        for j in range(size):
            if afresh:
                peak[j] = 0.0
                for k in range(j + 1):
                    gram[j, k] = 0.0
            elif gram[j, j] > peak[j]:
                peak[j] = gram[j, j]
        last = np.uint64(0)
        for i in range(subset.size):
            moved[last] = i
            last += np.uint64(subset[i] != (inside[i] & (not afresh)))
            inside[i] = subset[i]
        listed = moved[: np.int64(last)]
        for first in range(0, listed.size, BATCH):
            rows = listed[first : first + BATCH]
            # Rows of no weight fill the last vector, so that no loop has a tail.
            count = (rows.size + 7) & -8
            for i in range(rows.size):
                batch[-1, i] = weight if subset[np.uint64(rows[i])] else -weight
            for i in range(rows.size, count):
                batch[-1, i] = 0.0
            for j in range(size):
                source = columns[which[j]]
                for i in range(rows.size):
                    batch[j, i] = source[np.uint64(rows[i])]
            add_products(updates, size, count, gram)
        fallen = False
        for j in range(size):
            fallen |= gram[j, j] < FALLEN * peak[j]
        if not fallen:
            break
        afresh = True
    return changes
