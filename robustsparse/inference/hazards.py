"""The test of proportional hazards of Grambsch and Therneau (1994).

It is the score test of adding each column times a function of time, at the fit of the
columns without a penalty, as in R's ``survival::cox.zph``.
"""

from dataclasses import replace
from typing import NamedTuple, cast

import numpy as np
from scipy.linalg import pinvh
from scipy.special import chdtrc

from robustsparse.arrays import Floats, Ints
from robustsparse.inference.quadratic import Pool
from robustsparse.inference.refit import newton
from robustsparse.losses.cox.loss import CoxLoss
from robustsparse.losses.cox.risk_sets import risk_set_sums
from robustsparse.path.problem import Problem

TRANSFORMS = ("km", "rank", "identity", "log")
# A direction with less than this share of the information has none.
SINGULAR = 1e-9


class LifeTable(NamedTuple):
    """At each distinct time, the weight that is at risk and the weight that dies."""

    times: Floats
    at_risk: Floats
    deaths: Floats

    @classmethod
    def of_rows(
        cls, time: Floats, status: Floats, entry: Floats | None, weights: Floats
    ) -> "LifeTable":
        """Tabulate rows that are at risk over (entry, time]."""
        times, place = np.unique(time, return_inverse=True)
        moves = np.bincount(place, weights)
        if entry is not None:
            last_absent = np.searchsorted(times, entry, side="right")
            moves -= np.bincount(last_absent, weights, times.size + 1)[1:]
        deaths = np.bincount(place, weights * status).astype(float)
        return cls(times, np.maximum(moves[::-1].cumsum()[::-1], deaths), deaths)

    def survival(self) -> Floats:
        """Return Kaplan and Meier's estimate just after each time."""
        hazards = self.deaths / np.where(self.deaths, self.at_risk, 1.0)
        return np.cumprod(1 - hazards, dtype=float)


class Drift(NamedTuple):
    """The evidence that some standardised columns' effects change with time.

    Attributes
    ----------
    coefs : ndarray
        The constant effects, without a penalty.
    score, variance : ndarray
        For each column times the transformed time, given the constant effects.
    deaths, places, residuals : ndarray
        Each death's row and its transformed time, and for each column its scaled
        Schoenfeld residual, which estimates the effect at that time.
    """

    coefs: Floats
    score: Floats
    variance: Floats
    deaths: Ints
    places: Floats
    residuals: Floats

    def test(self, columns: Ints) -> tuple[float, int, float]:
        """Return the statistic, its degrees of freedom and its p-value."""
        block, score = self.variance[np.ix_(columns, columns)], self.score[columns]
        inverse, rank = pinvh(block, atol=SINGULAR, rtol=0, return_rank=True)
        statistic = float(score @ inverse @ score) if rank else np.nan
        return statistic, rank, float(chdtrc(rank, statistic))


def measure_drift(
    problem: Problem, start: Floats, entry: Floats | None, transform: str
) -> Drift:
    """Fit all the problem's columns from the coefficients `start`, and score them."""
    loss, every = cast(CoxLoss, problem.loss), np.arange(start.size)
    pool = Pool.read(problem, every)
    point = newton(pool, pool.at(0.0, start), every, prior=False)[0]
    columns, sets = problem.matrix.columns(every), loss.risk_sets
    deaths = sets.death_row.astype(np.int64)
    places = _transformed_times(loss, entry, transform)[deaths]
    clock = (places - places.mean()) / (places.std() or 1.0)

    def information(power: int) -> Floats:
        # The Hessian is a sum over deaths, each with its weight.
        timed, weights = replace(loss), sets.death_weight * clock**power
        vars(timed)["risk_sets"] = sets._replace(death_weight=weights)
        return loss.nobs * timed.hessian_product(point.linear, columns) @ columns.T

    at, means = loss.evaluate(point.linear)[1], np.empty((start.size, deaths.size))
    risk_set_sums(sets, columns * at.risk, means, at.scratch)
    means /= at.at_risk
    terms = loss.weights[deaths] * columns[:, deaths] - sets.death_weight * means
    plain, mixed, timed = map(information, range(3))
    inverse = pinvh(plain, rtol=SINGULAR)
    score = loss.nobs * (terms @ clock - mixed @ inverse @ terms.sum(axis=1))
    # Tied deaths share their risk sets' means, so their order does not matter.
    slots = sets.death_slot.astype(np.int64)
    firsts = np.flatnonzero(np.diff(slots, prepend=-1))
    shared = np.add.reduceat(means, firsts, axis=1) / np.bincount(slots)
    events = loss.nobs * sets.death_weight.sum()
    scaled = events * inverse @ (columns[:, deaths] - shared[:, slots])
    return Drift(
        coefs=point.coefs,
        score=score / np.sqrt(events),
        variance=(timed - mixed @ inverse @ mixed) / events,
        deaths=deaths,
        places=places,
        residuals=point.coefs[:, None] + scaled,
    )


def smooth_residuals(
    places: Floats, residuals: Floats, weights: Floats, counts: Floats
) -> tuple[Floats, Floats, Floats]:
    """Return a grid, a cubic through the residuals on it, and its standard error."""
    grid = np.linspace(places.min(), places.max(), 60)
    degree = min(3, np.unique(places).size - 1)
    basis, on_grid = (
        np.vander((x - grid.mean()) / (np.ptp(grid) or 1.0), degree + 1)
        for x in (places, grid)
    )
    roots = np.sqrt(weights)
    solver = np.linalg.pinv(basis * roots[:, None]) * roots
    coefs = solver @ residuals
    parts = solver * (residuals - basis @ coefs) / np.sqrt(counts)
    variances = np.sum(on_grid @ (parts @ parts.T) * on_grid, axis=1)
    return grid, on_grid @ coefs, np.sqrt(variances.clip(0))


def _transformed_times(loss: CoxLoss, entry: Floats | None, transform: str) -> Floats:
    time = loss.times.time
    if transform == "identity":
        return time
    if transform == "log":
        if time[loss.response > 0].min() <= 0:
            raise ValueError('transform="log" needs event times above zero')
        return np.log(np.where(time > 0, time, 1.0))
    place = np.unique(time, return_inverse=True)[1]
    if transform == "rank":
        counts = np.bincount(place, loss.counts)
        return (counts.cumsum() - (counts - 1) / 2)[place]
    # As in R, this curve pools the strata and ignores the case weights.
    survival = LifeTable.of_rows(time, loss.response, entry, loss.counts).survival()
    return 1 - np.append(1.0, survival)[place]
