"""Subsets near a trimmed fit's own, found by shaking its coefficients and residuals.

A concentration step overlooks that a row's residual grows when it leaves the fit and
shrinks when it joins, so that is allowed for too, by varying amounts.
"""

import math

from robustsparse.arrays import Bools, Floats
from robustsparse.linalg.cholesky import solve_lower, solve_upper
from robustsparse.linalg.elementary import exp, log
from robustsparse.linalg.order import kth_smallest, mark_smallest
from robustsparse.linalg.vectors import dot
from robustsparse.path.hybrid_columns import combine, is_sparse
from robustsparse.robust.sparse_lts.subset_fits import SubsetFit
from robustsparse.runtime.jit import leaf

# The most that a perturbation moves coefficients (in standard errors) and residuals
# (in their root mean square), and the highest power of the allowance for leverage.
COEF_NOISE, RESID_NOISE, POWER = 4.0, 1.0, 3.0
# The uniform numbers that decide one perturbation.
DRAWS = 4
RIDGE = 1e-6


@leaf
def factor_used(fit: SubsetFit) -> int:
    """Factor the products of the fit's columns on the rows it covers, and count them.

    The factor and its members overwrite Newton's. The Gram matrix must be that of those
    rows. Sparse columns go first, so that making them orthonormal needs no dense one.
    """
    q, keep, used = fit.q, fit.sample.keep, 0
    factor, slots = q.newton.factor, q.newton.members
    for visit in range(2 * q.counts.slots):
        slot = visit % q.counts.slots
        goes_first = is_sparse(fit.products.columns, fit.screen.column[slot])
        if q.coef[slot] == 0.0 or goes_first != (visit == slot):
            continue
        slots[used], row = slot, factor[used]
        for k in range(used):
            row[k] = keep * q.gram[slot, slots[k]]
        solve_lower(factor, row, used)
        pivot = keep * q.gram[slot, slot] - dot(row, row, used)
        row[used] = math.sqrt(abs(pivot) + RIDGE)
        used += 1
    return used


@leaf
def _combine_orthonormal(fit: SubsetFit, count: int) -> None:
    """Set `sizes` to `factors` times the first columns, made orthonormal."""
    solve_upper(fit.q.newton.factor, fit.factors, count)
    for k in range(count):
        fit.listed[k] = fit.screen.column[fit.q.newton.members[k]]
    combine(fit.products.columns, fit.listed[:count], fit.factors, 0.0, fit.sizes)


@leaf
def find_growth(fit: SubsetFit, used: int, subset: Bools, growth: Floats) -> None:
    """Overwrite `growth` with the log of each residual's change on changing sides."""
    for i in range(growth.size):
        growth[i] = 0.0
    for last in range(used):
        for k in range(last + 1):
            fit.factors[k] = k == last
        _combine_orthonormal(fit, last + 1)
        for i in range(growth.size):
            growth[i] += fit.sizes[i] * fit.sizes[i]
    for i in range(growth.size):
        rest = 1.0 - growth[i] if subset[i] else 1.0 + growth[i]
        growth[i] = -log(rest if rest > 0.05 else 0.05)


@leaf
def perturb(
    fit: SubsetFit,
    used: int,
    growth: Floats,
    spread: float,
    draws: Floats,
    subset: Bools,
) -> None:
    """Overwrite `subset` with the rows nearest to a shaken fit.

    `spread` is the root mean square of the covered rows' residuals.
    """
    sample, resid = fit.sample, fit.resid
    factors, sizes, nobs = fit.factors, fit.sizes, resid.size
    coef_sd = COEF_NOISE * draws[0] * spread
    resid_sd = RESID_NOISE * draws[1] * draws[1] * spread
    power = POWER * draws[2]
    noise = sample.noise[int(draws[3] * (sample.noise.size - nobs - used)) :]
    for k in range(used):
        factors[k] = coef_sd * noise[nobs + k]
    _combine_orthonormal(fit, used)
    for i in range(nobs):
        shaken = sizes[i] + resid[i] + resid_sd * noise[i]
        sizes[i] = abs(shaken) * exp(power * growth[i])
    edge = kth_smallest(sizes, sample.keep - 1, 2.5 * spread, factors)
    mark_smallest(sizes, sample.keep, edge, subset)
