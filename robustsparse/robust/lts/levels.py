"""Trimmed squares with a factor of many levels, whose effects are swept out.

No two levels share a row. So least squares needs only the other columns' deviations
from their levels' means, and given the slopes each level can seek its effect alone.
A fit is those slopes, and then an effect for each level.
"""

from dataclasses import dataclass
from functools import partial
from typing import Self

import numpy as np
from scipy.linalg import lapack

from robustsparse.arrays import Floats, Ints
from robustsparse.linalg.medians import NORMAL_MAD, medians
from robustsparse.robust.axes import Levels, widest_factor
from robustsparse.robust.concentration import FAR, MOMENTUM, SINGULAR
from robustsparse.robust.fit_sets import best, join
from robustsparse.robust.problem import RobustProblem
from robustsparse.robust.starts import Fits, find_basins, smallest
from robustsparse.robust.whitening import Whitened, whiten
from robustsparse.runtime.jit import kernel, leaf
from robustsparse.runtime.parallel import checkpoint, thread_map

# With fewer dummies than this, or than half the other columns, sweeping saves nothing.
FEWEST_DUMMIES = 32
# A fit's steps on fewer cells than this are mostly Python, which threads cannot share.
THREAD_CELLS = 50_000
# A few outliers can lie closer together than a small level's good rows, and so lower
# the objective. An effect is therefore sought only near its level's median: within
# this many times the largest covered residual.
REACH = 5.0
# In that median, a row this many robust SDs from those of all levels has a smaller
# vote. Two of them still outvote one other row.
UNUSUAL, UNUSUAL_VOTE = 2.5, 0.51
TIE = 1e-9


