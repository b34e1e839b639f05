"""The core of a fit: the columns with clear effects, and those that could replace them.

A penalised fit shrinks its coefficients and its selection includes noise, so its own
residuals say little about the errors. The core is refitted without a penalty, and is
small enough not to overfit. With rows to spare, it is simply every column.
"""

from typing import NamedTuple

import numpy as np

from robustsparse.arrays import Bools, Floats, Ints
from robustsparse.design.matrices.tiling import strips
from robustsparse.inference.quadratic import BATCH, Point, Pool, uncentering
from robustsparse.inference.stepwise import DEPENDENT, Regression, grow, prune
from robustsparse.solvers.losses.gaussian import GaussianLoss
from robustsparse.solvers.problem import Problem
from robustsparse.solvers.products import prefers_products

# The chance that some noise column is taken for a clear effect.
LENIENCE = 0.05
# The shortlist has this many columns for each member, and for the residuals.
N_RIVALS, N_OVERLOOKED = 4, 20
# A pass to shortlist columns does not pay for fewer than this.
FEW_COLUMNS = 64
# Least squares has rows to spare with this many for each column; other losses, whose
# tests are only asymptotic, with twice as many. Past the most columns, the search for
# a core is worth its gain in power.
ROWS_PER_COLUMN, MOST_COLUMNS = 5, 200
MOST_ROUNDS, MOST_NEWTON_STEPS = 5, 25
# Newton's method ends within about this many standard errors of the optimum.
CLOSE = 0.03
# The SD of a prior on a likelihood's standardised slopes. It only keeps the point of
# expansion finite under separation; the estimates are a free Newton step from there.
PRIOR_SD = 2.5


class Core(NamedTuple):
    """The core's regression, in a pool of the selected and shortlisted columns."""

    pool: Pool
    point: Point  # Where the loss was expanded.
    fit: Regression
    labels: Ints  # Of the groups, for each column of the pool.


def group_labels(problem: Problem) -> Ints:
    """Return each column's group; an unpenalised column is a group by itself."""
    alone = np.arange(problem.matrix.shape[1])
    if problem.groups is None:
        return alone
    first = problem.groups.max(initial=0) + 1
    return np.where(problem.penalty_weights > 0, problem.groups, first + alone)


def searched(problem: Problem) -> Bools:
    """Tell which columns the penalty chooses among."""
    varies = ~problem.matrix.constant | (uncentering(problem, slice(None)) != 0)
    return (problem.penalty_weights > 0) & varies


def has_rows_to_spare(problem: Problem, linear: Floats) -> bool:
    """Tell whether the model of all columns can be fitted well with no penalty."""
    loss, size = problem.loss, problem.matrix.shape[1]
    rows = float(loss.nobs)
    if loss.is_likelihood:  # Rare events carry the information of few rows.
        rows *= min(loss.curvature(linear).sum(), 1.0)
    if not isinstance(loss, GaussianLoss):
        rows /= 2
    return size <= min(rows / ROWS_PER_COLUMN, MOST_COLUMNS)


def start(
    problem: Problem, support: Ints, point: Point, everything: bool
) -> tuple[Pool, Point]:
    """Return the first pool, and a fit of the `support` as a fit of that pool."""
    size = problem.matrix.shape[1]
    if prefers_products(problem):
        pool = Pool.whole(problem)
    else:
        needed = (problem.penalty_weights == 0) | (everything or size <= FEW_COLUMNS)
        needed[support] = True
        pool = Pool.read(problem, np.flatnonzero(needed))
    coefs = np.zeros(pool.index.size)
    coefs[pool.index.searchsorted(support)] = point.coefs
    return pool, point._replace(coefs=coefs)


def fit_everything(pool: Pool, point: Point) -> Core:
    """Return the core of all columns; of dependent ones, the selected come first."""
    places = np.arange(pool.index.size)
    fit = Regression(pool.expand(point), point.coefs.nonzero()[0], places)
    if pool.block is not None:
        point = _refit(pool, point, fit.members)[0]
        fit = Regression(pool.expand(point), fit.members)
    return Core(pool, point, fit, places)


