"""Bringing the base model of a table to its exact solution."""

from typing import NamedTuple

import numpy as np

from robustsparse.arrays import Floats, Ints
from robustsparse.inference.core import Base
from robustsparse.inference.quadratic import Point, Pool
from robustsparse.inference.refit import by_path_engine, least_squares, newton
from robustsparse.inference.separation import find_separation
from robustsparse.inference.stepwise import Regression
from robustsparse.losses.quantile import QuantileLoss

# Ties void a quantile's errors once it moves in steps of this many standard errors.
LARGEST_STEP = 2.0


class Obstacles(NamedTuple):
    """What leaves a base model without some of its estimates or errors.

    `separating` are columns of the design with no finite estimate; if all rows are
    `separated`, no column has one. `tied` says that a quantile lies among ties.
    """

    separating: Ints
    separated: bool = False
    tied: bool = False


def solve(base: Base, *, is_solved: bool, robust: bool) -> tuple[Base, Obstacles]:
    """Return the base model at its optimum, with the derivatives for its errors."""
    pool, point, fit = base
    loss, members = pool.problem.loss, fit.members
    obstacles = Obstacles(members[:0])
    if loss.is_quadratic:
        return Base(pool, least_squares(pool, fit), fit), obstacles
    if isinstance(loss, QuantileLoss):
        point = point if is_solved else by_path_engine(pool, members)
        score = _rank_scores(pool, point, fit)
        obstacles = obstacles._replace(tied=robust and _is_tied(loss, point.linear))
    else:
        if not is_solved:
            point = newton(pool, point, members, prior=True)[0]
        runaway, separated = find_separation(pool, point, members)
        obstacles = Obstacles(np.sort(pool.index[runaway]), separated)
        if loss.is_likelihood and not (is_solved or runaway.size):
            point = newton(pool, point, members, prior=False)[0]
        score = loss.score(point.linear)
    curvature = (loss.observed_curvature if robust else loss.curvature)(point.linear)
    point = point._replace(derivatives=(score, curvature))
    return Base(pool, point, Regression(pool.expand(point), members)), obstacles


def _rank_scores(pool: Pool, point: Point, fit: Regression) -> Floats:
    """Return the check loss's subgradient under which a solution is stationary."""
    loss = pool.problem.loss
    assert isinstance(loss, QuantileLoss)
    score, (free,) = loss.score(point.linear), loss.interpolates(point.linear).nonzero()
    quadratic = pool.take(fit.members).expand(
        point._replace(coefs=np.zeros(fit.members.size))
    )
    columns, pulls = pool.rows(fit.quadratic, free)[fit.members], quadratic.target
    if np.isfinite(quadratic.mass):
        columns = np.vstack([columns, np.ones(free.size)])
        pulls = np.append(pulls, score.sum())
    roots = np.sqrt(loss.weights[free])
    score[free] = -roots * np.linalg.lstsq(columns * roots, pulls)[0]
    return score


def _is_tied(loss: QuantileLoss, linear: Floats) -> bool:
    """Tell whether so many responses tie beside the fit that it moves in large steps.

    A row is beside the fit if no other value of the response lies between the two. To
    pass the c of them that share a value is to move c / sqrt(n q (1 - q)) errors.
    """
    values, codes = np.unique(loss.response - loss.offset, return_inverse=True)
    above = values.searchsorted(linear)
    beside = (codes == above) | (codes == above - 1) | loss.interpolates(linear)
    ties = np.bincount(codes, loss.counts * beside)
    return bool(ties @ (ties - 1) > LARGEST_STEP**2 * loss.nobs * loss.q * (1 - loss.q))
