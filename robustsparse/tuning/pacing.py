"""How many alphas to solve between two looks at the evidence.

A look costs a round of Python for each fold, and a late one costs fits that were not
needed. Only shapes and solutions count here, so that no answer depends on the clock.
"""

import numpy as np
from scipy.special import ndtri

from robustsparse.path.grids import N_ALPHAS
from robustsparse.path.problem import Problem
from robustsparse.tuning.stopping import Evidence

SHORTEST, FIRST, LONGEST = 3, 17, 33
# With fewer rows or columns than this, even the largest least squares fits cost less
# than the looks that could spare them.
CHEAP_SIDE = 320


def first_leg(problem: Problem) -> int:
    """Return how many alphas to solve before the first look."""
    return N_ALPHAS if _is_cheap(problem) else FIRST


def next_leg(evidence: Evidence) -> int:
    """Return about how many alphas it will take the model to outgrow the best."""
    alphas, sizes, goal = evidence.alphas, evidence.sizes, evidence.large_size
    rest = N_ALPHAS - alphas.size
    if _is_cheap(evidence.problem) or goal > evidence.n_columns:
        return rest if rest > 0 else LONGEST
    wanted = max(abs(goal - sizes[-1]), 1)
    # Growth speeds up, so the recent rate is trusted for only part of the way.
    rate = max(sizes[-1] - sizes[-1 - SHORTEST], 1) / SHORTEST
    by_rate = min(wanted / rate / 2, FIRST)
    # Independent noise would let that many in at this depth; correlated noise, later.
    depth = -ndtri(min(wanted / evidence.thresholds.size, 0.9) / 2)
    by_noise = np.log(max(evidence.depth / depth, 1)) / np.log(alphas[0] / alphas[1])
    length = int(np.clip(max(by_rate, by_noise), SHORTEST, LONGEST))
    return min(length, rest) if rest > 0 else length


def _is_cheap(problem: Problem) -> bool:
    return min(problem.matrix.shape) * problem.loss.effort < CHEAP_SIDE
