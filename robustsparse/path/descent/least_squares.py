"""Penalised least squares along a stretch of alphas."""

import math
from typing import NamedTuple

import numpy as np

from robustsparse.arrays import Floats
from robustsparse.linalg.vectors import add_multiple
from robustsparse.path.blocks import Block, add_columns, correlate_each
from robustsparse.path.descent.coordinate import admission_limit, admit, settle
from robustsparse.path.descent.newton import Newton
from robustsparse.path.descent.quadratic import ENTERED, FILLED, SIZE, Quadratic
from robustsparse.path.descent.screening import Screen, enrol, fill_gram, scan
from robustsparse.penalties.thresholds import Shape
from robustsparse.runtime.bundles import bundle
from robustsparse.runtime.jit import kernel, leaf

# Multiplications after which the kernel returns, so that Python can see Ctrl-C.
WORK_LIMIT = 2e9


@bundle
class Rows(NamedTuple):
    """Vectors with a value per row; all are empty if the Gram matrix is complete."""

    response: Floats
    weights: Floats
    resid: Floats
    scores: Floats
    spare: Floats


@leaf
def refresh_residuals(
    q: Quadratic, block: Block, screen: Screen, rows: Rows, unit: float
) -> tuple[float, float]:
    """Recompute residuals and scores; return the scores' sum and the distance moved."""
    response, weights, resid, scores, fresh = rows
    for i in range(fresh.size):
        fresh[i] = response[i]
    chosen, factors, count = screen.waiting, screen.gradient, 0
    for slot in range(q.counts[SIZE]):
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
    q: Quadratic, block: Block, screen: Screen, rows: Rows, total: float, first: int
) -> None:
    """Compute the gradient from slot `first` on, and any Gram rows still missing."""
    columns, column, size = block.columns, screen.column, q.counts[SIZE]
    correlate_each(columns, column[first:size], rows.scores, total, q.gradient[first:])
    for slot in range(q.counts[FILLED], size):
        fill_gram(q.gram, columns, column, slot, rows.weights, rows.spare)
    q.counts[FILLED] = size


@leaf
def extrapolate(q: Quadratic, before: Floats, ratio: float) -> None:
    """Repeat the last move, times `ratio`; `before` holds the point that it left."""
    size = q.counts[SIZE]
    for j in range(size):
        coef, gradient = q.coef[j], q.gradient[j]
        q.coef[j] += ratio * (coef - before[0, j])
        q.gradient[j] += ratio * (gradient - before[1, j])
        before[0, j], before[1, j] = coef, gradient
    for j in range(size):
        if q.coef[j] != 0.0 and not before[0, j] / q.coef[j] > 0.0:
            add_multiple(q.coef[j], q.gram[j], q.gradient, size)
            q.coef[j] = 0.0


@kernel
def follow(
    q: Quadratic,
    newton: Newton,
    block: Block,
    screen: Screen,
    rows: Rows,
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
    travel, work = 0.0, 0.0
    if screening:
        total, _ = refresh_residuals(q, block, screen, rows, tolerance)
        refresh_gradient(q, block, screen, rows, total, 0)
    for index in range(alphas.size):
        alpha, steps, target = alphas[index], 0, tolerance
        # The lasso's path is linear between events; a non-convex one may jump.
        if shape.concavity == 0.0 and not screening and index > 0:
            last = alphas[index - 2] - alphas[index - 1] if index > 1 else np.inf
            ratio = (alphas[index - 1] - alpha) / last
            extrapolate(q, before, ratio if ratio < 2.0 else 0.0)
        largest = np.inf
        while True:
            taken = settle(q, newton, alpha, shape, target, max_steps - steps)
            steps += 1 + taken
            thorough = index == 0 and target == tolerance
            if screening and (largest > 0.0 or taken > 0 or thorough):
                total, moved = refresh_residuals(q, block, screen, rows, tolerance)
                travel += moved
                limit = admission_limit(q)
                found = scan(
                    block,
                    screen,
                    rows.scores,
                    total,
                    travel,
                    alpha,
                    tolerance,
                    limit,
                    thorough,
                )
                for place in range(found):
                    if not enrol(q, block, screen, screen.waiting[place]):
                        return index, True
                refresh_gradient(q, block, screen, rows, total, q.counts[FILLED])
            if steps > max_steps:
                break
            largest = admit(q, newton, alpha, shape, tolerance)
            if largest == 0.0 and target == tolerance:
                break
            # More groups may be about to enter, so full accuracy would be wasted.
            target = 0.1 * largest if 0.1 * largest > tolerance else tolerance
        for slot in range(q.counts[SIZE]):
            coefs[index, screen.column[slot]] = q.coef[slot]
        for i in range(rows.resid.size):
            resids[index, i] = rows.resid[i]
        work += steps * q.counts[ENTERED] * (q.counts[SIZE] + rows.resid.size)
        if work > WORK_LIMIT:
            return index + 1, False
    return alphas.size, False
