"""Reading a tuning curve: where it is best, and whether to look further."""

import math

import numpy as np
from scipy.linalg.blas import dnrm2

from robustsparse.arrays import Floats
from robustsparse.solvers.problem import Problem, Trace

# Scores that differ by less than this share are equal, so rounding picks no alpha.
TIE = 1e-10
# A fit is exact once gradients are below this share of alpha_max.
EXACT_FIT = 1e-11


def best_pair(scores: list[Floats]) -> tuple[int, int]:
    """Return the first gamma and alpha with the least score."""
    known = np.concatenate(scores)
    known = known[~np.isnan(known)]
    if not (known < np.inf).any():
        raise ValueError(
            "no alpha has a score to compare: each model is too large for the "
            "criterion, or its score is not finite"
        )
    least = known.min()
    limit = least
    if np.isfinite(least):
        # A wild response adds a constant, which must not make all the scores tie.
        size = min(abs(least), known.max() - least)
        limit += TIE * size + 4 * np.spacing(abs(least))
    which = next(g for g, values in enumerate(scores) if (values <= limit).any())
    return which, int(np.argmax(scores[which] <= limit))


def ends_level(scores: Floats, alphas: Floats, best: int) -> bool:
    """Tell whether the best score lasts to the end of the grid.

    SCAD and MCP stop shrinking, so their curve is flat until the next column enters.
    """
    whole = 1 < scores.size == alphas.size
    return whole and math.isclose(scores[-1], scores[best], rel_tol=TIE)


def hides_effects(problem: Problem, trace: Trace) -> bool:
    """Tell whether the last alpha could keep out a column that is more than noise."""
    if trace.n_selected[-1] >= np.count_nonzero(~problem.matrix.constant):
        return False
    last = trace.at(trace.alphas.size - 1)
    linear = problem.matrix.multiply(last.coefs)[0] + last.intercepts[0]
    # This is the standard deviation of the gradient of a column of noise.
    noise = dnrm2(problem.loss.score(linear))
    return EXACT_FIT * trace.alpha_max < noise < last.alphas[0] * problem.l1_ratio


def overfits(scores: Floats, se: Floats, trace: Trace) -> bool:
    """Tell whether the last model is far larger than the best, and clearly worse."""
    best = np.argmin(np.where(np.isnan(scores), np.inf, scores))
    larger = trace.n_selected[scores.size - 1] >= 2 * trace.n_selected[best] + 100
    # Scores share their rows, so they differ by far less than their own error.
    margin = np.nan_to_num(se[best]) / 2
    return bool(larger and not scores[-1] <= scores[best] + margin)


def at_size_limit(scores: Floats, trace: Trace, best: int) -> str | None:
    """Tell whether no model larger than the best was allowed, though some exist."""
    larger = scores[trace.n_selected[: scores.size] > trace.n_selected[best]]
    return "size" if larger.size and np.isnan(larger).all() else None
