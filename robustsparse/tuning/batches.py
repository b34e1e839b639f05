"""How many alphas to solve between two tests of the stopping rule.

A test costs a round of Python for each fold, and a late one costs fits that were not
needed. Only shapes and solutions count here, so that no answer depends on the clock.
"""

import numpy as np
from scipy.special import ndtr

from robustsparse.arrays import Floats
from robustsparse.path.budgets import fits_gram
from robustsparse.path.grids import N_ALPHAS
from robustsparse.path.problem import Problem
from robustsparse.tuning.stopping_rule import GROWTH, StoppingRule

SHORTEST, FIRST, LONGEST = 3, 17, 33
# A test costs about as much as this many multiplications in each fold.
TEST_COST = 5e6


def first_batch(problem: Problem) -> int:
    """Return how many alphas to solve before the first test."""
    typical = np.array(min(problem.matrix.shape) / 3)
    count = max(int(TEST_COST / _cost(problem, typical)), FIRST)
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
    forecast = _forecast_sizes(rule, spacing * np.arange(1, longest + 1))
    by_noise = np.searchsorted(forecast, goal)
    count = int(np.clip(max(by_rate, by_noise), SHORTEST, LONGEST))
    costs = _cost(rule.problem, np.maximum(forecast, goal)).cumsum()
    return min(max(count, int(costs.searchsorted(TEST_COST))), longest)


def _forecast_sizes(rule: StoppingRule, falls: Floats) -> Floats:
    """Return the sizes after some falls in log alpha, if independent noise came in.

    Correlated noise comes in later.
    """
    levels = np.median(rule.thresholds) * np.exp(-falls) / max(rule.noise, 1e-300)
    entering = 2 * ndtr(-levels) * rule.thresholds.size
    return np.minimum(rule.sizes[-1] + entering, rule.n_columns)


def _cost(problem: Problem, selected: Floats) -> Floats:
    """Return the multiplications in fits of so many columns."""
    nobs, size = problem.matrix.shape
    selected = np.minimum(selected, nobs)
    if problem.loss.is_quadratic and fits_gram(problem.matrix):
        nobs = size
    steps = problem.loss.effort * selected * (3 * nobs + 10 * selected)
    # Passes are matrix products, and ten times as fast as a solver's steps.
    return steps + nobs * size / 10 + 1
