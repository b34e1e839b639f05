"""Subsets near a trimmed fit's own, found by shaking its coefficients and residuals.

A concentration step overlooks that a row's residual grows when it leaves the fit and
shrinks when it joins, so that is allowed for too, by varying amounts.
"""

import math

from robustsparse.arrays import Bools, Floats
from robustsparse.linalg.cholesky import solve_lower
from robustsparse.linalg.elementary import exp, log
from robustsparse.linalg.order import kth_smallest, mark_smallest
from robustsparse.linalg.vectors import add_rows, dot
from robustsparse.robust.sparse_lts.subset_fits import SubsetFit
from robustsparse.runtime.jit import leaf

# The most that a perturbation moves coefficients (in standard errors) and residuals
# (in their root mean square), and the highest power of the allowance for leverage.
COEF_NOISE, RESID_NOISE, POWER = 4.0, 1.0, 3.0
# The uniform numbers that decide one perturbation.
DRAWS = 4
RIDGE = 1e-6


@leaf
def whiten_used(fit: SubsetFit, white: Floats) -> int:
    """Fill `white` with the fit's columns, made orthonormal on the rows it covers.

    Returns their number. The Gram matrix must be that of those rows.
    """
    q, sample, factor = fit.q, fit.sample, fit.q.newton.factor
    factors, slots, nobs, used = fit.factors, fit.listed, white.shape[1], 0
    for slot in range(q.counts.slots):
        if q.coef[slot] == 0.0:
            continue
        slots[used], row = slot, factor[used]
        for k in range(used):
            row[k] = sample.keep * q.gram[slot, slots[k]]
        solve_lower(factor, row, used)
        pivot = sample.keep * q.gram[slot, slot] - dot(row, row, used)
        row[used] = math.sqrt(abs(pivot) + RIDGE)
        inverse = 1.0 / row[used]
        for i in range(nobs):
            white[used, i] = inverse * sample.dense[fit.screen.column[slot], i]
        for k in range(used):
            factors[k] = -inverse * row[k]
        add_rows(white, fit.updates.lines[:used], factors, white[used], nobs)
        used += 1
    return used


@leaf
def find_growth(white: Floats, used: int, subset: Bools, growth: Floats) -> None:
    """Overwrite `growth` with the log of each residual's change on changing sides."""
    for i in range(growth.size):
        growth[i] = 0.0
    for k in range(used):
        for i in range(growth.size):
            growth[i] += white[k, i] * white[k, i]
    for i in range(growth.size):
        rest = 1.0 - growth[i] if subset[i] else 1.0 + growth[i]
        growth[i] = -log(rest if rest > 0.05 else 0.05)


@leaf
def perturb(
    fit: SubsetFit,
    white: Floats,
    used: int,
    growth: Floats,
    spread: float,
    draws: Floats,
    subset: Bools,
) -> None:
    """Overwrite `subset` with the rows nearest to a shaken fit.

    `spread` is the root mean square of the covered rows' residuals.
    """
    sample, resid = fit.sample, fit.rows.resid
    factors, sizes, nobs = fit.factors, fit.sizes, resid.size
    coef_sd = COEF_NOISE * draws[0] * spread
    resid_sd = RESID_NOISE * draws[1] * draws[1] * spread
    power = POWER * draws[2]
    noise = sample.noise[int(draws[3] * (sample.noise.size - nobs - used)) :]
    for i in range(nobs):
        sizes[i] = resid[i] + resid_sd * noise[i]
    for k in range(used):
        factors[k] = coef_sd * noise[nobs + k]
    add_rows(white, fit.updates.lines[:used], factors, sizes, nobs)
    for i in range(nobs):
        sizes[i] = abs(sizes[i]) * exp(power * growth[i])
    edge = kth_smallest(sizes, sample.keep - 1, 2.5 * spread, factors)
    mark_smallest(sizes, sample.keep, edge, subset)
