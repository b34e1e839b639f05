"""Local search for a least-quantile fit, by exchanging the rows that hold it up.

`columns` is (p + 1, n): a row for each column of the design, and then the response.
"""

import numpy as np

from robustsparse.arrays import Floats, Ints
from robustsparse.linalg.order import kth_smallest, mark_smallest
from robustsparse.linalg.vectors import add_multiple
from robustsparse.robust.concentration import absolute_residuals
from robustsparse.robust.lqs.chebyshev import fill_residuals, fit_minimax, padded
from robustsparse.runtime.jit import inlined, kernel, leaf

# A fit counts as better when its objective is below this share of the old one.
BETTER = 1 - 1e-10


@leaf
def list_nearest(sizes: Floats, edge: float, rows: Ints) -> None:
    """Fill `rows` with those under `edge`, and then with the first that are on it."""
    count = 0
    for i in range(sizes.size):
        rows[count] = i
        count += sizes[i] < edge
    for i in range(sizes.size):
        if sizes[i] == edge and count < rows.size:
            rows[count] = i
            count += 1


@leaf
def refit(
    columns: Floats,
    rows: Ints,
    without: int,
    limit: float,
    tableau: Floats,
    reference: Ints,
    scratch: Floats,
    coef: Floats,
) -> None:
    """Overwrite `coef` with the minimax fit to `rows`.

    The row in tableau column `without` is left out; column i + 1 is `rows[i]`. The
    fit is abandoned once its level reaches `limit`.
    """
    p, members = coef.size, rows.size + 1
    signs = scratch[3, : p + 1]
    for j in range(p + 1):
        for i in range(rows.size):
            tableau[j, i + 1] = columns[j, np.uint64(rows[i])]
        tableau[j, 0] = tableau[j, without] = 0.0
        # These rows are never fitted. Their residuals are the coefficients.
        for k in range(p):
            tableau[j, members + k] = -1.0 if j == k else 0.0
        reference[j], signs[j] = 0, j == p
    size = members + p
    level = fit_minimax(tableau, size, members, reference, signs, limit, scratch)
    resid = scratch[2]
    fill_residuals(tableau, size, signs, level, resid)
    for k in range(p):
        coef[k] = resid[members + k]


@inlined
def search_exchanges(
    columns: Floats, keep: int, moves: int, patience: int, coef: Floats
) -> float:
    """Lower the `keep`-th smallest absolute residual from `coef`, and return it.

    A move refits the nearest rows by minimax. When that gains nothing, up to
    `patience` rows of the reference are left out in turn, so that others can take
    their place. It makes at most `moves` moves. Residuals should be of order one.
    Overwrites `coef`.
    """
    p, nobs = coef.size, columns.shape[1]
    width = padded(keep + p + 1)
    tableau, scratch = np.zeros((p + 1, width)), np.zeros((4, width))
    sizes, spare, trial = np.empty(nobs), np.empty(nobs), np.empty(p)
    rows, others = np.empty(keep, np.int64), np.empty(keep, np.int64)
    support, reference = np.empty(p + 1, np.int64), np.empty(p + 1, np.int64)
    for j in range(p):
        trial[j] = coef[j]

    best, failures = np.inf, 0
    none = 0  # The column of zeros.
    for move in range(moves + 1):
        absolute_residuals(columns, trial, sizes)
        edge = kth_smallest(sizes, keep - 1, 1.0, spare)
        improved = edge < best * BETTER
        if improved:
            best, failures = edge, 0
            for j in range(p):
                coef[j] = trial[j]
        if move == moves or not (improved or failures < patience):
            break
        if improved:
            list_nearest(sizes, edge, rows)
            refit(columns, rows, none, np.inf, tableau, support, scratch, trial)
        else:
            without = support[failures]
            refit(columns, rows, without, np.inf, tableau, reference, scratch, trial)
            absolute_residuals(columns, trial, sizes)
            if without != none:
                sizes[rows[without - 1]] = np.inf
            list_nearest(sizes, kth_smallest(sizes, keep - 1, 1.0, spare), others)
            refit(columns, others, none, best, tableau, reference, scratch, trial)
            failures += 1
    return best


@kernel
def exchange_search(
    columns: Floats, keep: int, reach: int, moves: int, patience: int, coef: Floats
) -> tuple[float, float]:
    """Search on a window: the rows within `reach` ranks of the `keep`-th nearest.

    Overwrites `coef`. Returns the objective that the window promises for it, and the
    one that it has on all rows.
    """
    p, nobs = coef.size, columns.shape[1]
    first = keep - reach if keep > reach else 0
    last = keep + reach if keep + reach < nobs else nobs
    sizes, spare, change = np.empty(nobs), np.empty(nobs), np.empty(p)
    absolute_residuals(columns, coef, sizes)
    unit = kth_smallest(sizes, keep - 1, 1.0, spare)
    if unit == 0.0:
        return 0.0, 0.0
    within, before = np.empty(nobs, np.bool_), np.empty(nobs, np.bool_)
    mark_smallest(sizes, last, kth_smallest(sizes, last - 1, unit, spare), within)
    edge = kth_smallest(sizes, first - 1, unit, spare) if first > 0 else -1.0
    mark_smallest(sizes, first, edge, before)
    window, size = np.empty((p + 1, last - first)), 0
    for i in range(nobs):
        if within[i] and not before[i]:
            for j in range(p + 1):
                window[j, size] = columns[j, i]
            size += 1
    for j in range(p):
        add_multiple(-coef[j], window[j], window[p], size)
        change[j] = 0.0
    for i in range(size):
        window[p, i] /= unit

    level = search_exchanges(window, keep - first, moves, patience, change)
    add_multiple(unit, change, coef, p)
    absolute_residuals(columns, coef, sizes)
    return level * unit, kth_smallest(sizes, keep - 1, unit, spare)
