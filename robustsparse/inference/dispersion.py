"""Estimating a family's own parameter, such as the negative binomial's dispersion.

It is the maximum likelihood estimate, jointly with the coefficients of a model that has
no penalty: that of all columns where there are rows to spare, and else that of the
clear effects. A penalised fit's own residuals would not do. A smaller dispersion lets
more columns in, which makes it smaller still.
"""

from dataclasses import replace

import numpy as np
from scipy.linalg.blas import dnrm2
from scipy.special import ndtri

from robustsparse.arrays import Floats, Ints
from robustsparse.inference import core
from robustsparse.inference.quadratic import Point, Pool
from robustsparse.inference.refit import newton
from robustsparse.losses.families.family import Family
from robustsparse.path.engine import PathSolver
from robustsparse.path.problem import Problem
from robustsparse.penalties import MCP

# With this many rows for each column, the full model's estimate has little bias.
ROWS_PER_COLUMN = 10
# The number of columns with no effect that are expected among the clear effects.
FALSE_ENTRIES = 0.3
MOST_SEARCHES, MOST_TURNS = 8, 50
# The turns end once the parameter moves by less than this share.
SETTLED = 1e-7


def estimate_parameter(problem: Problem, *, in_full: bool = False) -> Family:
    """Return the problem's loss with its parameter estimated.

    `in_full` asks for the model of all columns, however few the rows are.
    """
    loss, usable, searched = problem.loss, core.usable(problem), core.searched(problem)
    assert isinstance(loss, Family)
    nobs, size = problem.matrix.shape[0], np.count_nonzero(usable)
    is_cheap = size <= core.FEW_COLUMNS or nobs * size**2 <= core.MOST_PRODUCTS
    if (
        in_full
        or not searched.any()
        or (ROWS_PER_COLUMN * size <= loss.nobs and is_cheap)
    ):
        return _fit_jointly(problem, loss, np.flatnonzero(usable))[0]
    members = free = np.flatnonzero(usable & ~searched)
    tried = set[bytes]()
    while members.tobytes() not in tried and len(tried) < MOST_SEARCHES:
        tried.add(members.tobytes())
        loss, linear = _fit_jointly(problem, loss, members)
        members = np.union1d(free, _clear_effects(problem, loss, linear, members.size))
    return loss


def _fit_jointly(problem: Problem, loss: Family, index: Ints) -> tuple[Family, Floats]:
    """Fit some columns and the parameter by turns; return the loss and the fit."""
    pool, members = Pool.read(problem, index), np.arange(index.size)
    level = loss.origin() * problem.intercept
    point = Point(level, np.zeros(index.size), np.full(loss.weights.size, level))
    for _ in range(MOST_TURNS):
        pool = replace(pool, problem=replace(problem, loss=loss))
        point = newton(pool, point, members, prior=False)[0]
        before, loss = loss, loss.with_likeliest_parameter(point.linear)
        if abs(loss.parameter / before.parameter - 1) < SETTLED:
            break
    return loss, point.linear


def _clear_effects(problem: Problem, loss: Family, linear: Floats, size: int) -> Ints:
    """Return the columns that MCP selects just above the noise of a fit of `size`."""
    searched = core.searched(problem)
    noise = dnrm2(loss.score(linear) / np.sqrt(np.maximum(loss.counts, 1)))
    noise = max(noise, np.sqrt(loss.curvature(linear).sum() / loss.nobs))
    noise *= np.sqrt(loss.nobs / max(loss.nobs - size - 1, 1))
    alpha = -ndtri(FALSE_ENTRIES / 2 / np.count_nonzero(searched)) * noise
    weights = np.where(searched, 1.0, problem.penalty_weights)
    sparse = Problem(problem.matrix, loss, MCP(), weights, intercept=problem.intercept)
    most = int(np.count_nonzero(weights == 0)) + max(loss.nobs // 4, 1)
    solver = PathSolver([sparse], tol=1e-4, max_selected=most, n_jobs=1)
    solver.advance(np.geomspace(max(solver.alpha_max, alpha), alpha, 10))
    (path,) = solver.paths()
    return path.coefs[-1:].indices.astype(np.int64)
