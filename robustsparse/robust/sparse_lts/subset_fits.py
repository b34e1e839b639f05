"""A penalised least-squares fit that moves cheaply from one set of rows to another."""

from typing import NamedTuple

from robustsparse.arrays import Floats, Ints
from robustsparse.path.blocks import Block
from robustsparse.path.descent.coordinate import descend
from robustsparse.path.descent.newton import forget_factor
from robustsparse.path.descent.screening import Screen, activate
from robustsparse.path.descent.subproblem import Subproblem
from robustsparse.path.hybrid_columns import combine, correlate
from robustsparse.penalties.regularizer import Regularizer, cost, norm
from robustsparse.penalties.thresholds import Shape
from robustsparse.robust.sparse_lts.products import SubsetProducts
from robustsparse.runtime.jit import bundle, leaf

# The working set starts afresh once it has this many slots, and half, to spare.
SPARE_SLOTS = 24


@bundle
class Sample(NamedTuple):
    """A response, of whose rows a fit covers `keep`.

    `noise` is normal, and longer than a row and a column together.
    """

    response: Floats
    noise: Floats
    keep: int


class FitOptions(NamedTuple):
    """The penalty, and how exactly each subset is fitted."""

    alpha: float
    shape: Shape
    tolerance: float
    max_iter: int


@bundle
class SubsetFit(NamedTuple):
    """A fit on some rows of a sample, and the memory that it works in."""

    q: Subproblem
    block: Block
    screen: Screen
    sample: Sample
    products: SubsetProducts
    resid: Floats
    scores: Floats
    sizes: Floats  # Scratch, per row.
    factors: Floats  # Scratch, per row or per slot.
    listed: Ints  # Likewise.


@leaf
def load(q: Subproblem, block: Block, screen: Screen, coef: Floats) -> bool:
    """Move to some coefficients, and tell if the working set had room for them.

    Unpenalised columns always get slots, so that every step fits them.
    """
    width, l1_weight, used = block.groups.width, block.groups.l1_weight, 0
    for j in range(coef.size):
        used += (coef[j] != 0.0) | (l1_weight[j] == 0.0)
    if q.counts.slots > used + used // 2 + SPARE_SLOTS:
        for slot in range(q.counts.slots):
            screen.slot[screen.column[slot]] = -1
        q.counts.slots = q.counts.filled = 0
    entered = 0
    for j in range(coef.size):
        if width[j] == 0:
            continue
        size = norm(coef, j, width[j])
        needed = size != 0.0 or l1_weight[j] == 0.0
        if needed and screen.slot[j] < 0 and not activate(q, block, screen, j):
            return False
        if size == 0.0:
            continue
        # The largest go first, so that a column's position does not matter.
        place = entered
        while place > 0:
            other = screen.column[q.order[place - 1]]
            if norm(coef, other, width[other]) >= size:
                break
            q.order[place] = q.order[place - 1]
            place -= 1
        q.order[place] = screen.slot[j]
        entered += 1
    q.counts.entered = entered
    for slot in range(q.counts.slots):
        q.coef[slot] = coef[screen.column[slot]]
    return True


@leaf
def find_residuals(fit: SubsetFit) -> None:
    """Overwrite the fit's residuals, and its `sizes` with their absolute values."""
    q, column, resid = fit.q, fit.screen.column, fit.resid
    factors, listed, used = fit.factors, fit.listed, 0
    for slot in range(q.counts.slots):
        factors[used], listed[used] = -q.coef[slot], column[slot]
        used += q.coef[slot] != 0.0
    combine(fit.products.columns, listed[:used], factors, 0.0, resid)
    for i in range(resid.size):
        resid[i] += fit.sample.response[i]
        fit.sizes[i] = abs(resid[i])


@leaf
def find_gradient(fit: SubsetFit, total: float) -> None:
    """Compute the working set's gradient, from `scores` that sum to `total`."""
    for slot in range(fit.q.counts.slots):
        j = fit.screen.column[slot]
        fit.q.gradient[slot] = correlate(fit.products.columns, j, fit.scores, total)


@leaf
def solve(q: Subproblem, options: FitOptions) -> float:
    """Minimise over the working set, whose Gram matrix is new; return the penalty."""
    penalty, total = Regularizer(q.groups, options.alpha, options.shape), 0.0
    forget_factor(q)
    q.descent.steps = 0
    while descend(q, penalty, options.tolerance, options.max_iter + 1, 0):
        pass
    for first in q.order[: q.counts.entered]:
        total += cost(penalty, first, norm(q.coef, first, q.groups.width[first]), 1.0)
    return total
