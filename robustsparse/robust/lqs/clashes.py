"""Sets of rows that no fit brings within less than the best objective, but only just.

Halving cannot rule out the fits that tie with the best one, so where those fill a line
or a plane it would never end. A clash among their rows rules them all out at once.
"""

import numpy as np

from robustsparse.arrays import Ints
from robustsparse.proofs.bounds import PROOF_GAP, Fit
from robustsparse.robust.lqs.problem import QuantileProblem

# A level within this share of the objective ties with it, and is above every target.
TIE = PROOF_GAP / 10


def find_clashes(problem: QuantileProblem, best: Fit) -> list[Ints]:
    """Return clashes that share no row, with those nearest the best fit first."""
    is_taken, clashes = np.zeros(problem.nobs, bool), []
    for rows in [_in_reference(problem, best), *_among_repeats(problem, best)]:
        if rows.size and not is_taken[rows].any():
            is_taken[rows] = True
            clashes.append(rows)
    return clashes


def _in_reference(problem: QuantileProblem, best: Fit) -> Ints:
    """Return a clash among the rows that determine the best fit.

    Weights that cancel their rows of the design, and not their residuals, prove it.
    With ties there may be no such weights at hand, and then no rows are returned.
    """
    resid = problem.residuals(best.coef)
    rows = np.flatnonzero(np.abs(np.abs(resid) / best.objective - 1) < TIE)
    if not 0 < rows.size <= problem.width + 1:
        return rows[:0]
    design = problem.columns[:-1, rows]
    weights = np.linalg.svd(design)[2][-1]
    weights[np.abs(weights) < 1e-11] = 0.0
    level = abs(weights @ resid[rows]) / np.abs(weights).sum()
    proven = level > (1 - 2 * TIE) * best.objective
    return rows[(weights != 0) & proven & (np.abs(design @ weights).max() < 1e-12)]


def _among_repeats(problem: QuantileProblem, best: Fit) -> list[Ints]:
    """Return pairs with equal predictors, and responses twice the objective apart."""
    response = problem.columns[-1] / (2 * best.objective)
    order = np.lexsort([response, *problem.predictors])
    is_new = (np.diff(problem.predictors[:, order]) != 0).any(axis=0)
    edges, pairs = np.flatnonzero(np.concatenate([[True], is_new, [True]])), []
    for k in np.flatnonzero(np.diff(edges) > 1):
        rows = order[edges[k] : edges[k + 1]]
        values, places = response[rows], np.arange(rows.size)
        # The second of some equal rows gets the second of their partners, and so on.
        ranks = places - values.searchsorted(values - TIE / 100)
        partners = values.searchsorted(values + (1 - TIE)) + ranks
        is_pair = partners < values.searchsorted(values + (1 + TIE))
        pairs += list(rows[np.stack([places, partners], axis=1)[is_pair]])
    resid = problem.residuals(best.coef)
    return sorted(pairs, key=lambda pair: abs(resid[pair].sum()))
