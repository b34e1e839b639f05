"""A column's effect beside the core, and beside the columns that best replace it."""

import numpy as np

from robustsparse.arrays import Bools, Floats, Ints
from robustsparse.design.matrices.tiling import strips
from robustsparse.inference.core import Core
from robustsparse.inference.stepwise import DEPENDENT

BATCH = 2**20


def estimate(core: Core, tested: Ints, n_stand_ins: int) -> Floats:
    """Return the estimates and standard errors of some columns of the pool.

    The result has shape (2, 1 + `n_stand_ins`, columns). The first model is the core
    with the column's own group. Each later one adds whatever column weakens it most.
    """
    fit = core.fit
    root = fit.inverse_root()
    directions = np.zeros((fit.score.size, fit.members.size))
    directions[fit.members] = root / np.linalg.norm(root, axis=1, keepdims=True)
    found = np.empty((2, 1 + n_stand_ins, tested.size))
    for batch in strips(tested.size, max(BATCH // max(fit.score.size, 1), 1)):
        models = _Models(core, tested[batch], directions[tested[batch]])
        models.add_own_groups()
        found[:, 0, batch] = models.estimates()
        signs = np.sign(found[0, 0, batch])
        for step in range(1, 1 + n_stand_ins):
            models.add_stand_ins(signs)
            found[:, step, batch] = models.estimates()
    found[1] *= np.sqrt(fit.dispersion)
    return found * fit.quadratic.units[tested]


class _Models:
    """A model for each tested column, which lacks that column; arrays have a row each.

    `own`, `score` and `left` hold every column's product with the tested one, with the
    response and with itself, once the model is regressed out of them.
    """

    def __init__(self, core: Core, tested: Ints, directions: Floats) -> None:
        self.fit, self.labels, self.tested = core.fit, core.labels, tested
        self.each = np.arange(tested.size)
        # A member of the core leaves it by giving back the direction that only it has.
        freed = directions @ self.fit.factor
        self.changes = [(1.0, freed)]
        self.score = self.fit.score + (directions @ self.fit.effects)[:, None] * freed
        self.left = self.fit.left + freed**2
        self.own = self._products(tested)

    def estimates(self) -> Floats:
        """Return coefficients, and their errors at unit dispersion."""
        left = self.left[self.each, self.tested]
        left = np.where(left > DEPENDENT, left, np.nan)
        return np.array([self.score[self.each, self.tested] / left, left**-0.5])

    def add_own_groups(self) -> None:
        """Add the rest of each column's group."""
        mates = self.labels == self.labels[self.tested, None]
        if mates.sum() == self.tested.size:
            return
        while (possible := mates & (self._left_beside() > DEPENDENT)).any():
            self._add(possible.argmax(axis=1), possible)

    def add_stand_ins(self, signs: Floats) -> None:
        """Add the column that leaves the least evidence for an effect of this sign."""
        left = self._left_beside()
        possible = left > DEPENDENT
        slopes = self.own / np.maximum(self.left, DEPENDENT)
        score = self.score[self.each, self.tested, None] - slopes * self.score
        evidence = signs[:, None] * score / np.sqrt(np.maximum(left, DEPENDENT))
        chosen = np.where(possible, evidence, np.inf).argmin(axis=1)
        self._add(chosen, possible)

    def _left_beside(self) -> Floats:
        """Return the tested column's variance left if each other were added.

        It is zero for a column that adds nothing, or that is an exact stand-in.
        """
        left = self.left[self.each, self.tested, None]
        share = 1 - self.own**2 / np.maximum(self.left * left, DEPENDENT**2)
        return left * share * (self.left * share > DEPENDENT)

    def _products(self, places: Ints) -> Floats:
        rows = self.fit.residual_products(places)
        for sign, change in self.changes:
            rows += sign * change[self.each, places, None] * change
        return rows

    def _add(self, places: Ints, possible: Bools) -> None:
        """Add a column to each model that has any `possible` one."""
        where = possible.any(axis=1)
        factor = where / np.sqrt(np.maximum(self.left[self.each, places], DEPENDENT))
        change = self._products(places) * factor[:, None]
        self.own -= change[self.each, self.tested, None] * change
        self.score -= (self.score[self.each, places] * factor)[:, None] * change
        self.left -= change**2
        self.left[self.each[where], places[where]] = 0.0
        self.changes.append((-1.0, change))
