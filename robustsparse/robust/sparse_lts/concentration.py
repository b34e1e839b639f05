"""Concentration steps from many starts, for penalised least trimmed squares."""

import math
from typing import NamedTuple

import numpy as np

from robustsparse.arrays import Bools, Floats, Ints
from robustsparse.linalg.order import kth_smallest, mark_smallest, sum_smallest_squares
from robustsparse.path.descent.newton import forget_factor
from robustsparse.path.descent.screening import activate, scan
from robustsparse.penalties.thresholds import LASSO
from robustsparse.robust.sparse_lts.perturbation import (
    factor_used,
    find_growth,
    perturb,
)
from robustsparse.robust.sparse_lts.products import update_gram
from robustsparse.robust.sparse_lts.subset_fits import (
    FitOptions,
    SubsetFit,
    find_gradient,
    find_residuals,
    load,
    solve,
)
from robustsparse.runtime.jit import bundle, kernel, leaf

# The stages of a start. A seed is a few rows and a guess is coefficients: the rows
# nearest to the seed's lasso fit, or to the guess, begin a trial. The best trials are
# chosen, and run until another step would change nothing: they have then settled.
SEED, GUESS, TRIAL, CHOSEN, SETTLED = range(5)
# The steps of a trial, and enough steps to stand for as many as it takes.
TRIAL_STEPS, TO_THE_END = 2, 1000
# The fewest groups that may join the working set in one step.
NEWCOMERS = 8
# Multiplications after which the kernel returns, so that Python can see Ctrl-C.
WORK_LIMIT = 5e8


@bundle
class Starts(NamedTuple):
    """Coefficients and the rows to fit next, with a row of each array for a start.

    `keys` tell subsets apart, and `steps_left` is the work to do. A start that
    was dropped, or has taken no step, has an infinite objective.
    """

    coefs: Floats
    subsets: Bools
    objectives: Floats
    keys: Floats
    stages: Ints
    steps_left: Ints


@leaf
def is_known(starts: Starts, key: float, objective: float) -> bool:
    """Tell whether a start has settled on these rows, and is as good."""
    for k in range(starts.keys.size):
        same = starts.keys[k] == key and starts.stages[k] == SETTLED
        if same and starts.objectives[k] <= objective * (1.0 + 1e-12):
            return True
    return False


@leaf
def concentrate(
    fit: SubsetFit, options: FitOptions, starts: Starts, k: int, budget: float
) -> float:
    """Fit start `k`'s subset and keep the nearest rows, for the steps that it owes.

    No step raises the objective. Columns join the working set at the first step, and
    once the rows stay the same. Returns what is left of `budget`, or minus infinity for
    want of slots.
    """
    q, block, screen, sample = fit.q, fit.block, fit.screen, fit.sample
    coef, subset, keep = starts.coefs[k], starts.subsets[k], sample.keep
    if starts.stages[k] == SEED:
        coef = screen.last  # Spare, since every scan is thorough.
        for j in range(coef.size):
            coef[j] = 0.0
        options = FitOptions(options.alpha, LASSO, options.tolerance, options.max_iter)
    if not load(q, block, screen, coef):
        return -np.inf
    find_residuals(fit)
    edge, first, still = 1.0, True, False
    while starts.steps_left[k] > 0 and (budget > 0.0 or still):
        penalty = np.inf
        if starts.stages[k] != GUESS:
            count, total = 0, 0.0
            for i in range(subset.size):
                count += subset[i]
            for i in range(subset.size):
                fit.scores[i] = fit.resid[i] * (1.0 / count) if subset[i] else 0.0
                total += fit.scores[i]
            # A pass over every column is the dearest part, and seldom finds any later.
            if first or still:
                found = scan(
                    block, screen, fit.scores, total, 0.0, options.alpha,
                    options.tolerance, NEWCOMERS + q.counts.entered // 8, True,
                )  # fmt: skip
                if still and found == 0:
                    starts.stages[k], starts.steps_left[k] = SETTLED, 0
                    break
                if budget <= 0.0:
                    break
                for place in range(found):
                    if not activate(q, block, screen, screen.waiting[place]):
                        return -np.inf
            first = False
            update_gram(q, screen, fit.products, subset)
            find_gradient(fit, total)
            penalty = solve(q, options)
            find_residuals(fit)
            budget -= coef.size * subset.size + q.counts.slots**2 * (
                keep + q.counts.slots
            )

        edge = kth_smallest(fit.sizes, keep - 1, edge, fit.factors)
        mark_smallest(fit.sizes, keep, edge, subset)
        if starts.stages[k] < TRIAL:
            starts.stages[k] = TRIAL
            break
        value = sum_smallest_squares(fit.sizes, keep, edge) / (2 * keep) + penalty
        key = 0.0
        for i in range(subset.size):
            key += sample.noise[i] * subset[i]
        for slot in range(q.counts.slots):
            coef[screen.column[slot]] = q.coef[slot]
        # Rounding can trade tied rows for ever, and gain nothing.
        still = key == starts.keys[k] or value >= starts.objectives[k]
        starts.objectives[k], starts.keys[k] = value, key
        starts.steps_left[k] -= 1
        if is_known(starts, key, value):
            starts.objectives[k], starts.steps_left[k] = np.inf, 0
    return budget


