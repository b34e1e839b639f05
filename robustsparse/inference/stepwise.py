"""Least squares on a growing or shrinking set of a quadratic's columns."""

import copy
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from scipy.linalg.blas import dtrsm
from scipy.linalg.lapack import dpotrf, dpstrf, dtrtri
from scipy.special import chdtri

from robustsparse.arrays import Bools, Floats, Ints
from robustsparse.inference.quadratic import Quadratic

# A column with less than this share of its variance left by others depends on them.
DEPENDENT = 1e-11
MOST_SWAPS = 20


class Regression:
    """Every column of a quadratic, and its response, regressed on the `members`.

    Attributes
    ----------
    factor, effects
        The columns and the response in an orthonormal basis of the members.
    score, left
        Each column's product with the residuals, and its own variance left.
    """

    def __init__(self, quadratic: Quadratic, *batches: Ints) -> None:
        self.quadratic, self.members = quadratic, np.empty(0, np.int64)
        self.factor, self.effects = np.empty((0, quadratic.target.size)), np.empty(0)
        self.score, self.left = quadratic.target, quadratic.gram.diagonal()
        for batch in batches:
            self.add(batch)

    def add(self, places: Ints) -> None:
        """Make members of some columns, less those that depend on the others."""
        places = places[self.left[places] > DEPENDENT]
        if places.size == 0:
            return
        rows = self.residual_products(places)
        root, order, rank, _ = dpstrf(rows[:, places], tol=DEPENDENT)
        root, order = root[:rank, :rank], order[:rank] - 1
        rows = np.column_stack([rows[order], self.score[places[order]]])
        rows = dtrsm(1.0, root, rows.T, side=1).T
        factor, effects = rows[:, :-1], rows[:, -1]
        self.members = np.append(self.members, places[order])
        self.factor = np.vstack([self.factor, factor])
        self.effects = np.append(self.effects, effects)
        self.score = self.score - effects @ factor
        self.left = self.left - np.einsum("ij,ij->j", factor, factor)
        self.left[self.members] = 0.0

    def residual_products(self, places: Ints) -> Floats:
        """Return what is left of some rows of the Gram matrix."""
        return self.quadratic.gram[places] - self.factor[:, places].T @ self.factor

    def inverse_root(self) -> Floats:
        """Return R such that R R' inverts the members' Gram matrix."""
        root = np.triu(self.factor[:, self.members])
        return dtrtri(root)[0] if root.size else root

    def contrasts(self, places: Ints | None = None) -> Floats:
        """Return the combinations of columns that estimate some members' coefficients.

        Each times the quadratic's `target` is the estimate. Other columns get zeros.
        """
        places, root = self.members if places is None else places, self.inverse_root()
        contrasts = np.zeros((places.size, self.score.size))
        contrasts[:, self.members] = (places[:, None] == self.members) @ root @ root.T
        return contrasts

    def replacements(self) -> tuple[Floats, Floats]:
        """Return what every column would gain in each member's place.

        Also return its correlation with that member, given the others.
        """
        root = self.inverse_root()
        root = root / np.linalg.norm(root, axis=1, keepdims=True)
        freed = root @ self.factor
        score = self.score + (root @ self.effects)[:, None] * freed
        left = self.left + freed**2
        left[left <= DEPENDENT] = np.inf
        return score**2 / left, freed / np.sqrt(left)

    @property
    def df(self) -> int:
        """The residuals' degrees of freedom."""
        return self.quadratic.df - self.members.size

    @property
    def rss(self) -> float:
        """The residual sum of squares."""
        return float(self.quadratic.total - self.effects @ self.effects)


