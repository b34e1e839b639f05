"""Coordinate descent on residuals, for sparse columns too many for a Gram matrix."""

from robustsparse.arrays import Floats, Ints
from robustsparse.path.blocks import Block, Columns, add_column, correlate
from robustsparse.path.descent.quadratic import norm, violation
from robustsparse.penalties.thresholds import Shape, threshold
from robustsparse.runtime.jit import kernel


@kernel
def sweep_residuals(
    block: Block,
    weighted: Columns,
    means: Floats,
    order: Ints,
    alpha: float,
    shape: Shape,
    skip: float,
    total: float,
    coef: Floats,
    resid: Floats,
    spare: Floats,
) -> float:
    """Update each group of `order` that violates optimality by more than `skip`.

    `weighted` is the block's columns with their entries times the row weights, `means`
    their weighted means and `total` that of `resid`. Overwrites `coef`, `resid` and
    `spare`, and returns the largest violation met.
    """
    worst, constant = 0.0, 0.0  # The true residuals are resid + constant.
    for first in order:
        width = block.groups.width[first]
        l1 = alpha * block.groups.l1_weight[first]
        l2 = alpha * block.groups.l2_weight[first]
        for j in range(first, first + width):
            spare[j] = correlate(weighted, j, resid, total) + constant * means[j]
        excess = violation(spare, coef, first, width, 1.0, l1, l2, shape)
        worst = max(worst, excess)
        if excess <= skip:
            continue
        for j in range(first, first + width):
            spare[j] += coef[j]
        pull = norm(spare, first, width)
        size = threshold(pull, l1, 1.0 + l2, shape)
        for j in range(first, first + width):
            updated = size * (spare[j] / pull) if size > 0.0 else 0.0
            shift = add_column(block.columns, j, coef[j] - updated, resid)
            total += (coef[j] - updated) * means[j] - shift
            constant += shift
            coef[j] = updated
    for i in range(resid.size):
        resid[i] += constant
    return worst
