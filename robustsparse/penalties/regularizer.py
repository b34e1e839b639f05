"""The whole penalty at one alpha, and all that a solver may ask about it.

A group b pays P(v |b|; l1) / v + l2 v |b|^2 / 2. Here l1 and l2 are alpha times the
group's weights, and v is the `curvature` of the loss that the penalty is measured
against. A group is named by its `first` column.
"""

import math
from typing import Any, NamedTuple

from robustsparse.arrays import Floats, Ints
from robustsparse.penalties.thresholds import Shape, derivative, piece, threshold, value
from robustsparse.runtime.jit import bundle, leaf, scalar


@bundle
class Groups(NamedTuple):
    """Runs of columns that are penalised together; most have one column.

    Each array has a value per column. `width` is a group's number of columns at its
    first column, and 0 at the others. The weights multiply alpha. A coefficient stays
    between `lower` and `upper`, which hold zero, and are infinite in a wider group.
    """

    width: Ints
    l1_weight: Floats
    l2_weight: Floats
    lower: Floats
    upper: Floats


class Regularizer(NamedTuple):
    """The penalty on some groups of columns."""

    groups: Groups
    alpha: float
    shape: Shape


class Piece(NamedTuple):
    """The penalty near a group's size, where it is quadratic from `lower` to `upper`.

    `slope` is that of the l1 part. The second derivative is `ridge` - v `concavity`.
    """

    slope: float
    concavity: float
    ridge: float
    lower: float
    upper: float


@scalar
def copy_column(source: Groups, j: int, target: Groups, slot: int) -> None:
    """Give a slot of `target` the penalty of column j of `source`."""
    target.width[slot] = source.width[j]
    target.l1_weight[slot] = source.l1_weight[j]
    target.l2_weight[slot] = source.l2_weight[j]
    target.lower[slot], target.upper[slot] = source.lower[j], source.upper[j]


@scalar
def within_bounds(groups: Groups, j: int, coef: float) -> float:
    """Return the nearest value that a coefficient may have."""
    coef = groups.lower[j] if coef < groups.lower[j] else coef
    return groups.upper[j] if coef > groups.upper[j] else coef


@scalar
def is_at_bound(groups: Groups, j: int, coef: float) -> bool:
    """Tell whether a coefficient is at one of its bounds."""
    return (coef <= groups.lower[j]) | (coef >= groups.upper[j])


@scalar
def is_blocked(groups: Groups, j: Any, coef: Any, pull: Any) -> Any:
    """Tell whether a bound keeps a coefficient from going where it is pulled.

    From Python, the arguments may be arrays.
    """
    below = (pull < 0.0) & (coef <= groups.lower[j])
    return below | ((pull > 0.0) & (coef >= groups.upper[j]))


@leaf
def _distance(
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
    return _distance(values, values, 0.0, first, width)


@scalar
def excess_at_zero(groups: Groups, first: Any, alpha: Any, gradient: Any) -> Any:
    """Return how far a gradient's length is above the most that leaves a group at zero.

    From Python, the arguments may be arrays.
    """
    return gradient - alpha * groups.l1_weight[first]


@scalar
def piece_at(penalty: Regularizer, first: int, size: float, curvature: float) -> Piece:
    """Return the piece of the penalty that holds a group of this size."""
    l1 = penalty.alpha * penalty.groups.l1_weight[first]
    ridge = penalty.alpha * penalty.groups.l2_weight[first] * curvature
    slope = derivative(curvature * size, l1, penalty.shape)
    low, high, concavity = piece(curvature * size, l1, penalty.shape)
    return Piece(slope, concavity, ridge, low / curvature, high / curvature)


@scalar
def violation(
    penalty: Regularizer, first: int, gradient: Floats, coef: Floats, curvature: float
) -> float:
    """Return how far a group is from stationary; at zero this may be negative."""
    groups, width = penalty.groups, penalty.groups.width[first]
    size = norm(coef, first, width)
    if size == 0.0:
        length = norm(gradient, first, width)
        if width == 1 and is_blocked(groups, first, 0.0, gradient[first]):
            length = 0.0
        return excess_at_zero(groups, first, penalty.alpha, length)
    here = piece_at(penalty, first, size, curvature)
    slope = here.slope + here.ridge * size
    if width == 1:
        pull = gradient[first] - math.copysign(slope, coef[first])
        return 0.0 if is_blocked(groups, first, coef[first], pull) else abs(pull)
    return _distance(gradient, coef, slope / size, first, width)


@scalar
def cost(penalty: Regularizer, first: int, size: float, curvature: float) -> float:
    """Return the penalty on a group of this size."""
    l1 = penalty.alpha * penalty.groups.l1_weight[first]
    l2 = penalty.alpha * penalty.groups.l2_weight[first]
    ridge = l2 * curvature * size * size / 2.0
    return value(curvature * size, l1, penalty.shape) / curvature + ridge


@scalar
def shrink(
    penalty: Regularizer, first: int, signal: float, bound: float, curvature: float
) -> float:
    """Return the size that minimises bound size^2 / 2 - signal size + `cost`."""
    l1 = penalty.alpha * penalty.groups.l1_weight[first]
    l2 = penalty.alpha * penalty.groups.l2_weight[first]
    return threshold(signal, l1, bound / curvature + l2, penalty.shape) / curvature


def least_curvature(penalty: Regularizer) -> Floats:
    """Return the least second derivative of each column's penalty, where v is 1."""
    groups, alpha, shape = penalty
    return alpha * groups.l2_weight - shape.concavity * (alpha * groups.l1_weight > 0)