@leaf
def rank(starts: Starts, order: Ints) -> None:
    """Fill `order` with the starts, best first."""
    objectives = starts.objectives
    for k in range(order.size):
        place = k
        while place > 0 and objectives[order[place - 1]] > objectives[k]:
            order[place] = order[place - 1]
            place -= 1
        order[place] = k


@leaf
def choose(starts: Starts) -> bool:
    """Choose the best trial and drop the others; tell if there was one."""
    chosen, least = -1, np.inf
    for k in range(starts.keys.size):
        if starts.stages[k] == TRIAL:
            if starts.objectives[k] < least:
                chosen, least = k, starts.objectives[k]
            starts.objectives[k] = np.inf
    if chosen >= 0:
        starts.objectives[chosen] = least
        starts.stages[chosen], starts.steps_left[chosen] = CHOSEN, TO_THE_END
    return chosen >= 0


@leaf
def replace_with_perturbed(
    fit: SubsetFit,
    starts: Starts,
    parent: int,
    replaced: Ints,
    draws: Floats,
) -> None:
    """Turn some starts into perturbations of `parent`, which must be loaded."""
    subset, growth = starts.subsets[parent], fit.scores
    find_residuals(fit)
    update_gram(fit.q, fit.screen, fit.products, subset)
    forget_factor(fit.q)
    used = factor_used(fit)
    find_growth(fit, used, subset, growth)
    square = 0.0
    for i in range(subset.size):
        square += fit.products.weights[i] * fit.resid[i] * fit.resid[i]
    for place in range(replaced.size):
        k, spread = replaced[place], math.sqrt(square)
        perturb(fit, used, growth, spread, draws[place], starts.subsets[k])
        for j in range(starts.coefs.shape[1]):
            starts.coefs[k, j] = starts.coefs[parent, j]
        starts.objectives[k], starts.keys[k] = np.inf, np.inf
        starts.stages[k], starts.steps_left[k] = TRIAL, TRIAL_STEPS


@kernel
def explore(
    fit: SubsetFit, options: FitOptions, starts: Starts, draws: Floats
) -> tuple[int, bool, bool]:
    """Take the steps that the starts owe, and then perturb the best of them by turns.

    `draws` is (turns, perturbations, `DRAWS`). A turn's perturbations replace the worst
    starts, and the best of those trials runs to its end. Overwrites `starts`.

    Returns the turns begun, whether all is done, and whether the working set needs more
    room. Call again with the other turns to go on.
    """
    order = np.empty(starts.keys.size, np.int64)
    turn, budget = 0, WORK_LIMIT
    while True:
        # Seeds go first, as they have a working set of their own.
        for visit in range(2 * order.size):
            k = visit % order.size
            while starts.steps_left[k] > 0 and (visit > k or starts.stages[k] == SEED):
                if budget <= 0.0:
                    return turn, False, budget == -np.inf
                budget = concentrate(fit, options, starts, k, budget)
        if draws.shape[1] > 0 and choose(starts):
            continue
        if turn == len(draws):
            return turn, True, False

        rank(starts, order)
        carried = order.size - draws.shape[1]
        # Every other turn goes to the best, and the rest to each in order.
        parent = order[turn % 2 * (turn // 2) % carried]
        parent = parent if starts.objectives[parent] < np.inf else order[0]
        if not load(fit.q, fit.block, fit.screen, starts.coefs[parent]):
            return turn, False, True
        replace_with_perturbed(fit, starts, parent, order[carried:], draws[turn])
        turn += 1