@dataclass(frozen=True, eq=False)
class SweptFactor:
    """A problem's rows in the order of their levels, and its other columns.

    `columns` has the whitened predictors `others`, and then the response. Level k has
    the rows from `bounds[k]` up to `bounds[k + 1]`.
    """

    problem: RobustProblem
    factor: Levels
    others: Ints
    whitened: Whitened
    columns: Floats
    levels: Ints
    bounds: Ints

    @classmethod
    def find(cls, problem: RobustProblem) -> Self | None:
        """Return the problem's widest factor, if sweeping it out would pay."""
        predictors = problem.predictors
        if len(predictors) < FEWEST_DUMMIES:
            return None
        factor = widest_factor(predictors)
        others = np.setdiff1d(np.arange(len(predictors)), factor.dummies)
        if factor.dummies.size < max(FEWEST_DUMMIES, others.size / 2):
            return None
        # Every level must have an effect of its own, and no more than one.
        has_reference = not factor.levels.all()
        if has_reference != problem.whitened.intercept:
            return None
        if not has_reference and predictors[factor.dummies].min(axis=1).any():
            return None
        whitened, used = whiten(
            predictors[others],
            problem.design.endog,
            intercept=True,
            keep=lambda _: problem.keep,
        )
        order = factor.levels.argsort(kind="stable")
        levels = factor.levels[order] - (not has_reference)
        bounds = levels.searchsorted(np.arange(levels[-1] + 2))
        columns = whitened.columns[1:].take(order, axis=1)
        return cls(problem, factor, others[used], whitened, columns, levels, bounds)

    @property
    def width(self) -> int:
        """The number of slopes."""
        return self.others.size

    def find_basins(
        self, n_starts: int, count: int, rng: np.random.Generator, n_jobs: int | None
    ) -> Fits:
        """Return up to `count` good fits, whose slopes come from pairs of rows.

        The difference of two rows of one level is free of its effect. If bad rows come
        in whole levels, as large a share of the pairs as of the rows is good, and if
        they come singly, the square of that share.
        """
        nobs, width, n_levels = self.levels.size, self.width, self.bounds.size - 1
        order = np.lexsort([rng.random(nobs), self.levels])
        is_pair = self.levels[1:] == self.levels[:-1]
        pairs = np.diff(self.columns[:, order]).compress(is_pair, axis=1)
        spare = pairs.shape[1] - width
        share = (self.problem.keep - width - n_levels) / spare
        slopes = np.zeros((1, 0))
        if width:
            search = partial(find_basins, pairs, summed=True, rng=rng, n_jobs=n_jobs)
            keeps = width + np.ceil(np.array([share, share**2]) * spare).astype(int)
            half = -(-n_starts // 2)
            slopes = join([search(k, n_starts=half, count=count) for k in keeps]).coefs
        coefs = np.pad(slopes, [(0, 0), (0, n_levels)])
        return best(self.concentrate(coefs, steps=3, n_jobs=n_jobs), count)

    def concentrate(self, coefs: Floats, *, steps: int, n_jobs: int | None) -> Fits:
        """Take up to `steps` concentration steps from the slopes of each fit."""
        threads = n_jobs if self.columns.size > THREAD_CELLS else 1
        ends = thread_map(
            partial(self._descend, steps), coefs[:, : self.width], threads
        )
        return Fits._make(map(np.array, zip(*ends, strict=True)))

    def covered_design(self, coef: Floats) -> Floats:
        """Return the slopes' columns on the covered rows, less their levels' means."""
        return self._sweep(self.columns[:-1], self._cover(coef)[0])[0]

    def to_coef(self, coef: Floats) -> Floats:
        """Return a fit in the units of the problem's own whitened columns."""
        problem, (_, dummies) = self.problem, self.factor
        plain = self.whitened.to_params(np.append(0.0, coef[: self.width]))
        effects = plain[0] + self.whitened.unit * coef[self.width :]
        reference = effects[0] if problem.whitened.intercept else 0.0
        low = problem.predictors.min(axis=1)[dummies]
        high = problem.predictors.max(axis=1)[dummies]
        slopes = np.zeros(len(problem.predictors))
        slopes[self.others] = plain[1:]
        slopes[dummies] = (effects[-dummies.size :] - reference) / (high - low)
        first = [reference - slopes[dummies] @ low] * problem.whitened.intercept
        return problem.whitened.to_coef(np.append(first, slopes))

    def _descend(self, steps: int, slopes: Floats) -> tuple[Floats, float, bool]:
        """Return the best fit met, its objective, and whether it has settled."""
        coef = fitted = self._relocate(slopes, 0.0)
        rows, resid = self._cover(coef)
        for step in range(steps):
            checkpoint()
            before, fitted = fitted, self._refit(coef, rows, resid)
            leap = MOMENTUM * (fitted - before)
            # Of ever dearer moves, take the first that gains.
            for move in range(step < 2, 3):
                trial = fitted + leap if move == 0 else fitted
                if move == 2:
                    trial = self._relocate(fitted[: self.width], np.abs(resid).max())
                new_rows, new_resid = self._cover(trial)
                if new_resid @ new_resid < resid @ resid * (1 - 1e-13):
                    break
            else:
                return coef, np.sqrt(np.mean(resid**2)), True
            coef, rows, resid = trial, new_rows, new_resid
        return coef, np.sqrt(np.mean(resid**2)), False

    def _without_slopes(self, slopes: Floats) -> Floats:
        return (self.columns[-1] - slopes @ self.columns[:-1]).clip(-FAR, FAR)

    def _cover(self, coef: Floats) -> tuple[Ints, Floats]:
        """Return the rows nearest a fit, and their residuals."""
        resid = self._without_slopes(coef[: self.width])
        resid -= coef[self.width :][self.levels]
        rows = smallest(np.abs(resid), self.problem.keep)
        return rows, resid[rows]

    def _relocate(self, slopes: Floats, radius: float) -> Floats:
        """Return the fit with these slopes and the effects of `locate_levels`."""
        values, effects = self._without_slopes(slopes), np.zeros(self.bounds.size - 1)
        order = values.argsort()
        middle = values[order[order.size // 2]]
        values -= middle
        sizes = np.abs(values)
        limit = UNUSUAL / NORMAL_MAD * medians(sizes[None])[0]
        votes = np.where(sizes > limit, UNUSUAL_VOTE, 1.0)
        locate_levels(values, order, votes, self.levels, self.bounds, radius, effects)
        return np.append(slopes, middle + effects)

    def _sweep(self, columns: Floats, rows: Ints) -> tuple[Floats, Floats, Ints]:
        """Return some rows less their levels' means, those means and those levels."""
        starts = rows.searchsorted(self.bounds)
        counts = starts[1:] - starts[:-1]
        (present,) = counts.nonzero()
        part, counts = columns.take(rows, axis=-1), counts[present]
        means = np.add.reduceat(part, starts[present], axis=-1) / counts
        part -= means.repeat(counts, axis=-1)
        return part, means, present

    def _refit(self, coef: Floats, rows: Ints, resid: Floats) -> Floats:
        """Return a least-squares fit of some rows; what they leave open stays put."""
        part, means, present = self._sweep(self.columns, rows)
        change, fitted = np.zeros(self.width), coef.copy()
        if self.width:
            design = part[:-1]
            gram = design @ design.T
            gram.flat[:: self.width + 1] += 100 * SINGULAR * (gram.diagonal() + 1)
            change = lapack.dposv(gram, design @ resid)[1]
        slopes = fitted[: self.width] = coef[: self.width] + change
        fitted[self.width + present] = means[-1] - slopes @ means[:-1]
        return fitted


@kernel
def locate_levels(
    values: Floats,
    order: Ints,
    votes: Floats,
    levels: Ints,
    bounds: Ints,
    radius: float,
    out: Floats,
) -> None:
    """Fill `out` with the centre of each level's `values`, which `order` sorts.

    That is their median under the weights `votes` or, given a `radius`, the best point
    near it.
    """
    ascending = np.empty(values.size)
    filled, lead = np.empty(out.size, np.int64), np.empty(out.size)
    for level in range(out.size):
        filled[level], lead[level] = bounds[level], 0.0
    for i in range(values.size):
        lead[levels[i]] += votes[i]
    for i in order:
        level = levels[i]
        ascending[filled[level]] = values[i]
        filled[level] += 1
        # Of two middle values, the one nearer zero is the median.
        is_tied = abs(lead[level]) <= TIE and abs(values[i]) < abs(out[level])
        if lead[level] > TIE or is_tied:
            out[level] = values[i]
        lead[level] -= 2.0 * votes[i]
    for level in range(out.size if radius > 0.0 else 0):
        own = ascending[bounds[level] : bounds[level + 1]]
        out[level] += radius * _densest(own, out[level], radius)


@leaf
def _densest(ascending: Floats, median: float, radius: float) -> float:
    """Return the point with the least sum of squared distances, each capped at one.

    All is measured from the `median` in units of the `radius`, and within `REACH`.
    Overwrites `ascending`.
    """
    first = stop = 0
    for i in range(ascending.size):
        ascending[i] = (ascending[i] - median) / radius
        first += ascending[i] < -REACH
        stop += ascending[i] <= REACH
    last = first
    total = squares = most = center = 0.0
    while first < stop:  # Slide a window of width two along.
        grows = last < stop and ascending[last] - ascending[first] <= 2.0
        value, sign = (ascending[last], 1.0) if grows else (ascending[first], -1.0)
        total, squares = total + sign * value, squares + sign * value * value
        first, last = first + (not grows), last + grows
        if first < last:
            mean = total / (last - first)
            gain = last - first - squares + mean * total
            if gain > most + (-TIE if abs(mean) < abs(center) else TIE):
                most, center = gain, mean
    return center
