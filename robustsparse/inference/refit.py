"""Fitting some columns of a pool without the penalty, by the fit's own loss."""

from dataclasses import replace

import numpy as np

from robustsparse.arrays import Floats, Ints
from robustsparse.inference.quadratic import Point, Pool
from robustsparse.inference.stepwise import DEPENDENT, Regression
from robustsparse.matrices import as_matrix
from robustsparse.path.engine import PathSolver

MOST_STEPS, MOST_HALVINGS = 25, 10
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
    for _ in range(MOST_STEPS):
        quadratic = part.expand(here)
        units = quadratic.units
        ridge = (units * np.sqrt(precision * quadratic.least_dispersion)) ** 2
        gram = quadratic.gram + np.diag(ridge + DEPENDENT)
        coefs = units * np.linalg.solve(gram, quadratic.target)
        level = float(quadratic.level - quadratic.means @ coefs)
        for _ in range(MOST_HALVINGS):
            there, new_merit = at(level, coefs)
            if new_merit >= merit:
                break
            level, coefs = (level + here.level) / 2, (coefs + here.coefs) / 2
        else:
            break
        here, gain, merit = there, new_merit - merit, new_merit
        if loss.is_quadratic or not gain > (CLOSE if prior else CLOSE / 100) ** 2 / 2:
            break
    return pool.adopt(here, members), Regression(quadratic, np.arange(members.size))


def least_squares(pool: Pool, fit: Regression) -> Point:
    """Return the minimum of a regression's quadratic, as a fit of the pool."""
    quadratic, coefs = fit.quadratic, np.zeros(pool.index.size)
    coefs[fit.members] = fit.inverse_root() @ fit.effects * quadratic.units[fit.members]
    level = float(quadratic.level - quadratic.means @ coefs)
    return Point(level, coefs, level + pool.combine(coefs))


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
