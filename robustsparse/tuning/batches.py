"""How many alphas to solve between two tests of the stopping rule.

A test costs a round of Python for each fold, and a late one costs fits that were not
needed. Only shapes and solutions count here, so that no answer depends on the clock.
"""

import numpy as np
from scipy.special import ndtri

from robustsparse.path.budgets import fits_gram
from robustsparse.path.grids import N_ALPHAS
from robustsparse.path.problem import Problem
from robustsparse.tuning.stopping_rule import GROWTH, StoppingRule

SHORTEST, FIRST, LONGEST = 3, 17, 33
# A test costs about as much as this many multiplications in each fold.
TEST_COST = 5e6


def first_batch(problem: Problem) -> int:
    """Return how many alphas to solve before the first test."""
    count = max(_worth_a_test(problem, min(problem.matrix.shape) / 3), FIRST)
    return count if count < N_ALPHAS - LONGEST else N_ALPHAS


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
    if goal > rule.n_columns:
        return longest
    wanted = goal - sizes[-1]
    # Growth speeds up, so the recent rate is trusted for only part of the way.
    rate = max(sizes[-1] - sizes[-1 - SHORTEST], 1) / SHORTEST
    by_rate = min(wanted / rate / 2, FIRST)
    # Independent noise would let that many in at this level; correlated noise, later.
    level = -ndtri(min(wanted / rule.thresholds.size, 0.9) / 2) * rule.noise
    fall = max(np.median(rule.thresholds) / max(level, 1e-300), 1)
    by_noise = np.log(fall) / spacing
    count = int(np.clip(max(by_rate, by_noise), SHORTEST, LONGEST))
    return min(max(count, _worth_a_test(rule.problem, goal)), longest)


def _worth_a_test(problem: Problem, selected: float) -> int:
    """Return how many fits of so many columns cost as much as a test."""
    nobs, size = problem.matrix.shape
    if problem.loss.is_quadratic and fits_gram(problem.matrix):
        nobs = size
    steps = problem.loss.effort * selected * (3 * nobs + 10 * selected)
    # Passes are matrix products, and ten times as fast as a solver's steps.
    return int(TEST_COST / (steps + nobs * size / 10 + 1))
