"""Tests and intervals for a penalised fit's coefficients, allowing for the search."""

from dataclasses import replace

import numpy as np
from scipy.special import ndtr, ndtri, stdtr, stdtrit

from robustsparse.arrays import Floats, Ints
from robustsparse.inference import stand_ins
from robustsparse.inference.core import (
    Core,
    find_core,
    fit_everything,
    group_labels,
    has_rows_to_spare,
    searched,
    start,
)
from robustsparse.inference.quadratic import Point, Pool
from robustsparse.inference.separation import find_separation
from robustsparse.inference.stepwise import DEPENDENT, Regression
from robustsparse.records import record
from robustsparse.solvers.problem import Problem

# A noise column between two true ones can mimic both.
N_STAND_INS = 2
# Each clear effect could be mimicked by about this many columns.
STAND_IN_TESTS = 2
BISECTIONS = 30
# Columns this correlated inflate each other's variance fivefold.
COLLINEAR = 0.9


@record
class Evidence:
    """Estimates of the intercept and then of each selected slope, on the data's scale.

    Attributes
    ----------
    estimates, errors, n_tests : ndarray
        A row for each model in which the coefficients were estimated, the main one
        first. `n_tests` is the number of tests to allow for. NaN means no estimate.
    df : float
        The degrees of freedom of the t distribution; infinite for the normal.
    n_searched : int
        The number of columns that the penalty chose among; 0 for a classical table.
    separating : tuple of int
        The design's columns that separate rows, if that leaves any estimate missing.
    collinear : tuple of int
        The selected columns that nearly repeat one from another group.
    """

    estimates: Floats
    errors: Floats
    n_tests: Floats
    df: float
    n_searched: int
    separating: tuple[int, ...] = ()
    collinear: tuple[int, ...] = ()

    @property
    def statistics(self) -> Floats:
        """Each estimate over its standard error."""
        with np.errstate(divide="ignore", invalid="ignore"):
            return self.estimates / self.errors

    def pvalues(self) -> Floats:
        """Return the largest of the models' p-values, with Bonferroni's correction."""
        statistics = self.statistics
        tails = stdtr(self.df, -statistics * np.sign(statistics[0]))
        return np.minimum(2 * tails * self.n_tests, 1.0).max(axis=0)

    def limits(self, alpha: float) -> tuple[Floats, Floats]:
        """Return the ends of intervals that hold zero unless a p-value is under alpha.

        Each model's interval is conditional on passing the threshold that one of
        `n_tests` null statistics would pass. Far above it, that is the usual interval.
        """
        strict = alpha / 2 / self.n_tests
        errors = self.errors * stdtrit(self.df, strict) / ndtri(strict)
        with np.errstate(divide="ignore", invalid="ignore"):
            both = np.array([1.0, -1.0])[:, None, None] * self.estimates / errors
        threshold = -ndtri(0.5 / self.n_tests)
        margin = np.full(both.shape, -ndtri(alpha / 2))
        step = -ndtri(strict) - margin
        for _ in range(BISECTIONS):
            step /= 2
            tried = margin + step
            effect = both - tried
            passing = ndtr(effect - threshold) + ndtr(-effect - threshold)
            margin = np.where(ndtr(-tried) > alpha / 2 * passing, tried, margin)
        below, above = margin * errors
        return (self.estimates - below).min(axis=0), (self.estimates + above).max(
            axis=0
        )


