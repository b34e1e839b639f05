"""The random effect's share of the variance, by restricted maximum likelihood (REML).

An effect that the estimate leaves out passes for noise or for the random effect, and
so biases it either way. It is therefore made beside the columns whose effects are
clear, which are found by forward selection in turn with it (Segura et al., 2012).
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np
from scipy.linalg import orth
from scipy.special import expit, stdtrit

from robustsparse.arrays import Bools, Floats, Ints
from robustsparse.matrices.whitened import RotatedColumns
from robustsparse.mixed.relatedness import Relatedness
from robustsparse.records import lazy

# Which penalised columns the estimate is made beside. These words are in saved files.
Beside = Literal["none", "clear", "all"]

# The log odds of the share that are tried first. Below the least, the share is zero.
GRID = np.array([-12.0, -4.0, -2.0, 0.0, 2.0, 5.0, 12.0])
# Deviances that differ by less than this, for each row, are equal.
FLAT = 1e-9
# A vector with less than this share of its length left beside others follows from them.
DEPENDENT = 1e-6
# A response with less than this share of its length left is fitted exactly.
EXACT = 1e-12
# An effect is clear at this level, after Bonferroni's correction.
LEVEL = 0.05
# Each round of the search looks closely at this many more columns.
SHORTLIST, MOST_ROUNDS = 64, 12
# The random vectors by which the whitened columns' lengths are judged, to rank them.
PROBES = 48


class Estimate(NamedTuple):
    """A share, and the penalised columns that it was estimated beside.

    The share is zero, for want of an estimate, if the `status` says that the fixed
    columns leave nothing to compare, or that the likelihood does not depend on it.
    """

    share: float
    beside: Ints
    status: Literal["estimated", "exact fit", "flat"]

    @property
    def known(self) -> bool:
        """Whether the data gave the share."""
        return self.status == "estimated"


@dataclass(frozen=True, eq=False)
class RandomEffect:
    """What the full data and every fold need to estimate the share."""

    relatedness: Relatedness
    rotated: RotatedColumns
    penalty_weights: Floats
    beside: Beside = "clear"

    def estimate(self, target: Floats, used: Bools) -> Estimate:
        """Return the share in the `used` rows of a response."""
        members = self._searched[: None if self.beside == "all" else 0]
        found, seen = self.estimate_beside(members, target, used), [members.tolist()]
        if self.beside != "clear" or not self._searched.size:
            return found
        for _ in range(MOST_ROUNDS):
            members = self._clear_effects(found, target, used)
            if members.tolist() in seen:
                break
            seen.append(members.tolist())
            found = self.estimate_beside(members, target, used)
        return found

    def estimate_beside(self, members: Ints, target: Floats, used: Bools) -> Estimate:
        """Return the share beside the unpenalised columns and some others."""
        basis, left = self._regress(0.0, members, target, used)
        nobs = int(np.count_nonzero(used))
        if nobs <= len(basis) + 1 or not left.any():
            return Estimate(0.0, members, "exact fit")
        profile = self.relatedness.profile(np.vstack([basis, left]), used)

        def deviance(odds: float) -> float:
            gram, log_det = profile(_share(odds))
            *fixed, rss = 2 * np.log(np.linalg.cholesky(gram).diagonal())
            return float((nobs - len(basis)) * rss + log_det + sum(fixed))

        odds, known = _least(deviance, FLAT * nobs)
        return Estimate(_share(odds), members, "estimated" if known else "flat")

    def _regress(
        self, share: float, members: Ints, target: Floats, used: Bools
    ) -> tuple[Floats, Floats]:
        """Return a basis of the whitened fixed columns, and the unit residuals."""
        whiten = self.relatedness.whitening(share, used).forward
        target = target * used
        rows = [np.ones(used.size)] * self.rotated.centered
        rows.append(target / (np.abs(target).max() or 1.0))
        given = self.relatedness.forward(np.array(rows))
        columns = self.rotated.columns(np.append(self._free, members))
        fixed = np.vstack([given[:-1], columns])
        fixed = whiten(fixed / _lengths(fixed))
        basis = orth(fixed.T, DEPENDENT).T if len(fixed) else fixed
        response = whiten(given[-1:])
        left = response - (response @ basis.T) @ basis
        left -= (left @ basis.T) @ basis
        is_exact = np.linalg.norm(left) <= EXACT * np.linalg.norm(response)
        return basis, left[0] / _lengths(left)[0] * (not is_exact)

    def _clear_effects(self, last: Estimate, target: Floats, used: Bools) -> Ints:
        """Select afresh among the last effects, and the columns nearest to joining."""
        whitening = self.relatedness.whitening(last.share, used)
        index = self._searched
        if index.size > SHORTLIST:
            left = self._regress(last.share, last.beside, target, used)[1]
            scores = self.rotated.correlate(whitening.backward(left[None]))[0, index]
            best = np.argsort(-np.abs(scores) / self._whitened_lengths, kind="stable")
            index = np.union1d(last.beside, index[best[:SHORTLIST]])
        basis, left = self._regress(last.share, index[:0], target, used)
        columns = self.rotated.columns(index)
        vectors = np.vstack([whitening.forward(columns / _lengths(columns)), left])
        vectors -= (vectors @ basis.T) @ basis
        df = int(np.count_nonzero(used)) - len(basis)
        level = LEVEL / self._searched.size
        return np.sort(index[_select_forward(vectors @ vectors.T, df, level)])

    @lazy
    def _free(self) -> Ints:
        return np.flatnonzero((self.penalty_weights == 0) & self._varies)

    @lazy
    def _searched(self) -> Ints:
        weights = self.penalty_weights
        return np.flatnonzero((weights > 0) & (weights < np.inf) & self._varies)

    @property
    def _varies(self) -> Bools:
        return ~self.rotated.matrix.constant | (self.rotated.shift != 0)

    @lazy
    def _whitened_lengths(self) -> Floats:
        """Roughly, those of the searched columns. They depend on no response."""
        nobs = self.relatedness.roots.size
        whitening = self.relatedness.whitening(0.5, np.ones(nobs, bool))
        probes = np.random.default_rng(0).standard_normal((PROBES, nobs))
        products = self.rotated.correlate(whitening.backward(probes))
        return _lengths(products[:, self._searched].T)[:, 0]


def _share(odds: float) -> float:
    return float(expit(odds)) if odds > GRID[0] else 0.0


def _lengths(vectors: Floats) -> Floats:
    """Return a column of the vectors' lengths, with 1 for a vector of zeros."""
    lengths = np.sqrt(np.vecdot(vectors, vectors))
    return np.where(lengths, lengths, 1.0)[:, None]


