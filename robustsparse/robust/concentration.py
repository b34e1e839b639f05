"""Elemental fits and concentration steps (Rousseeuw and Van Driessen, 2006).

`columns` is (p + 1, n): a row for each column of the design, and then the response.
"""

import numpy as np

from robustsparse.arrays import Bools, Floats, Ints
from robustsparse.linalg.order import kth_smallest, mark_smallest, sum_smallest_squares
from robustsparse.linalg.vectors import add_multiple
from robustsparse.robust.subset_gram import BATCH, GramUpdates, move_rows
from robustsparse.runtime.jit import kernel, leaf

# Residuals are capped here, so that sums of their squares stay finite.
FAR = 1e140
# Rows are handled this many at a time, to stay in the fastest cache.
BLOCK = 2048
# A Cholesky pivot this small, against its diagonal entry, marks a dependent column.
SINGULAR = 1e-12
# A row is in the span of others if it leaves it by less than this share of its size.
IN_SPAN = 1e-9
# Plain steps close only 7% of the distance to a minimum each, at the default coverage.
MOMENTUM = 0.8


@kernel
def elemental_fits(columns: Floats, seeds: Ints, coefs: Floats) -> None:
    """Overwrite each row of `coefs` with the exact fit to p random, independent rows.

    Rows are admitted one at a time if they raise the rank, so rare dummies cost a
    scan and not endless redrawing. Each fit depends on its own seed alone.
    """
    width, nobs = columns.shape[0] - 1, columns.shape[1]
    free = np.empty((width, width))  # directions that leave the admitted rows fitted
    row, reach = np.empty(width), np.empty(width)
    for start in range(seeds.size):
        state = np.uint64(seeds[start])
        for j in range(width):
            coefs[start, j] = 0.0
            for k in range(width):
                free[j, k] = j == k
        left = width
        for attempt in range(3 * nobs):
            state = state * np.uint64(6364136223846793005) + np.uint64(1)
            drawn = np.int64((state >> np.uint64(32)) * np.uint64(nobs) >> 32)
            i = drawn if attempt < 2 * nobs else attempt - 2 * nobs
            miss, size = columns[width, i], 0.0
            for j in range(width):
                row[j] = columns[j, i]
                miss -= row[j] * coefs[start, j]
                size += abs(row[j])
            pivot = 0
            for k in range(left):
                total = 0.0
                for j in range(width):
                    total += free[k, j] * row[j]
                reach[k] = total
                if abs(total) > abs(reach[pivot]):
                    pivot = k
            if abs(reach[pivot]) <= IN_SPAN * size:
                continue
            left -= 1
            for j in range(width):
                row[j] = free[pivot, j] / reach[pivot]
                coefs[start, j] += miss * row[j]
                free[pivot, j] = free[left, j]
            reach[pivot] = reach[left]
            for k in range(left):
                for j in range(width):
                    free[k, j] -= reach[k] * row[j]
            if left == 0:
                break


@leaf
def absolute_residuals(columns: Floats, coef: Floats, out: Floats) -> None:
    """Overwrite `out` with the absolute residuals, none NaN or above `FAR`."""
    width, nobs = columns.shape[0] - 1, columns.shape[1]
    for start in range(0, nobs, BLOCK):
        stop = start + BLOCK if start + BLOCK < nobs else nobs
        low, high = np.uint64(start), np.uint64(stop)
        for i in range(low, high):
            out[i] = columns[width, i]
        for j in range(width):
            factor = coef[j]
            for i in range(low, high):
                out[i] -= factor * columns[j, i]
        for i in range(low, high):
            size = abs(out[i])
            out[i] = size if size < FAR else FAR


@leaf
def solve_normal(gram: Floats, factor: Floats, coef: Floats) -> None:
    """Move `coef` to a least-squares fit, given the lower half of [X y]'[X y].

    A dependent column keeps its coefficient. Overwrites `factor`, shaped like `gram`.
    """
    width = coef.size
    for j in range(width):  # The last row becomes X'r, to solve for the change.
        total = gram[width, j]
        for k in range(width):
            total -= (gram[j, k] if k < j else gram[k, j]) * coef[k]
        factor[width, j] = total
    for j in range(width):
        inverse = 0.0
        for i in range(j, width + 1):
            total = gram[i, j] if i < width else factor[width, j]
            for k in range(j):
                total -= factor[i, k] * factor[j, k]
            if i > j:
                factor[i, j] = total * inverse
            elif total > SINGULAR * abs(gram[j, j]):
                inverse = 1.0 / np.sqrt(total)
        factor[j, j] = inverse
    for j in range(width - 1, -1, -1):
        change = factor[width, j] * factor[j, j]
        coef[j] += change
        for k in range(j):
            factor[width, k] -= change * factor[j, k]


