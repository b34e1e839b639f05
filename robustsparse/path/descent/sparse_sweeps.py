"""Coordinate descent on residuals, for sparse columns too many for a Gram matrix."""

import numpy as np
from scipy import sparse

from robustsparse.arrays import Floats, Ints
from robustsparse.path.blocks import Block, Columns, add_column, correlate
from robustsparse.path.contract import Setup
from robustsparse.path.descent.workspace import group_sizes, largest_first
from robustsparse.penalties.regularizer import (
    Regularizer,
    excess_at_zero,
    is_blocked,
    norm,
    shrink,
    violation,
    within_bounds,
)
from robustsparse.penalties.thresholds import Shape
from robustsparse.runtime.jit import kernel
from robustsparse.runtime.parallel import checkpoint

# Entries read after which a segment ends, so that threads can see Ctrl-C.
WORK_LIMIT = 1e8
# Below this many non-zero columns, sparse data takes the very steps that dense does.
MANY_COLUMNS = 1000


def prefers_sweeps(block: Block, coef: Floats) -> bool:
    """Tell whether the Gram matrix of the non-zero columns is large and wasteful."""
    columns, selected = block.columns, np.count_nonzero(coef)
    if len(columns.dense) or selected < MANY_COLUMNS:
        return False
    return selected**2 > 4 * np.diff(columns.pointers)[coef != 0].sum()


def follow_by_sweeps(
    block: Block,
    start: Floats,
    target: Floats,
    weights: Floats,
    alphas: Floats,
    setup: Setup,
    tolerance: float,
) -> tuple[Floats, Floats]:
    """Solve the first few alphas; return their coefficients and residuals."""
    columns, groups = block.columns, block.groups
    weighted = columns._replace(data=columns.data * weights[columns.rows])
    stored = sparse.csr_array(
        (columns.data, columns.rows, columns.pointers), shape=(start.size, target.size)
    )
    means = stored @ weights - columns.shift
    (firsts,) = groups.width.nonzero()
    coef, spare = start.copy(), np.empty(start.size)
    resid = target - coef @ stored + coef @ columns.shift

    sizes = group_sizes(coef, firsts)
    entered = largest_first(sizes, np.flatnonzero(sizes > 0))
    coefs, resids, work = [], [], 0.0
    for alpha in alphas:
        steps = 0
        while steps < setup.max_iter:
            order, worst = firsts[entered], np.inf
            # Only a sweep that moves nothing vouches for the point that it leaves.
            while worst > tolerance and steps < setup.max_iter:
                checkpoint()
                worst = sweep_residuals(
                    *(block, weighted, means, order, alpha, setup.shape),
                    *(tolerance, float(weights @ resid), coef, resid, spare),
                )
                steps += 1
            scores = weights * resid
            gradient = stored @ scores - scores.sum() * columns.shift
            gradient[is_blocked(groups, slice(None), 0.0, gradient)] = 0.0
            nonzero = group_sizes(coef, firsts) != 0
            excess = excess_at_zero(
                groups, firsts, alpha, group_sizes(gradient, firsts)
            )
            entering = largest_first(
                excess, np.flatnonzero(~nonzero & (excess > tolerance))
            )
            entered = np.concatenate([entered[nonzero[entered]], entering])
            if entering.size == 0:
                break
        coefs.append(coef.copy())
        resids.append(resid.copy())
        work += steps * entered.size * columns.data.size / start.size
        if work > WORK_LIMIT:
            break
    return np.array(coefs), np.array(resids)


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
    penalty = Regularizer(block.groups, alpha, shape)
    worst, constant = 0.0, 0.0  # The true residuals are resid + constant.
    for first in order:
        width = block.groups.width[first]
        for j in range(first, first + width):
            spare[j] = correlate(weighted, j, resid, total) + constant * means[j]
        excess = violation(penalty, first, spare, coef, 1.0)
        worst = max(worst, excess)
        if excess <= skip:
            continue
        for j in range(first, first + width):
            spare[j] += coef[j]
        signal = norm(spare, first, width)
        size = shrink(penalty, first, signal, 1.0, 1.0)
        for j in range(first, first + width):
            updated = size * (spare[j] / signal) if size > 0.0 else 0.0
            updated = within_bounds(block.groups, j, updated)
            shift = add_column(block.columns, j, coef[j] - updated, resid)
            total += (coef[j] - updated) * means[j] - shift
            constant += shift
            coef[j] = updated
    for i in range(resid.size):
        resid[i] += constant
    return worst