def _least(deviance: Callable[[float], float], flat: float) -> tuple[float, bool]:
    """Return the log odds with the least deviance, and whether any differs at all."""
    from scipy.optimize import minimize_scalar

    values = np.array([deviance(odds) for odds in GRID])
    # Near a share of one, rounding is larger.
    if np.ptp(values[:-1]) <= flat:
        return GRID[0], False
    best = int(values.argmin())
    bounds = GRID[max(best - 1, 0)], GRID[min(best + 1, GRID.size - 1)]
    found = minimize_scalar(deviance, bounds=bounds, options={"xatol": 1e-6})
    return found.x if found.fun < values[best] - flat else GRID[best], True


def _select_forward(gram: Floats, df: int, level: float) -> list[int]:
    """Return the columns that pass a t test in turn; the response is the last.

    They take at most half of the degrees of freedom. Overwrites `gram`.
    """
    chosen: list[int] = []
    while 2 * (len(chosen) + 1) <= df and gram[-1, -1] > EXACT:
        sizes, rest = gram.diagonal()[:-1], df - len(chosen) - 1
        gains = gram[-1, :-1] ** 2 / np.where(sizes > 100 * DEPENDENT**2, sizes, np.inf)
        best = int(gains.argmax())
        left = gram[-1, -1] - gains[best]
        if gains[best] * rest <= stdtrit(rest, level / 2) ** 2 * left:
            break
        chosen.append(best)
        gram -= np.outer(gram[best], gram[best] / gram[best, best])
    return chosen
