"""A penalised quadratic on a working set of columns, and its optimality conditions."""

import math
from typing import NamedTuple

from robustsparse.arrays import Floats, Ints
from robustsparse.penalties.thresholds import Shape, derivative, value
from robustsparse.runtime.bundles import bundle
from robustsparse.runtime.jit import leaf, scalar

# Positions in `Quadratic.counts`.
SIZE, FILLED, ENTERED, FACTORED = range(4)
N_COUNTS = 4
# Gradients within this share tie, so the first column enters and rounding has no say.
TIE = 1e-10


@bundle
class Quadratic(NamedTuple):
    """Minimises b'Gb / 2 - c'b + the sum of P(v |b|; l1) / v + l2 v |b|^2 / 2.

    The sum is over groups, and v is `curvature`. Arrays have a slot per column, of
    which `counts[SIZE]` are in use, and `counts[FILLED]` have their rows of G. `width`
    and the weights are as in `Groups`. `gradient` is c - Gb. `order` lists the first
    slots of the `counts[ENTERED]` non-zero groups in order of entry, so that a column's
    position never matters.
    """

    gram: Floats
    gradient: Floats
    coef: Floats
    curvature: Floats
    width: Ints
    l1_weight: Floats
    l2_weight: Floats
    order: Ints
    counts: Ints


@leaf
def distance(
    left: Floats, right: Floats, scale: float, first: int, width: int
) -> float:
    """Return the length of a group's part of `left - scale * right`."""
    total = 0.0
    for j in range(first, first + width):
        total += (left[j] - scale * right[j]) * (left[j] - scale * right[j])
    return math.sqrt(total)


@scalar
def norm(values: Floats, first: int, width: int) -> float:
    """Return the length of a group's part of a vector."""
    if width == 1:
        return abs(values[first])
    return distance(values, values, 0.0, first, width)


@scalar
def violation(
    gradient: Floats,
    coef: Floats,
    first: int,
    width: int,
    curvature: float,
    l1: float,
    l2: float,
    shape: Shape,
) -> float:
    """Return how far a group is from stationary; at zero this may be negative."""
    size = norm(coef, first, width)
    if size == 0.0:
        return norm(gradient, first, width) - l1
    slope = derivative(curvature * size, l1, shape) + l2 * curvature * size
    if width == 1:
        return abs(gradient[first] - math.copysign(slope, coef[first]))
    return distance(gradient, coef, slope / size, first, width)


@scalar
def cost(size: float, curvature: float, l1: float, l2: float, shape: Shape) -> float:
    """Return the penalty on a group of this size, with its ridge part."""
    ridge = l2 * curvature * size * size / 2.0
    return value(curvature * size, l1, shape) / curvature + ridge


@scalar
def slot_violation(q: Quadratic, first: int, alpha: float, shape: Shape) -> float:
    """Return `violation` for the group at a slot."""
    l1, l2 = alpha * q.l1_weight[first], alpha * q.l2_weight[first]
    width, curvature = q.width[first], q.curvature[first]
    return violation(q.gradient, q.coef, first, width, curvature, l1, l2, shape)
