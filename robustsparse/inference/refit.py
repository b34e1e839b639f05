"""Fitting some columns of a pool without the penalty, by the fit's own loss."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from robustsparse.arrays import Ints
from robustsparse.inference.quadratic import Point, Pool, Quadratic
from robustsparse.inference.stepwise import DEPENDENT, Regression
from robustsparse.losses.base import Loss
from robustsparse.matrices import as_matrix
from robustsparse.path.engine import PathSolver

MOST_STEPS, MOST_HALVINGS = 50, 20
# Newton's method ends after a step of about this many standard errors, or a hundredth
# of that without the prior.
CLOSE = 0.03
# The SD of a prior on a likelihood's standardised slopes, which keeps them finite under
# separation.
PRIOR_SD = 2.5


def newton(
    pool: Pool, point: Point, members: Ints, *, prior: bool
) -> tuple[Point, Regression]:
    """Return the fit of the members alone, and the regression of its last step."""
    part, loss = pool.take(members), pool.problem.loss
    precision = (prior and loss.has_unit_dispersion) / PRIOR_SD**2
    here = part.at(point.level, point.coefs[members])
    if loss.is_likelihood:
        # Part of a nearly separating fit can be sure and wrong of many rows. There
        # the loss has no curvature, and Newton's method cannot find its way back.
        null = part.at(0.0, np.zeros(members.size))
        is_better = _merit(loss, here, precision) >= _merit(loss, null, precision)
        here = here if is_better else null
    least_gain = (CLOSE if prior else CLOSE / 100) ** 2 / 2
    for step in newton_steps(part, here, precision):
        if loss.is_quadratic or not step.gain > least_gain:
            break
    fit = Regression(step.quadratic, np.arange(members.size))
    return pool.adopt(step.point, members), fit


class NewtonStep(NamedTuple):
    """Where a step ends, the expansion that it came from, and what it did.

    `reach` is the most that the undamped step would move a linear predictor.
    """

    point: Point
    quadratic: Quadratic
    gain: float
    reach: float


def newton_steps(part: Pool, here: Point, precision: float) -> Iterator[NewtonStep]:
    """Yield damped Newton steps on all of a pool's columns, under a normal prior."""
    loss = part.problem.loss
    merit = _merit(loss, here, precision)
    for _ in range(MOST_STEPS):
        quadratic = part.expand(here)
        units = quadratic.units
        ridge = (units * np.sqrt(precision * quadratic.least_dispersion)) ** 2
        # The slight pull to the last fit holds a column whose curvature has vanished.
        held = here.coefs / np.where(units > 0, units, np.inf)
        gram = quadratic.gram + np.diag(ridge + DEPENDENT)
        solved = np.linalg.solve(gram, quadratic.target + DEPENDENT * held)
        coefs = np.where(units > 0, units * solved, here.coefs * (not precision))
        there = part.at(float(quadratic.level - quadratic.means @ coefs), coefs)
        reach, gain = float(np.abs(there.linear - here.linear).max()), 0.0
        for _ in range(MOST_HALVINGS):
            if (new_merit := _merit(loss, there, precision)) >= merit:
                here, gain, merit = there, new_merit - merit, new_merit
                break
            there = part.at(
                (here.level + there.level) / 2, (here.coefs + there.coefs) / 2
            )
        yield NewtonStep(here, quadratic, gain, reach)


def _merit(loss: Loss, point: Point, precision: float) -> float:
    with np.errstate(over="ignore", invalid="ignore"):
        return float(
            loss.llf(point.linear) - point.coefs @ (precision * point.coefs) / 2
        )


def least_squares(pool: Pool, fit: Regression) -> Point:
    """Return the minimum of a regression's quadratic, as a fit of the pool."""
    quadratic, coefs = fit.quadratic, np.zeros(pool.index.size)
    coefs[fit.members] = fit.inverse_root() @ fit.effects * quadratic.units[fit.members]
    return pool.at(float(quadratic.level - quadratic.means @ coefs), coefs)


def by_path_engine(pool: Pool, members: Ints) -> Point:
    """Return the exact fit of the members, for a loss that is not smooth."""
    problem, index = pool.problem, pool.index[members]
    matrix = problem.matrix
    if index.size < matrix.shape[1]:
        matrix = as_matrix(matrix.raw_columns(index).T)
    else:
        members = members[index.argsort()]
    free = replace(problem, matrix=matrix, penalty_weights=np.zeros(index.size))
    solver = PathSolver([free], tol=1e-8, n_jobs=1)
    solver.advance(np.zeros(1))
    (solutions,) = solver.paths()
    coefs, level = solutions.coefs.toarray()[0], float(solutions.intercepts[0])
    linear = level + matrix.multiply(solutions.coefs)[0]
    return pool.adopt(Point(level * problem.intercept, coefs, linear), members)
