"""Anderson acceleration over the last few points at which a loss was evaluated.

Gradient and curvature are smooth in the coefficients, so an affine combination of
points is nearly a point itself. The next surrogate is anchored at the one that best
meets the optimality conditions. The points need not belong to the present alpha, so
the same rule extrapolates along the path.
"""

import math
from typing import NamedTuple

import numpy as np

from robustsparse.arrays import Floats, Ints
from robustsparse.linalg.vectors import add_multiple, dot
from robustsparse.path.descent.subproblem import Subproblem
from robustsparse.penalties.regularizer import (
    Regularizer,
    is_at_bound,
    norm,
    piece_at,
)
from robustsparse.runtime.jit import bundle, leaf

DEPTH = 4
# The rows of a point. Entry 0 of each is the intercept's, and entry 1 + j is slot j's.
COEF, GRADIENT, CURVATURE = range(3)
# A point adds nothing unless this share of its residual is new.
NOVELTY = 1e-3


@bundle
class History(NamedTuple):
    """Points in a ring: `ages[0]` is the newest, and `ages[DEPTH]` a spare."""

    points: Floats  # (DEPTH + 1, 3, 1 + capacity)
    ages: Ints
    residuals: Floats  # (DEPTH, 1 + capacity), scratch.
    triangle: Floats  # (DEPTH, DEPTH), scratch.


@leaf
def promote_spare(history: History) -> None:
    """Make the spare point the newest, and the oldest the spare."""
    ages = history.ages
    spare = ages[DEPTH]
    for age in range(DEPTH, 0, -1):
        ages[age] = ages[age - 1]
    ages[0] = spare


@leaf
def stationarity(
    q: Subproblem, point: Floats, penalty: Regularizer, unit: float, out: Floats
) -> int:
    """Fill `out` with a point's optimality residuals, in `unit`s; return how many.

    They are those of the groups that are non-zero in `q`, in the directions that they
    have there, so that they are nearly linear in the point.
    """
    coef, gradient = point[COEF, 1:], point[GRADIENT, 1:]
    out[0], count = point[GRADIENT, 0] / unit, 1
    for position in range(q.counts.entered):
        first = q.order[position]
        width, curvature = q.groups.width[first], point[CURVATURE, 1 + first]
        inverse, size = 1.0 / norm(q.coef, first, width), 0.0
        for j in range(first, first + width):
            size += coef[j] * (q.coef[j] * inverse)
        slope, _, ridge, _, _ = piece_at(penalty, first, size, curvature)
        for j in range(first, first + width):
            along = q.coef[j] * inverse
            turn = (coef[j] - size * along) * inverse
            out[count] = (gradient[j] - slope * (along + turn) - ridge * coef[j]) / unit
            if is_at_bound(q.groups, j, q.coef[j]):
                out[count] = 0.0
            count += 1
    return count


@leaf
def extrapolate(
    q: Subproblem,
    history: History,
    depth: int,
    penalty: Regularizer,
    unit: float,
    reach: float,
) -> None:
    """Overwrite the spare point with the best combination of the newest `depth`.

    No coefficient of it is further than `reach` from the newest point's.
    """
    points, ages, residuals, triangle = history
    newest, blend, target = points[ages[0]], points[ages[DEPTH]], residuals[0]
    count = stationarity(q, newest, penalty, unit, target)
    # Least squares by Gram and Schmidt's method, which prefers the newer points.
    for k in range(1, depth):
        column = residuals[k]
        stationarity(q, points[ages[k]], penalty, unit, column)
        add_multiple(-1.0, target, column, count)
        before = dot(column, column, count)
        for i in range(1, k):
            triangle[i, k] = dot(residuals[i], column, count)
            add_multiple(-triangle[i, k], residuals[i], column, count)
        after = dot(column, column, count)
        length = math.sqrt(after) if after > NOVELTY**2 * before else np.inf
        for j in range(count):
            column[j] /= length
        triangle[k, k], triangle[0, k] = length, -dot(column, target, count)

    size, shares = 1 + q.counts.slots, triangle[0]
    for row in range(3):
        for j in range(size):
            blend[row, j] = 0.0
    for k in range(depth - 1, 0, -1):
        for i in range(k + 1, depth):
            shares[k] -= triangle[k, i] * shares[i]
        shares[k] /= triangle[k, k]
        older = points[ages[k]]
        for row in range(3):
            for j in range(size):
                blend[row, j] += shares[k] * (older[row, j] - newest[row, j])
    # Past a fold of the path, the least residual lies behind, where a solution was.
    # Going as far the other way hastens the leap to the next one.
    advance, count = blend[COEF, 0] * target[0], 1
    for position in range(q.counts.entered):
        first = q.order[position]
        for j in range(first, first + q.groups.width[first]):
            advance += blend[COEF, 1 + j] * target[count]
            count += 1
    farthest = 0.0
    for j in range(size):
        farthest = max(farthest, abs(blend[COEF, j]))
    factor = math.copysign(reach / farthest if farthest > reach else 1.0, advance)
    for row in range(3):
        for j in range(size):
            blend[row, j] = newest[row, j] + factor * blend[row, j]
    for j in range(1, size):
        now = newest[CURVATURE, j]
        blend[CURVATURE, j] = min(max(blend[CURVATURE, j], 0.5 * now), 2.0 * now)


@leaf
def reverses(history: History, size: int) -> bool:
    """Tell whether the last step undid much of the one before."""
    points, ages = history.points, history.ages
    new, old, older = (
        points[ages[0], COEF],
        points[ages[1], COEF],
        points[ages[2], COEF],
    )
    along = length = 0.0
    for j in range(1 + size):
        along += (new[j] - old[j]) * (old[j] - older[j])
        length += (old[j] - older[j]) ** 2
    return along < -0.5 * length
