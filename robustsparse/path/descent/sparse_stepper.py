"""Least squares on many sparse columns, whose Gram matrix would dwarf them."""

import numpy as np
from scipy import sparse

from robustsparse.arrays import Floats
from robustsparse.path.blocks import Block
from robustsparse.path.descent.sparse_sweeps import sweep_residuals
from robustsparse.path.descent.workspace import group_sizes, largest_first
from robustsparse.path.stepping import Setup
from robustsparse.runtime.parallel import checkpoint

# Entries read after which a stretch ends, so that a wave of threads can see Ctrl-C.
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
            nonzero = group_sizes(coef, firsts) != 0
            excess = group_sizes(gradient, firsts) - alpha * groups.l1_weight[firsts]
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
