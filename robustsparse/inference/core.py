"""The base model of a table: all columns, or else the core of those with clear effects.

A penalised fit shrinks its coefficients and its selection includes noise, so its own
residuals say little about the errors. The base model is refitted without a penalty, and
is small enough not to overfit.
"""

from typing import NamedTuple

import numpy as np

from robustsparse.arrays import Bools, Floats, Ints
from robustsparse.inference.quadratic import BATCH, Point, Pool, uncentering
from robustsparse.inference.refit import newton
from robustsparse.inference.stepwise import Regression, Search
from robustsparse.matrices.tiling import strips
from robustsparse.path.problem import Problem

# The chance that some noise column is taken for a clear effect.
LENIENCE = 0.05
# The shortlist has this many columns that are like the residuals. For each member of
# the core it has from the fewest to the most rivals, within a limit for all members.
N_OVERLOOKED, FEWEST_RIVALS, MOST_RIVALS, ALL_RIVALS = 20, 4, 200, 1500
MOST_ROUNDS = 5
# Least squares has rows to spare with this many for each column. Other losses, whose
# tests are only asymptotic, need twice as many, and the usual ten events.
ROWS_PER_COLUMN, EVENTS_PER_COLUMN = 2, 10
# The model of all columns is affordable with this few, or for this many products.
FEW_COLUMNS, MOST_PRODUCTS = 200, 2e10


class Base(NamedTuple):
    """An unpenalised fit of some of a pool's columns, and the expansion there."""

    pool: Pool
    point: Point
    fit: Regression


def group_labels(problem: Problem) -> Ints:
    """Return each column's group; an unpenalised column is a group by itself."""
    alone = np.arange(problem.matrix.shape[1])
    if problem.groups is None:
        return alone
    first = problem.groups.max(initial=0) + 1
    return np.where(problem.penalty_weights > 0, problem.groups, first + alone)


def usable(problem: Problem) -> Bools:
    """Tell which allowed columns add something to the intercept, or to nothing."""
    adds = ~problem.matrix.constant | (uncentering(problem, slice(None)) != 0)
    return adds & problem.allowed


def searched(problem: Problem) -> Bools:
    """Tell which columns the penalty chooses among."""
    return (problem.penalty_weights > 0) & usable(problem)


def suits_full_model(problem: Problem, support: Ints, linear: Floats) -> bool:
    """Tell whether the model of all columns is sound and affordable."""
    loss, size = problem.loss, np.count_nonzero(usable(problem))
    if support.size == size < loss.nobs - 1:  # The fit itself is such a model.
        return True
    if size > FEW_COLUMNS and linear.size * size**2 > MOST_PRODUCTS:
        return False
    if loss.is_quadratic:
        return bool(ROWS_PER_COLUMN * size <= loss.nobs)
    events = loss.informative_rows(linear) / EVENTS_PER_COLUMN
    return bool(size <= min(loss.nobs / (2 * ROWS_PER_COLUMN), events))


def search_in(pool: Pool, design_effect: float) -> Search:
    """Return the rules by which a pool's columns count as clear effects."""
    groups, penalized = group_labels(pool.problem), searched(pool.problem)
    return Search(
        labels=np.unique(groups[pool.index], return_inverse=True)[1],
        forced=~penalized[pool.index],
        level=LENIENCE / max(int(np.count_nonzero(np.bincount(groups[penalized]))), 1),
        design_effect=design_effect,
    )


def fit_everything(problem: Problem, support: Ints, point: Point) -> Base:
    """Expand about a fit in all columns; of dependent ones, the selected come first."""
    pool = Pool.whole(problem)
    point = pool.adopt(point, support)
    return Base(pool, point, Regression(pool.expand(point), support, pool.index))


def find_core(
    problem: Problem, support: Ints, point: Point, design_effect: float
) -> Base:
    """Prune a fit to its clear effects, add any that it lacks, and refit.

    The pool also holds each member's rivals: the columns that could replace it.
    """
    needed = problem.penalty_weights == 0
    needed[support] = True
    pool = Pool.read(problem, np.flatnonzero(needed))
    point = pool.adopt(point, pool.places(support))
    members = search_in(pool, design_effect).start(pool.expand(point), point.coefs)
    groups, challenged, added = group_labels(problem), members[:0], members[:0]
    for rounds_left in reversed(range(MOST_ROUNDS)):
        point, core = newton(pool, point, members, prior=True)
        fresh = ~np.isin(members[core.members], challenged)
        rivals = _shortlist(pool.take(members), point, core, fresh)
        pool = pool.including(np.flatnonzero(np.isin(groups, groups[rivals])))
        point, challenged = point.padded(pool), np.append(challenged, members)
        fit = Regression(pool.expand(point), members)
        if not rounds_left:
            break
        before, members = members, search_in(pool, design_effect).improve(fit, added)
        if set(members) == set(before):
            break
        if not problem.loss.is_quadratic:  # Else score and Wald tests undo each other.
            added = np.append(added, np.setdiff1d(members, before))
    return Base(pool, point, fit)


def _shortlist(part: Pool, point: Point, core: Regression, fresh: Bools) -> Ints:
    """Return the columns most like the residuals, with or without a member's effect.

    `core` is the fit of the columns of `part`, and `fresh` marks its members to try.
    """
    loss, quadratic = part.problem.loss, core.quadratic
    contrasts = core.contrasts()[fresh]
    variances = contrasts[np.arange(len(contrasts)), core.members[fresh]]
    estimates = contrasts @ quadratic.target
    effects = contrasts * (estimates / variances)[:, None]
    effects = np.vstack([np.zeros(part.index.size), effects])
    # A rival's product with them is at least 70% of the member's own.
    own = np.append(0.0, np.abs(estimates) / variances)
    most = np.clip(ALL_RIVALS // len(effects), FEWEST_RIVALS, MOST_RIVALS)
    score = loss.score(point.linear) / loss.score_scale
    found: list[Ints] = []
    for batch in strips(len(effects), max(BATCH // max(part.problem.matrix.shape), 8)):
        vectors = score + part.curved(point, effects[batch] @ part.rows(quadratic))
        sizes = part.correlations(point, vectors)
        for row, size in zip(sizes, own[batch], strict=True):
            close = np.count_nonzero(row > 0.7 * size)
            count = int(np.clip(close, FEWEST_RIVALS, most)) if found else N_OVERLOOKED
            found.append(largest(row, count))
    return np.concatenate(found)


def largest(values: Floats, count: int) -> Ints:
    """Return the positions of up to `count` largest values, in no order."""
    if count >= values.size:
        return np.arange(values.size)
    return values.argpartition(-count - 1)[values.size - count :].copy()