def find_core(pool: Pool, point: Point) -> Core:
    """Prune a fit to its clear effects, add any that it lacks, and refit."""
    problem = pool.problem
    groups, penalized = group_labels(problem), searched(problem)
    level = LENIENCE / np.count_nonzero(np.bincount(groups[penalized]))
    labels, forced = _renumber(groups[pool.index]), ~penalized[pool.index]
    quadratic, always = pool.expand(point), np.flatnonzero(forced)
    # Past half the rows, noise could pass every test.
    most = (quadratic.df + always.size) // 2
    sizes = np.bincount(labels, (point.coefs / problem.loss.score_scale) ** 2)[labels]
    ranked = np.lexsort((labels, -sizes))
    ranked = ranked[(sizes[ranked] > 0) & ~forced[ranked]][: max(most - always.size, 0)]
    members = prune(Regression(quadratic, always, ranked), labels, forced, level)

    challenged, added = np.empty(0, np.int64), np.empty(0, np.int64)
    for rounds_left in reversed(range(MOST_ROUNDS)):
        if pool.block is not None:
            point, inverse = _refit(pool, point, members)
            fresh = ~np.isin(members, challenged)
            if pool.index.size < groups.size:
                rivals = _shortlist(pool.take(members), point, inverse[fresh])
                wanted = np.isin(groups, groups[rivals])
                wanted[pool.index] = False
                pool, challenged = pool.extended(np.flatnonzero(wanted)), members
                point = point._replace(coefs=np.pad(point.coefs, (0, wanted.sum())))
                labels = _renumber(groups[pool.index])
            quadratic = pool.expand(point)
        fit = Regression(quadratic, members)
        if not rounds_left:
            break
        # What a test has added stays, or two kinds of test could undo each other.
        locked = ~penalized[pool.index]
        locked[added] = True
        grow(fit, labels, level, most)
        added = np.append(added, fit.members[members.size :])
        locked[added] = True
        before, members = members, prune(fit, labels, locked, level)
        if members.size == before.size == fit.members.size:
            break
    return Core(pool, point, fit, labels)


def _renumber(labels: Ints) -> Ints:
    return np.unique(labels, return_inverse=True)[1]


def _refit(pool: Pool, point: Point, members: Ints) -> tuple[Point, Floats]:
    """Return the fit of the members alone, and their inverse curvature up to scale."""
    part, loss = pool.take(members), pool.problem.loss
    precision = loss.is_likelihood / PRIOR_SD**2

    def at(level: float, coefs: Floats) -> tuple[Point, float]:
        linear = level + part.combine(coefs)
        with np.errstate(over="ignore", invalid="ignore"):
            merit = loss.llf(linear) - coefs @ (precision * coefs) / 2
        return Point(level, coefs, linear), float(merit)

    here, merit = at(point.level, point.coefs[members])
    if loss.is_likelihood:
        # Part of a nearly separating fit can be sure and wrong of many rows. There
        # the loss has no curvature, and Newton's method cannot find its way back.
        null = at(0.0, np.zeros(members.size))
        here, merit = (here, merit) if merit >= null[1] else null
    for _ in range(MOST_NEWTON_STEPS):
        quadratic = part.expand(here)
        units = quadratic.units
        prior = (units * np.sqrt(precision * quadratic.least_dispersion)) ** 2
        inverse = np.linalg.inv(quadratic.gram + np.diag(prior + DEPENDENT))
        coefs = units * (inverse @ quadratic.target)
        level = float(quadratic.level - quadratic.means @ coefs)
        for _ in range(10):
            there, new_merit = at(level, coefs)
            if new_merit >= merit:
                break
            level, coefs = (level + here.level) / 2, (coefs + here.coefs) / 2
        else:
            break
        here, before, merit = there, merit, new_merit
        if not merit > before + CLOSE**2 / 2:
            break
    coefs = np.zeros(pool.index.size)
    coefs[members] = here.coefs
    return here._replace(coefs=coefs), inverse * (units / (units.max(initial=0) or 1))


def _shortlist(part: Pool, point: Point, contrasts: Floats) -> Ints:
    """Return the columns most like the residuals, or like a member's own part.

    A row of `contrasts` combines the members into what the others leave of one.
    """
    problem, loss = part.problem, part.problem.loss
    weights, shift = loss.curvature(point.linear), uncentering(problem, slice(None))
    contrasts = np.vstack([np.zeros(part.index.size), contrasts])
    lengths = np.hypot(1.0, shift)
    found: list[Ints] = []
    for batch in strips(len(contrasts), max(BATCH // max(problem.matrix.shape), 8)):
        vectors = part.combine(contrasts[batch])
        if problem.intercept:
            vectors -= (vectors @ weights / weights.sum())[:, None]
        vectors *= weights
        if not found:
            vectors[0] = loss.score(point.linear)
        products = problem.matrix.correlate(vectors)
        for row, total in zip(products, vectors.sum(axis=1), strict=True):
            sizes = np.abs(
                row if problem.intercept else (row + total * shift) / lengths
            )
            sizes[part.index] = 0.0
            count = min(N_RIVALS if found else N_OVERLOOKED, sizes.size)
            found.append(sizes.argpartition(-count)[-count:].copy())
    return np.concatenate(found)
