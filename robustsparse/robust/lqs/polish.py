"""The exact finish: minimax refits and exchanges among the rows near the edge."""

import numpy as np

from robustsparse.arrays import Floats
from robustsparse.proofs.bounds import Fit
from robustsparse.robust.lqs.exchange import BETTER, exchange_search
from robustsparse.robust.lqs.problem import QuantileProblem
from robustsparse.runtime.parallel import checkpoint

# The window holds this many rows for each coefficient, on each side of rank q.
WINDOW = 12
MAX_ROUNDS = 50
# The multiplications that one search of a window may take, roughly.
SEARCH_WORK = 1e8


def polish(problem: QuantileProblem, fit: Fit, *, exchanges: bool = True) -> Fit:
    """Return a local minimum that is no worse than `fit`.

    Only rows near rank q matter to a small move, so the search sees a window of
    them. A move that rows outside it undo is tried again on a wider one.
    """
    reach = WINDOW * problem.width
    patience = problem.width + 1 if exchanges else 0
    for _ in range(MAX_ROUNDS):
        checkpoint()
        if problem.is_exact(fit):
            break
        level, moved = _search_window(problem, fit, reach, patience)
        if level >= fit.objective * BETTER:
            break
        if moved.objective < fit.objective * BETTER:
            # The window's search ran to its end, unless other rows spoilt it.
            settled = abs(moved.objective - level) < 1e-9 * level
            fit, patience = moved, 0 if settled else patience
        elif reach >= problem.nobs:
            break
        else:
            reach, patience = 4 * reach, 0
    return fit


def minimax_fit(columns: Floats) -> Floats:
    """Return the coefficients whose largest absolute residual is least.

    `columns` is (p + 1, n), with a response of order one.
    """
    coef, nobs = np.zeros(len(columns) - 1), columns.shape[1]
    exchange_search(np.ascontiguousarray(columns), nobs, nobs, 1, 0, coef)
    return coef


def _search_window(
    problem: QuantileProblem, fit: Fit, reach: int, patience: int
) -> tuple[float, Fit]:
    """Return the least objective found on the window, and that fit on all rows."""
    columns, keep, coef = problem.columns, problem.keep, fit.coef.copy()
    moves = max(1, int(SEARCH_WORK / (4 * min(keep, reach) * (coef.size + 4) ** 2)))
    level, objective = exchange_search(columns, keep, reach, moves, patience, coef)
    return level, Fit(objective, coef)