def weigh(problem: Problem, alpha: float, support: Ints, point: Point) -> Evidence:
    """Return the evidence on a fit; `point` has the coefficients of the `support`."""
    everything = has_rows_to_spare(problem, point.linear)
    pool, point = start(problem, support, point, everything)
    penalized = searched(problem)
    count = int(np.count_nonzero(penalized)) if alpha > 0 else 0
    if count == 0:
        evidence = _classical(pool, point, support)
        return _withhold(evidence, pool, point, np.arange(pool.index.size), support)
    tested = pool.index.searchsorted(support)
    find = fit_everything if everything else find_core
    core = find(pool, point)
    loss = problem.loss.tempered(core.point.linear, core.fit.df)
    if loss is not problem.loss:
        core = find(replace(core.pool, problem=replace(problem, loss=loss)), core.point)
    fit, n_stand_ins = core.fit, 0 if everything else N_STAND_INS
    slopes = (
        stand_ins.estimate(core, tested, n_stand_ins) / problem.matrix.scale[support]
    )
    # Without the weaker columns, the intercept would take in their means.
    selection = Regression(fit.quadratic, fit.members, tested)
    level = np.array(_intercept(core.pool, selection))
    level[1] *= np.sqrt(fit.dispersion)
    values = np.dstack([np.repeat(level[:, None], slopes.shape[1], axis=1), slopes])
    n_tests = np.full(
        values.shape[1:], np.clip(STAND_IN_TESTS * fit.members.size, 1, count)
    )
    n_tests[0] = count
    n_tests[:, np.append(True, ~penalized[support])] = 1
    evidence = _evidence(problem, values, n_tests, fit.df, count)
    evidence = replace(evidence, collinear=_collinear(core, tested))
    return _withhold(evidence, core.pool, core.point, fit.members, support)


def _withhold(
    evidence: Evidence, pool: Pool, point: Point, members: Ints, support: Ints
) -> Evidence:
    """Return the evidence less the estimates that separation leaves undefined.

    Once the members separate all rows, no column has an estimate beside them.
    """
    runaway, complete = find_separation(pool, point, members)
    missing = np.isin(support, pool.index[runaway]) | complete
    if not missing.any():
        return evidence
    blanks = np.where(np.append(True, missing), np.nan, 1.0)
    return replace(
        evidence,
        estimates=evidence.estimates * blanks,
        errors=evidence.errors * blanks,
        separating=tuple(np.sort(pool.index[runaway]).tolist()),
    )


def _collinear(core: Core, tested: Ints) -> tuple[int, ...]:
    index = core.pool.index[tested]
    groups = group_labels(core.pool.problem)[index]
    alike = np.abs(core.fit.quadratic.gram[tested[:, None], tested]) > COLLINEAR
    return tuple(index[(alike & (groups[:, None] != groups)).any(axis=1)].tolist())


def _classical(pool: Pool, point: Point, support: Ints) -> Evidence:
    """Return the usual table; a coefficient that the data cannot fix has none."""
    problem, loss = pool.problem, pool.problem.loss
    quadratic = pool.expand(point)
    fit = Regression(quadratic, np.arange(pool.index.size))
    df, root = fit.df, fit.inverse_root()
    others = np.delete(fit.factor, fit.members, axis=1)
    fixed = (np.abs(root @ others) < np.sqrt(DEPENDENT)).all(axis=1)
    errors = np.full(pool.index.size, np.nan)
    errors[fit.members[fixed]] = np.linalg.norm(root[fixed], axis=1)
    tested, scale = pool.index.searchsorted(support), problem.matrix.scale[support]
    errors = (errors * quadratic.units)[tested] / scale
    errors = np.append(_intercept(pool, fit)[1] if fixed.all() else np.nan, errors)
    if loss.is_likelihood:
        errors *= np.sqrt(quadratic.least_dispersion)
    else:
        errors *= np.sqrt(quadratic.rss / max(df, 1))
    slopes = point.coefs[tested] / scale
    level = point.level - problem.intercept * slopes @ problem.matrix.center[support]
    values = np.array([[np.append(level, slopes)], [errors]])
    return _evidence(problem, values, np.ones(values.shape[1:]), df, 0)


def _intercept(pool: Pool, fit: Regression) -> tuple[float, float]:
    """Return the intercept on the data's scale, and its error at unit dispersion."""
    quadratic, matrix = fit.quadratic, pool.problem.matrix
    means = quadratic.means + matrix.center[pool.index] / matrix.scale[pool.index]
    loadings = (means * quadratic.units)[fit.members] @ fit.inverse_root()
    error = np.hypot.reduce(loadings, initial=quadratic.level_norm)
    return float(quadratic.level - loadings @ fit.effects), error


def _evidence(
    problem: Problem, values: Floats, n_tests: Floats, df: int, n_searched: int
) -> Evidence:
    estimates, errors = values if df > 0 else values * np.nan
    return Evidence(
        estimates=estimates,
        errors=errors,
        n_tests=n_tests,
        df=np.inf if problem.loss.is_likelihood else float(max(df, 1)),
        n_searched=n_searched,
    )