@dataclass(frozen=True)
class Search:
    """A stepwise search for the groups of a quadratic's columns that pass a test.

    `labels` numbers the groups, and the `forced` columns always stay. Each test is at
    `level`, after its statistic is divided by the `design_effect`.
    """

    labels: Ints
    forced: Bools
    level: float
    design_effect: float

    def start(self, quadratic: Quadratic, coefs: Floats) -> Ints:
        """Return those of a fit's columns that pass, and the forced ones."""
        always, labels = np.flatnonzero(self.forced), self.labels
        sizes = np.bincount(labels, np.abs(coefs))[labels]
        ranked = np.lexsort((labels, -sizes))
        ranked = ranked[(sizes[ranked] > 0) & ~self.forced[ranked]]
        room = max(self._most(quadratic) - always.size, 0)
        return self._prune(Regression(quadratic, always, ranked[:room]))

    def improve(self, fit: Regression, proven: Ints) -> Ints:
        """Return the members after adding, swapping and pruning; the `proven` stay."""
        fit = copy.copy(fit)
        self._grow(fit)
        forced = self.forced.copy()
        forced[proven] = True
        return replace(self, forced=forced)._prune(self._swap(fit))

    def _most(self, quadratic: Quadratic) -> int:
        """Return the size of model past which noise could pass every test."""
        return (quadratic.df + int(np.count_nonzero(self.forced))) // 2

    @property
    def _prices(self) -> Floats:
        """The critical chi-squared of a group, by its width."""
        widths = np.arange(np.bincount(self.labels).max(initial=0) + 1)
        return self.design_effect * chdtri(widths, self.level)

    def _prune(self, fit: Regression) -> Ints:
        """Return the members that are worth their test, groups as wholes.

        Members leave from the weakest to the last, and the best set on the way wins. To
        stop at the first set with no weak member would keep an overfitted one, whose
        tiny residuals make every member look strong.
        """
        quadratic, members = fit.quadratic, fit.members
        prices = self._prices
        best, merit, best_merit = members, 0.0, 0.0
        root, effects = fit.inverse_root(), fit.effects
        while (free := np.flatnonzero(~self.forced[members])).size:
            rss, size = quadratic.total - effects @ effects, members.size
            rows = root[free]
            group, widths, losses = _group_sums(
                self.labels[members[free]],
                rows @ effects,
                np.einsum("ij,ij->i", rows, rows),
                partial(_grams, rows),
            )
            margins = _evidence(quadratic, losses, rss, size) - prices[widths]
            n_leaving = max(1, (np.count_nonzero(margins < 0) or margins.size) // 4)
            leaving = np.zeros(margins.size, bool)
            leaving[margins.argsort(kind="stable")[:n_leaving]] = True
            members = np.delete(members, free[leaving[group]])
            root = quadratic.gram[members[:, None], members]
            root = dtrtri(dpotrf(root)[0])[0] if members.size else root
            before, effects = effects, quadratic.target[members] @ root
            # As if they left one by one, with equal shares of the loss.
            share = (before @ before - effects @ effects) / n_leaving
            for width in widths[leaving]:
                merit += prices[width] - _evidence(quadratic, share, rss, size)
                rss, size = rss + share, size - width
            if merit > best_merit:
                best, best_merit = members, merit
        return best

    def _grow(self, fit: Regression) -> None:
        """Add the groups that pass, the strongest first."""
        quadratic, prices = fit.quadratic, self._prices

        def blocks(index: Ints) -> Floats:
            index = outside[index]
            known = fit.factor.T[index]
            whole = quadratic.gram[index[:, :, None], index[:, None]]
            ridge = DEPENDENT * np.eye(index.shape[1])
            return whole - known @ known.transpose(0, 2, 1) + ridge

        while (outside := np.flatnonzero(fit.left > DEPENDENT)).size:
            group, widths, gains = _group_sums(
                self.labels[outside], fit.score[outside], fit.left[outside], blocks
            )
            sizes = fit.members.size + widths
            margins = (
                _evidence(quadratic, gains, fit.rss - gains, sizes) - prices[widths]
            )
            margins[sizes > self._most(quadratic)] = 0.0
            if not margins.max() > 0:
                return
            fit.add(outside[group == margins.argmax()])

    def _swap(self, fit: Regression) -> Regression:
        """Replace single columns by better ones, all at once if that helps."""
        single = ~self.forced & (np.bincount(self.labels)[self.labels] == 1)
        for _ in range(MOST_SWAPS if single[fit.members].any() else 0):
            gains, each = fit.replacements()[0] * single, np.arange(fit.members.size)
            best = gains.argmax(axis=1)
            margins = gains[each, best] - gains[each, fit.members] * (1 + 1e-8)
            margins *= single[fit.members]
            if not margins.max() > 0:
                break
            for moving in (margins > 0, each == margins.argmax()):
                tried = Regression(fit.quadratic, np.where(moving, best, fit.members))
                if tried.rss <= fit.rss - margins.max():
                    break
            fit = tried
        return fit


def _grams(rows: Floats, index: Ints) -> Floats:
    """Return the Gram matrix of the `rows` that each row of `index` lists."""
    return rows[index] @ rows[index].transpose(0, 2, 1)


def _evidence(
    quadratic: Quadratic, gains: Floats, rss: Floats | float, size: Ints | int
) -> Floats:
    """Return, as about a chi-squared, the F test of gains that lead to this fit."""
    df = np.maximum(quadratic.df - size, 1)
    spread = np.maximum(rss, df * quadratic.least_dispersion)
    return (df - 0.5) * np.log1p(np.maximum(gains, 0) / spread)


def _group_sums(
    labels: Ints, values: Floats, variances: Floats, blocks: Callable[[Ints], Floats]
) -> tuple[Ints, Ints, Floats]:
    """Return each value's group, and each group's width and squared whitened length.

    `blocks` gives the covariance matrices of the groups that are the rows of an index.
    """
    counts = np.bincount(labels)
    if counts.max() == 1:
        return np.arange(labels.size), counts[labels], values**2 / variances
    group, widths = (np.cumsum(counts > 0) - 1)[labels], counts[counts > 0]
    ordered, sums = np.argsort(group, kind="stable"), np.empty(widths.size)
    for width in np.unique(widths):
        index = ordered[widths[group[ordered]] == width].reshape(-1, width)
        solved = np.linalg.solve(blocks(index), values[index, None])[..., 0]
        sums[widths == width] = (solved * values[index]).sum(axis=1)
    return group, widths, sums
