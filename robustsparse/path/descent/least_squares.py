"""Penalised least squares along a segment of alphas."""

import math
from typing import NamedTuple

import numpy as np

from robustsparse.arrays import Floats
from robustsparse.linalg.vectors import add_multiple
from robustsparse.path.blocks import Block, add_columns, correlate_each
from robustsparse.path.descent.coordinate import descend
from robustsparse.path.descent.screening import (
    Screen,
    activate,
    fill_gram,
    scan,
    scan_limit,
)
from robustsparse.path.descent.subproblem import Subproblem
from robustsparse.penalties.regularizer import (
    Regularizer,
    within_bounds,
)
from robustsparse.penalties.thresholds import Shape, is_concave
from robustsparse.runtime.jit import bundle, kernel, leaf

# Multiplications after which the kernel returns, so that Python can see Ctrl-C.
WORK_LIMIT = 2e9
# A look ahead goes no further than this share of alpha.
AHEAD = 0.9
# An alpha that takes more steps than this may have leapt to another local minimum.
LEAP = 4


@bundle
class RowVectors(NamedTuple):
    """Vectors with a value per row; all are empty if the Gram matrix is complete."""

    response: Floats
    weights: Floats
    resid: Floats
    scores: Floats
    spare: Floats  # Of a few rows.


@leaf
def refresh_residuals(
    q: Subproblem, block: Block, screen: Screen, rows: RowVectors, unit: float
) -> tuple[float, float]:
    """Recompute residuals and scores; return the scores' sum and the distance moved."""
    response, weights, resid, scores, spare = rows
    fresh = spare[0]
    for i in range(fresh.size):
        fresh[i] = response[i]
    chosen, factors, count = screen.waiting, screen.gradient, 0
    for slot in range(q.counts.slots):
        chosen[count], factors[count] = screen.column[slot], -q.coef[slot]
        count += q.coef[slot] != 0.0
    constant = add_columns(block.columns, chosen[:count], factors, fresh)
    total, moved, scale = 0.0, 0.0, 1.0 / unit
    for i in range(fresh.size):
        change = (fresh[i] + constant - resid[i]) * scale
        moved += weights[i] * change * change
        resid[i] = fresh[i] + constant
        scores[i] = weights[i] * resid[i]
        total += scores[i]
    return total, unit * math.sqrt(moved)


@leaf
def refresh_gradient(
    q: Subproblem,
    block: Block,
    screen: Screen,
    rows: RowVectors,
    total: float,
    first: int,
) -> None:
    """Compute the gradient from slot `first` on, and any Gram rows still missing."""
    columns, column, size = block.columns, screen.column, q.counts.slots
    correlate_each(columns, column[first:size], rows.scores, total, q.gradient[first:])
    fill_gram(q, columns, column, rows.weights, rows.spare)


@leaf
def extrapolate(q: Subproblem, before: Floats, ratio: float) -> None:
    """Repeat the last move, times `ratio`; `before` holds the point that it left."""
    size = q.counts.slots
    for j in range(size):
        coef, gradient = q.coef[j], q.gradient[j]
        q.coef[j] += ratio * (coef - before[0, j])
        q.gradient[j] += ratio * (gradient - before[1, j])
        before[0, j], before[1, j] = coef, gradient
    for j in range(size):
        kept = within_bounds(q.groups, j, q.coef[j])
        kept = kept if kept != 0.0 and before[0, j] / kept > 0.0 else 0.0
        if kept != q.coef[j]:
            add_multiple(q.coef[j] - kept, q.gram[j], q.gradient, size)
            q.coef[j] = kept


@kernel
def follow(
    q: Subproblem,
    block: Block,
    screen: Screen,
    rows: RowVectors,
    alphas: Floats,
    shape: Shape,
    tolerance: float,
    max_steps: int,
    before: Floats,
    coefs: Floats,
    resids: Floats,
) -> tuple[int, bool]:
    """Solve each alpha from the last, filling a row of `coefs` and `resids` for each.

    Returns the number of alphas solved, and whether the working set needs more room;
    if so, enlarge it and call again. `before` is zeroed scratch, two rows by the slots.
    """
    screening = rows.resid.size > 0
    state, travel, work = q.descent, 0.0, 0.0
    if screening:
        total, _ = refresh_residuals(q, block, screen, rows, tolerance)
        refresh_gradient(q, block, screen, rows, total, 0)
    for index in range(alphas.size):
        alpha = alphas[index]
        # The lasso's path is linear between events; a non-convex one may jump.
        if not is_concave(shape) and not screening and index > 0:
            last = alphas[index - 2] - alphas[index - 1] if index > 1 else np.inf
            ratio = (alphas[index - 1] - alpha) / last
            extrapolate(q, before, ratio if ratio < 2.0 else 0.0)
        penalty, state.steps = Regularizer(q.groups, alpha, shape), 0
        # A look at the rows is dear, so it also takes the next alpha's columns.
        level = max(alphas[min(index + 1, alphas.size - 1)], AHEAD * alpha)
        is_stale = False
        while True:
            goes_on = descend(q, penalty, tolerance, max_steps + 1, 0)
            is_stale |= (goes_on and state.moved > 0) or state.steps > max_steps
            # Where a fit has local minima, the strongest of all must enter first.
            is_due = not goes_on or (is_concave(shape) and state.steps > LEAP)
            if screening and is_stale and is_due:
                total, moved = refresh_residuals(q, block, screen, rows, tolerance)
                travel, limit = travel + moved, scan_limit(q)
                found = scan(
                    block, screen, rows.scores, total, travel, level, tolerance, limit,
                    index == 0,
                )  # fmt: skip
                for place in range(found):
                    if not activate(q, block, screen, screen.waiting[place]):
                        return index, True
                refresh_gradient(q, block, screen, rows, total, q.counts.filled)
                is_stale, level = found == limit, alpha
                if state.steps > max_steps:  # An admission would outdate the residuals.
                    break
            elif not goes_on:
                break
        for slot in range(q.counts.slots):
            coefs[index, screen.column[slot]] = q.coef[slot]
        for i in range(rows.resid.size):
            resids[index, i] = rows.resid[i]
        work += state.steps * q.counts.entered * (q.counts.slots + rows.resid.size)
        if work > WORK_LIMIT:
            return index + 1, False
    return alphas.size, False
