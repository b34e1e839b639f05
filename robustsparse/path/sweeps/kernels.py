"""One sweep of coordinate descent, and the measures of the fit that it leaves."""

from robustsparse.arrays import Floats, Ints
from robustsparse.linalg.vectors import dot
from robustsparse.path.blocks import (
    Block,
    add_column,
    weighted_sums,
)
from robustsparse.path.panels import mean_curvature, total
from robustsparse.penalties.regularizer import (
    Regularizer,
    cost,
    norm,
    shrink,
    violation,
    within_bounds,
)
from robustsparse.penalties.thresholds import Shape, is_concave
from robustsparse.runtime.jit import kernel
from robustsparse.runtime.scalars import Scalars


class SweepState(Scalars):
    """What a sweep is told, and what it finds."""

    alpha: float
    skip: float  # A group whose violation is under this is left as it is.
    ceiling: float  # No working weight is more than this times its row's weight.
    damping: float  # The working weights are this many times the loss's own.
    rescales: int  # Whether the penalty is measured against each column's curvature.
    centers: int  # Whether a constant is free, and so is fitted after every update.
    worst: float  # The largest violation met.
    constant: float  # How far that constant has moved.


@kernel
def sweep(
    block: Block,
    order: Ints,
    shape: Shape,
    state: SweepState,
    weights: Floats,
    resid: Floats,
    coef: Floats,
    curvature: Floats,
    spare: Floats,
) -> None:
    """Update the groups of `order` in turn, on a weighted least squares problem.

    Overwrites `resid`, `coef`, those groups' `curvature`, and three rows of `spare`.
    """
    columns, groups = block.columns, block.groups
    penalty = Regularizer(groups, state.alpha, shape)
    means, squares, pulls = spare[0], spare[1], spare[2]
    mass, summed = total(weights), dot(weights, resid, resid.size)
    # The true residuals are `resid` + `lagging` - `fitted`; sparse columns lag.
    fitted = lagging = state.worst = 0.0
    for first in order:
        if state.centers:
            fitted = summed / mass + lagging
        width = groups.width[first]
        for j in range(first, first + width):
            means[j], squares[j], product = weighted_sums(
                columns, j, weights, mass, resid, summed
            )
            pulls[j] = product + (lagging - fitted) * means[j]
        trace, mean = mean_curvature(squares, first, width)
        v = curvature[first] = mean / state.damping if state.rescales else 1.0
        excess = violation(penalty, first, pulls, coef, v)
        state.worst = max(state.worst, excess)
        if excess <= state.skip:
            continue
        stiffness = max(min(trace, state.ceiling), v)
        for j in range(first, first + width):
            pulls[j] += stiffness * coef[j]
        signal = norm(pulls, first, width)
        size = shrink(penalty, first, signal, stiffness, v)
        for j in range(first, first + width):
            updated = size * (pulls[j] / signal) if size > 0.0 else 0.0
            updated = within_bounds(groups, j, updated)
            constant = add_column(columns, j, coef[j] - updated, resid)
            summed += (coef[j] - updated) * means[j] - constant * mass
            lagging += constant
            coef[j] = updated
    state.constant = summed / mass + lagging if state.centers else 0.0
    for i in range(resid.size):
        resid[i] += lagging - state.constant


@kernel
def inspect(
    block: Block,
    shape: Shape,
    state: SweepState,
    score: Floats,
    weights: Floats,
    coef: Floats,
    curvature: Floats,
    gradient: Floats,
    excess: Floats,
) -> None:
    """Fill in each group's `curvature`, and the `excess` of its `gradient`."""
    columns, groups = block.columns, block.groups
    penalty = Regularizer(groups, state.alpha, shape)
    mass = total(weights)
    for first in range(coef.size):
        width = groups.width[first]
        # The curvature has no say in a lasso, or in whether a group stays at zero.
        bends = is_concave(shape) or groups.l2_weight[first] > 0.0
        if state.rescales and bends and norm(coef, first, width) > 0.0:
            for j in range(first, first + width):
                curvature[j] = weighted_sums(columns, j, weights, mass, score, 0.0)[1]
            curvature[first] = mean_curvature(curvature, first, width)[1]
        if width > 0:
            excess[first] = violation(penalty, first, gradient, coef, curvature[first])


@kernel
def total_cost(
    block: Block,
    order: Ints,
    shape: Shape,
    alpha: float,
    coef: Floats,
    curvature: Floats,
) -> float:
    """Return the penalty on the groups of `order`."""
    penalty, result = Regularizer(block.groups, alpha, shape), 0.0
    for first in order:
        size = norm(coef, first, block.groups.width[first])
        if size > 0.0:
            result += cost(penalty, first, size, curvature[first])
    return result
