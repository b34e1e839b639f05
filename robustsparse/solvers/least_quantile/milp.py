"""The integer programme of Bertsimas and Mazumder (2014), solved by HiGHS.

    minimise t  subject to  |r_i| <= t + M_i (1 - z_i),  sum z_i = q,  z binary

The constants M_i are the least that admit every fit whose fitted values are within
a distance M of the start's. So its bound holds among those fits, and not for all.
"""

from typing import Any

import numpy as np
from scipy import sparse

from robustsparse.arrays import Floats
from robustsparse.solvers.least_quantile.polish import minimax_fit, polish
from robustsparse.solvers.least_quantile.problem import Bounds

# The range of M, in objectives of the start. HiGHS takes 1 - 1e-6 for a whole number,
# so a larger M would let rows that are out pass for rows that are in.
LEAST_M, GREATEST_M = 100.0, 2000.0
# What the solver's own tolerances can leave of a closed gap.
SOLVER_GAP = 1e-4
INFEASIBLE = 2


def solve_milp(bounds: Bounds, gap: float) -> float:
    """Improve `bounds` by integer programming, and return the M behind its bound.

    Nothing that the solver reports of its fit is trusted: its rows are refitted. If
    the result contradicts its bound, or stays clear of it, the programme was badly
    scaled, and is solved again around the better fit.
    """
    problem, big_m = bounds.problem, np.nan
    while bounds.may_continue():
        start = bounds.best
        columns = problem.around(start)
        reach = float(np.clip(4 * np.abs(columns[-1]).max(), LEAST_M, GREATEST_M))
        columns = columns[:, np.abs(columns[-1]) <= reach + 1]
        big_m = reach * start.objective

        result = _call_solver(columns, problem.keep, reach, gap, bounds.seconds_left)
        if result.x is not None:
            chosen = np.argsort(-result.x[len(columns) :])[: problem.keep]
            change = start.objective * minimax_fit(columns[:, chosen])
            found = problem.evaluate(start.coef + change)
            bounds.offer(polish(problem, found, exchanges=False))
        level = 1 - gap if result.status == INFEASIBLE else result.mip_dual_bound
        lower, upper = (level or 0.0) * start.objective, bounds.best.objective
        sound = lower <= upper * (1 + SOLVER_GAP)
        closed = lower >= upper * (1 - gap - SOLVER_GAP)
        improved = upper < start.objective * (1 - SOLVER_GAP)
        if sound and (closed or not improved or bounds.seconds_left <= 0):
            bounds.prove(min(lower, bounds.target(0.0)))
            break
    return big_m


def _call_solver(
    columns: Floats, keep: int, reach: float, gap: float, seconds: float
) -> Any:
    """Solve for the change of the coefficients, then t, then z."""
    from scipy import optimize  # Slow to import, and only this method needs it.

    design, resid = columns[:-1].T, columns[-1]
    nobs, width = design.shape
    ones = np.ones((nobs, 1))
    above, below = np.maximum(reach + resid, 0), np.maximum(reach - resid, 0)
    matrix = sparse.block_array(
        [
            [-design, -ones, sparse.diags_array(above)],
            [design, -ones, sparse.diags_array(below)],
            [None, None, sparse.coo_array(ones.T)],
        ]
    )
    lowest = np.append(np.full(2 * nobs, -np.inf), keep)
    highest = np.concatenate([above - resid, below + resid, [keep]])
    counts = [width, 1, nobs]
    return optimize.milp(
        np.repeat([0.0, 1.0, 0.0], counts),
        integrality=np.repeat([0, 0, 1], counts),
        # HiGHS takes no start, so the start's objective cuts off all worse fits.
        bounds=optimize.Bounds(
            np.repeat([-np.inf, 0.0, 0.0], counts),
            np.repeat([np.inf, 1 - gap, 1.0], counts),
        ),
        constraints=optimize.LinearConstraint(matrix, lowest, highest),
        options={"time_limit": max(seconds, 0.0), "mip_rel_gap": gap},
    )
