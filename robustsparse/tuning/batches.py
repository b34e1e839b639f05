"""How many alphas to solve between two tests of the stopping rule.

A test costs a round of Python for each fold, and a late one costs fits that were not
needed. Only shapes and solutions count here, so that no answer depends on the clock.
"""

import numpy as np
from scipy.special import ndtri

from robustsparse.path.grids import N_ALPHAS
from robustsparse.path.problem import Problem
from robustsparse.tuning.stopping_rule import GROWTH, StoppingRule

SHORTEST, FIRST, LONGEST = 3, 17, 33
# With fewer rows or columns than this, even the largest least squares fits cost less
# than the tests that could spare them.
CHEAP_SIDE = 320


def first_batch(problem: Problem) -> int:
    """Return how many alphas to solve before the first test."""
    return N_ALPHAS if _is_cheap(problem) else FIRST


def next_batch(rule: StoppingRule) -> int:
    """Return about how many alphas it will take to meet the rule."""
    alphas, sizes = rule.alphas, rule.sizes
    rest, spacing = N_ALPHAS - alphas.size, np.log(alphas[0] / alphas[1])
    longest = rest if rest > 0 else LONGEST
    if rule.problem.is_ridge:  # Its fits have one size, which foretells nothing.
        return min(longest, LONGEST)
    if rule.has_stalled:
        longest = int(min(longest, SHORTEST + np.log(rule.excess_penalty) / spacing))
    goal = rule.overfit_size if sizes[-1] < rule.overfit_size else GROWTH * sizes[-1]
    if _is_cheap(rule.problem) or goal > rule.n_columns:
        return longest
    wanted = goal - sizes[-1]
    # Growth speeds up, so the recent rate is trusted for only part of the way.
    rate = max(sizes[-1] - sizes[-1 - SHORTEST], 1) / SHORTEST
    by_rate = min(wanted / rate / 2, FIRST)
    # Independent noise would let that many in at this level; correlated noise, later.
    level = -ndtri(min(wanted / rule.thresholds.size, 0.9) / 2) * rule.noise
    fall = max(np.median(rule.thresholds) / max(level, 1e-300), 1)
    by_noise = np.log(fall) / spacing
    return min(int(np.clip(max(by_rate, by_noise), SHORTEST, LONGEST)), longest)


def _is_cheap(problem: Problem) -> bool:
    return min(problem.matrix.shape) * problem.loss.effort < CHEAP_SIDE
