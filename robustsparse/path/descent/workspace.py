"""The memory that the descent kernels work in."""

import numpy as np

from robustsparse.arrays import Floats, Ints
from robustsparse.path.blocks import Groups
from robustsparse.path.descent.newton import FACTORED_SHIFT, WORK_ROWS, Newton
from robustsparse.path.descent.quadratic import ENTERED, N_COUNTS, SIZE, Quadratic
from robustsparse.path.descent.screening import Screen


def group_sizes(values: Floats, firsts: Ints) -> Floats:
    """Return the length of each group's part of a vector, given its first column."""
    return np.hypot.reduceat(np.abs(values), firsts) if firsts.size else values


def largest_first(values: Floats, chosen: Ints) -> Ints:
    """Order positions by their values, which owes nothing to the columns' order."""
    return chosen[(-values[chosen]).argsort(kind="stable")]


class Workspace:
    """A quadratic with its Newton factor, and the link to a block's columns.

    It starts with room for `capacity` columns, or around a complete Gram matrix.
    """

    def __init__(self, capacity: int = 72, gram: Floats | None = None) -> None:
        self._allocate(capacity, gram)
        self._slot = np.empty(0, np.int64)

    def _allocate(self, capacity: int, gram: Floats | None = None) -> None:
        floats = np.zeros((5 + WORK_ROWS, capacity))
        ints = np.zeros((4, capacity), np.int64)
        floats[2], floats[5 + FACTORED_SHIFT] = 1.0, np.inf
        self.quadratic = Quadratic(
            gram=np.empty((capacity, capacity)) if gram is None else gram,
            gradient=floats[0],
            coef=floats[1],
            curvature=floats[2],
            width=ints[0],
            l1_weight=floats[3],
            l2_weight=floats[4],
            order=ints[1],
            counts=np.zeros(N_COUNTS, np.int64),
        )
        self.newton = Newton(np.empty((capacity, capacity)), ints[2], floats[5:])
        self.column = ints[3]

    def enlarge(self, least: int = 0) -> None:
        """Make more room, keeping the contents."""
        before = [*self.quadratic, *self.newton, self.column]
        self._allocate(max(least, 2 * self.column.size))
        after = [*self.quadratic, *self.newton, self.column]
        for old, new in zip(before, after, strict=True):
            new[tuple(map(slice, old.shape))] = old

    def shed(self, coef: Floats) -> bool:
        """Give up every slot if most would be idle at `coef`, and tell if so.

        Idle columns cost as much in each step as the others.
        """
        q = self.quadratic
        if q.counts[SIZE] <= 1.5 * np.count_nonzero(coef) + 32:
            return False
        q.counts[:], self._slot[:], self.newton.work[FACTORED_SHIFT] = 0, -1, np.inf
        return True

    def screen(self) -> Screen:
        """Return a screen that remembers no gradient."""
        size = self._slot.size
        pull, gradient = np.full((2, size), np.inf)
        return Screen(self.column, self._slot, pull, gradient, np.empty(size + 1, "i8"))

    def enrol(self, groups: Groups, columns: Ints) -> None:
        """Give slots to whole groups of a block; their Gram rows are left to fill."""
        self._cover(groups)
        first = self.quadratic.counts[SIZE]
        last = first + columns.size
        if last > self.column.size:
            self.enlarge(last + last // 4)
        q = self.quadratic
        self.column[first:last], self._slot[columns] = columns, np.arange(first, last)
        q.width[first:last] = groups.width[columns]
        q.l1_weight[first:last] = groups.l1_weight[columns]
        q.l2_weight[first:last] = groups.l2_weight[columns]
        q.counts[SIZE] = last

    def load(self, groups: Groups, coef: Floats) -> None:
        """Move to a solution on a block; the gradient is left to compute."""
        self._cover(groups)
        (firsts,) = groups.width.nonzero()
        sizes = group_sizes(coef, firsts)
        (entered,) = sizes.nonzero()
        if (self._slot[firsts[entered]] < 0).any():
            needed = np.repeat(sizes != 0, groups.width[firsts])
            self.enrol(groups, np.flatnonzero(needed & (self._slot < 0)))
        q = self.quadratic
        size = q.counts[SIZE]
        q.coef[:size] = coef[self.column[:size]]
        entered = largest_first(sizes, entered)
        q.order[: entered.size] = self._slot[firsts[entered]]
        q.counts[ENTERED] = entered.size

    def _cover(self, groups: Groups) -> None:
        if missing := groups.width.size - self._slot.size:
            self._slot = np.concatenate([self._slot, np.full(missing, -1)])
