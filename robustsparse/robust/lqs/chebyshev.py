"""Minimax (Chebyshev) regression by a dual simplex on a tableau.

A tableau has one column for each row of the data. Its first p lines are the row's
coordinates, and line p is its residual from the fit that interpolates the basis:

    residual of row i = tableau[p, i] + sum_j tableau[j, i] * residual of basis row j

A fresh tableau is just the transposed [X y], after a first column of zeros.

The reference is the p basis rows and one extra row, whose residuals are all equal
in size. That size, the level, is a lower bound on the minimax residual of any set
that holds these rows. `reference` has their columns, with the extra row's last, and
`signs` the signs of their residuals. A slot of the basis that no row has filled has
sign zero, and the column of zeros stands in for the extra row until there is one.
So sets of rows of any rank need no special handling.
"""

import numpy as np

from robustsparse.arrays import Floats, Ints
from robustsparse.runtime.jit import leaf

# Loops over columns run to a multiple of this, so that they have no scalar tail.
LANES = 16
# Coordinates are of order one. Below this they are taken for rounding error.
NEGLIGIBLE = 1e-9
# A far row's rounding error is larger, by this share of its coordinates.
ROUNDING = 1e-14
# Residuals are of order one, and may pass the level by this much.
OVERSHOOT = 1e-11
# Zero multipliers are raised to about this, which orders the degenerate exchanges.
LEAST_MULTIPLIER = 1e-13


@leaf
def padded(size: int) -> int:
    """Round up to a multiple of `LANES`. Tableaus are allocated that wide."""
    return (size + LANES - 1) & -LANES


@leaf
def reference_level(tableau: Floats, reference: Ints) -> float:
    """Return the least size that all residuals of the reference can have at once."""
    p = reference.size - 1
    extra = reference[p]
    total = 1.0
    for j in range(p):
        total += abs(tableau[j, extra])
    return abs(tableau[p, extra]) / total


@leaf
def fill_residuals(
    tableau: Floats, size: int, signs: Floats, level: float, out: Floats
) -> None:
    """Overwrite `out` with the residuals of the reference's minimax fit."""
    p = signs.size - 1
    for i in range(padded(size)):
        out[i] = tableau[p, i]
    for j in range(p):
        shift = signs[j] * level
        for i in range(padded(size)):
            out[i] += shift * tableau[j, i]


@leaf
def pivot(tableau: Floats, size: int, p: int, slot: int, column: int) -> None:
    """Make the row in `column` the basis row of `slot`, by a Gauss-Jordan step."""
    inverse = 1.0 / tableau[slot, column]
    for i in range(padded(size)):
        tableau[slot, i] *= inverse
    tableau[slot, column] = 1.0
    for j in range(p + 1):
        factor = tableau[j, column]
        if j != slot and factor != 0.0:
            for i in range(padded(size)):
                tableau[j, i] -= factor * tableau[slot, i]


@leaf
def raise_rank(
    tableau: Floats, size: int, reference: Ints, signs: Floats, column: int
) -> bool:
    """Put a row into an empty slot if it is independent of the basis, and say so."""
    p = signs.size - 1
    slot, largest, length = 0, 0.0, 0.0
    for j in range(p):
        coordinate = abs(tableau[j, column])
        length += coordinate
        if signs[j] == 0.0 and coordinate > largest:
            slot, largest = j, coordinate
    if largest <= NEGLIGIBLE + ROUNDING * length:
        for j in range(p):
            if signs[j] == 0.0:
                tableau[j, column] = 0.0
        return False
    reference[slot], signs[slot] = column, 1.0
    pivot(tableau, size, p, slot, column)
    return True


@leaf
def best_exchange(
    own: Floats, held: Floats, size: int, excess: float, level: float
) -> int:
    """Return the slot whose row should leave, for the level to rise most.

    The new multipliers are `own + step * held`: the entering row's and the present
    ones. The row that leaves is the one that the step brings to zero. Trying every
    such step, and not only the first, lets any number of rows change sign at once.
    """
    leaving, best = size - 1, -np.inf
    for slot in range(size):
        if abs(own[slot]) + held[slot] < NEGLIGIBLE:
            continue
        step = -own[slot] / held[slot]
        total, flipped = 1.0, 0.0
        for j in range(size):
            multiplier = own[j] + step * held[j]
            total += abs(multiplier)
            flipped += abs(multiplier) - multiplier
        rise = (excess - level * flipped) / total
        if rise > best:
            leaving, best = slot, rise
    return leaving


@leaf
def exchange(
    tableau: Floats,
    size: int,
    reference: Ints,
    signs: Floats,
    column: int,
    residual: float,
    level: float,
    scratch: Floats,
) -> None:
    """Bring a row whose `residual` passes the level into the reference."""
    p = signs.size - 1
    extra, sign = reference[p], 1.0 if residual > 0 else -1.0
    own, held = scratch[0], scratch[1]
    for j in range(p):
        own[j] = -sign * signs[j] * tableau[j, column]
        multiplier = -signs[p] * signs[j] * tableau[j, extra]
        least = LEAST_MULTIPLIER * (1.0 + j / p)
        held[j] = multiplier if multiplier > least else least
    own[p], held[p] = 0.0, 1.0

    slot = best_exchange(own, held, p + 1, abs(residual) - level, level)
    step = -own[slot] / held[slot]
    for j in range(p + 1):
        if own[j] + step * held[j] < 0.0:
            signs[j] = -signs[j]
    reference[slot], signs[slot] = column, sign
    if slot < p:
        if held[slot] > abs(own[slot]):  # The extra row is the safer pivot.
            reference[slot], signs[slot] = extra, signs[p]
            reference[p], signs[p] = column, sign
        pivot(tableau, size, p, slot, reference[slot])


@leaf
def fit_minimax(
    tableau: Floats,
    size: int,
    members: int,
    reference: Ints,
    signs: Floats,
    limit: float,
    scratch: Floats,
) -> float:
    """Fit the first `members` columns, and return the level that was reached.

    Stops early once the level reaches `limit`, or if rounding makes the exchanges
    cycle; the level is a lower bound even then. Updates the first `size` columns of
    `tableau`, with `reference` and `signs`, and overwrites three lines of `scratch`,
    which is as wide.
    """
    resid = scratch[2]
    for _ in range(50 * signs.size):
        level = reference_level(tableau, reference)
        if level >= limit:
            return level
        fill_residuals(tableau, members, signs, level, resid)
        worst, largest = 0, 0.0
        for i in range(members):
            if abs(resid[i]) > largest:
                worst, largest = i, abs(resid[i])
        if largest <= level + OVERSHOOT * (1.0 + level) or worst == reference[-1]:
            return level
        if not raise_rank(tableau, size, reference, signs, worst):
            exchange(
                tableau, size, reference, signs, worst, resid[worst], level, scratch
            )
    return reference_level(tableau, reference)
