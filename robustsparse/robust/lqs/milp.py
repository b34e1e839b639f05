"""The integer programme of Bertsimas and Mazumder (2014), solved by HiGHS.

    minimise t  subject to  |r_i| <= t + M_i (1 - z_i),  sum z_i = q,  z binary

The constants M_i are the least that admit every fit whose fitted values are within
a distance M of the start's. So its bound holds among those fits, and not for all.
It is solved once for each of the `blocks`, which in all takes far fewer nodes.
"""

from typing import Any

import numpy as np
from scipy import sparse

from robustsparse.arrays import Floats
from robustsparse.proofs.bounds import Bounds
from robustsparse.robust.lqs.pigeonhole import block_quotas, deal_rows
from robustsparse.robust.lqs.polish import minimax_fit, polish
from robustsparse.robust.lqs.problem import QuantileProblem

# The range of M, in objectives of the start. HiGHS takes 1 - 1e-6 for a whole number,
# so a larger M would let rows that are out pass for rows that are in.
LEAST_M, GREATEST_M = 50.0, 2000.0
# What the solver's own tolerances can leave of a closed gap.
SOLVER_GAP = 1e-4
# With more blocks than this, no proof is in sight, and they only slow the way to fits.
MOST_BLOCKS = 8
# Once the objective is under this share of the start's, the programme is rebuilt.
OUTGROWN = 0.25
# The statuses of `scipy.optimize.milp` that come with a bound.
SOLVED, OUT_OF_TIME = 0, 1


def solve_milp(bounds: Bounds[QuantileProblem], gap: float) -> float:
    """Improve `bounds` by integer programming, and return the M behind its bound.

    If the best fit contradicts the bound, or stays clear of it, the programme was
    badly placed or scaled. It is then solved again around that fit.
    """
    big_m = np.nan
    while bounds.may_continue():
        programme = Programme(bounds)
        big_m = programme.reach * programme.start.objective
        lower, upper = programme.solve(gap), bounds.best.objective
        sound = lower <= upper * (1 + SOLVER_GAP)
        closed = lower >= upper * (1 - gap - SOLVER_GAP)
        improved = upper < programme.start.objective * (1 - SOLVER_GAP)
        if sound and (closed or not improved or bounds.seconds_left <= 0):
            bounds.prove(min(lower, bounds.target(0.0)))
            break
    return big_m


def _proven_level(result: Any, cutoff: float) -> float:
    """Return the lower bound that a run of HiGHS proves; 0 if the run failed."""
    if result.status in (SOLVED, OUT_OF_TIME):
        return result.mip_dual_bound or 0.0
    # SciPy gives a model that HiGHS rejects the status of an infeasible one.
    return cutoff if result.message.startswith("The problem is infeasible") else 0.0


class Programme:
    """The programme around the best fit so far, in units of its objective.

    Its variables are the change of the coefficients, then t, then z.
    """

    def __init__(self, bounds: Bounds[QuantileProblem]) -> None:
        problem = bounds.problem
        self.bounds, self.start = bounds, bounds.best
        columns = problem.around(self.start)
        sizes = np.abs(columns[-1])
        self.reach = float(np.clip(2 * sizes.max(), LEAST_M, GREATEST_M))
        self.columns = columns[:, sizes <= self.reach + 1]
        self.quotas = block_quotas(problem.keep, problem.width)
        if self.quotas.size > MOST_BLOCKS:
            self.quotas = np.array([problem.keep])
        self.matrix, self.highest = self._constraints()

    def solve(self, gap: float) -> float:
        """Offer every fit found to the bounds, and return the lower bound."""
        levels = np.zeros(self.quotas.size)
        for block in range(self.quotas.size):
            outgrown = self.bounds.best.objective < OUTGROWN * self.start.objective
            if outgrown or not self.bounds.may_continue():
                break
            # HiGHS takes no start, so the best objective cuts off all worse fits.
            cutoff = self.bounds.target(gap) / self.start.objective
            result = self._solve_block(block, cutoff, gap)
            if result.x is not None:
                self._refit(result.x[len(self.columns) :])
            levels[block] = _proven_level(result, cutoff)
        return float(levels.min()) * self.start.objective

    def _constraints(self) -> tuple[Any, Floats]:
        """Return the residuals' rows and their limits, then the counts' rows."""
        design, resid = self.columns[:-1].T, self.columns[-1]
        ones = np.ones((resid.size, 1))
        above = np.maximum(self.reach + resid, 0)
        below = np.maximum(self.reach - resid, 0)
        members = deal_rows(resid, self.quotas) == np.arange(self.quotas.size)[:, None]
        matrix = sparse.block_array(
            [
                [-design, -ones, sparse.diags_array(above)],
                [design, -ones, sparse.diags_array(below)],
                [None, None, sparse.coo_array(np.vstack([ones.T, members]))],
            ]
        )
        return matrix, np.append(above - resid, below + resid)

    def _solve_block(self, block: int, cutoff: float, gap: float) -> Any:
        """Solve the case in which `block` is the first to meet its quota."""
        from scipy import optimize  # Slow to import, and only this method needs it.

        keep, turn = self.bounds.problem.keep, np.arange(self.quotas.size)
        least = np.where(turn == block, self.quotas, 0)
        most = np.where(turn < block, self.quotas - 1, keep)
        lowest = np.concatenate([np.full(self.highest.size, -np.inf), [keep], least])
        highest = np.concatenate([self.highest, [keep], most])
        counts = [len(self.columns) - 1, 1, self.columns.shape[1]]
        return optimize.milp(
            np.repeat([0.0, 1.0, 0.0], counts),
            integrality=np.repeat([0, 0, 1], counts),
            bounds=optimize.Bounds(
                np.repeat([-np.inf, 0.0, 0.0], counts),
                np.repeat([np.inf, cutoff, 1.0], counts),
            ),
            constraints=optimize.LinearConstraint(self.matrix, lowest, highest),
            options={
                "time_limit": max(self.bounds.seconds_left, 0.0),
                "mip_rel_gap": gap,
            },
        )

    def _refit(self, included: Floats) -> None:
        """Trust only the solver's choice of rows, and fit those afresh."""
        problem, start = self.bounds.problem, self.start
        rows = np.argsort(-included)[: problem.keep]
        change = start.objective * minimax_fit(self.columns[:, rows])
        found = problem.evaluate(start.coef + change)
        self.bounds.offer(polish(problem, found, exchanges=False))