@kernel
def concentration_steps(
    columns: Floats,
    keep: int,
    summed: bool,
    steps: int,
    coefs: Floats,
    objectives: Floats,
    settled: Bools,
) -> None:
    """Refit each row of `coefs` to its `keep` nearest rows, up to `steps` times.

    The objective is the root mean square of those rows' residuals if `summed`, and
    otherwise the largest of them. Ties go to the earlier row. Overwrites `coefs`
    and `objectives` with the best fit met, and `settled` with whether more steps
    would change nothing.
    """
    width, nobs = columns.shape[0] - 1, columns.shape[1]
    sizes, scratch = np.empty(nobs), np.empty(nobs)
    coef, fitted, peak = np.empty(width), np.empty(width), np.empty(width + 1)
    gram, factor = np.empty((width + 1, width + 1)), np.empty((width + 1, width + 1))
    subset, inside = np.empty(nobs, np.bool_), np.empty(nobs, np.bool_)
    moved, every = np.empty(nobs + 1, np.int64), np.empty(width + 1, np.int64)
    batch = np.empty((width + 3, BATCH))
    updates = GramUpdates(inside, peak, every, moved, np.empty(width + 1), batch)
    for j in range(width + 1):
        every[j] = j
    for j in range(width + 3):
        for i in range(BATCH):
            batch[j, i] = 0.0
    edge = 1.0
    for start in range(coefs.shape[0]):
        for j in range(width):
            coef[j] = coefs[start, j]
        best, previous, leapt = np.inf, np.inf, False
        for step in range(steps + 1):
            absolute_residuals(columns, coef, sizes)
            edge = kth_smallest(sizes, keep - 1, edge, scratch)
            squares = sum_smallest_squares(sizes, keep, edge)
            objective = np.sqrt(squares / keep) if summed else edge
            if objective < best:
                best = objective
                for j in range(width):
                    coefs[start, j] = coef[j]
            stalled = squares >= previous * (1 - 1e-13)
            settled[start] = stalled and not leapt
            if settled[start] or step == steps:
                break
            if stalled:  # The momentum overshot: fall back on the plain step.
                for j in range(width):
                    coef[j] = fitted[j]
                leapt = False
                continue
            previous = squares

            mark_smallest(sizes, keep, edge, subset)
            changes = move_rows(columns, every, subset, 1.0, step == 0, updates, gram)
            if changes == 0 and step > 0 and not leapt:
                settled[start] = True
                break
            solve_normal(gram, factor, coef)
            leapt = step >= 2 and changes > 2
            for j in range(width):
                change, fitted[j] = coef[j] - fitted[j], coef[j]
                if leapt:
                    coef[j] += MOMENTUM * change
        objectives[start] = best


@kernel
def drop_near_copies(columns: Floats, keep: int, coefs: Floats, chosen: Ints) -> int:
    """Fill `chosen` with the first fits that copy no earlier one, and count them.

    A fit copies another if, on the rows that either covers, their residuals differ in
    root mean square by no more than the largest that the other covers.
    """
    nobs, count = columns.shape[1], 0
    resids, edges = np.empty((chosen.size, nobs)), np.empty(chosen.size)
    sizes, scratch, edge = np.empty(nobs), np.empty(nobs), 1.0
    for fit in range(len(coefs)):
        resid = resids[count]
        for i in range(nobs):
            resid[i] = columns[-1, i]
        for j in range(coefs.shape[1]):
            add_multiple(-coefs[fit, j], columns[j], resid, nobs)
        for i in range(nobs):
            sizes[i] = abs(resid[i]) if abs(resid[i]) < FAR else FAR
        edge = edges[count] = kth_smallest(sizes, keep - 1, edge, scratch)
        differs = True
        for other in range(count):
            theirs, limit, excess = resids[other], edges[other], 0.0
            for i in range(nobs):
                gap = resid[i] - theirs[i]
                either = (sizes[i] <= edge) | (abs(theirs[i]) <= limit)
                excess += gap * gap - limit * limit if either else 0.0
            differs &= excess > 0.0
        chosen[count] = fit
        count += differs
        if count == chosen.size:
            break
    return count
