"""The memory that the descent kernels work in."""

import numpy as np

from robustsparse.arrays import Floats, Ints
from robustsparse.path.descent.screening import Screen
from robustsparse.path.descent.subproblem import (
    Counts,
    DescentState,
    Newton,
    Subproblem,
)
from robustsparse.penalties.regularizer import Groups


def group_sizes(values: Floats, firsts: Ints) -> Floats:
    """Return the length of each group's part of a vector, given its first column."""
    return np.hypot.reduceat(np.abs(values), firsts) if firsts.size else values


def largest_first(values: Floats, chosen: Ints) -> Ints:
    """Order positions by their values, which owes nothing to the columns' order."""
    return chosen[(-values[chosen]).argsort(kind="stable")]


def count_selected(groups: Groups, coef: Floats) -> int:
    """Return how many of the first columns are penalised and non-zero."""
    weights = groups.l1_weight[: coef.size] + groups.l2_weight[: coef.size]
    return int(np.count_nonzero((coef != 0) & (weights > 0)))


class Workspace:
    """A subproblem with its Newton factor, and the link to a block's columns.

    It starts with room for `capacity` columns, or around a complete Gram matrix.
    """

    def __init__(
        self, capacity: int = 72, gram: Floats | None = None, most: float = np.inf
    ) -> None:
        self.counts, self.most = Counts.new(), most
        self._allocate(capacity, gram)
        self._slot = np.empty(0, np.int64)

    def _allocate(self, capacity: int, gram: Floats | None = None) -> None:
        gradient, coef, curvature, *vectors = np.zeros((15, capacity))
        groups, vectors = vectors[:4], vectors[4:]
        width, order, members, self.column = np.zeros((4, capacity), np.int64)
        gram = np.empty((capacity, capacity)) if gram is None else gram
        self.newton = Newton(np.empty((capacity, capacity)), members, *vectors)
        curvature[:], self.newton.factored_shift[:] = 1.0, np.inf
        arrays = gram, gradient, coef, curvature, order, Groups(width, *groups)
        self.subproblem = Subproblem(
            *arrays, self.newton, self.counts, DescentState.new()
        )

    def _arrays(self) -> list[np.ndarray]:
        parts = *self.subproblem, *self.subproblem.groups, *self.newton, self.column
        return [part for part in parts if isinstance(part, np.ndarray)]

    @property
    def is_crowded(self) -> bool:
        """Whether `most` penalised columns are non-zero, or more."""
        q, size = self.subproblem, self.counts.slots
        return (
            size >= self.most and count_selected(q.groups, q.coef[:size]) >= self.most
        )

    def enlarge(self, least: int = 0) -> None:
        """Make more room, keeping the contents."""
        before = self._arrays()
        self._allocate(max(least, 2 * self.column.size))
        for old, new in zip(before, self._arrays(), strict=True):
            new[tuple(map(slice, old.shape))] = old

    def shed(self, coef: Floats) -> bool:
        """Give up every slot if most would be idle at `coef`, and tell if so.

        Idle columns cost as much in each step as the others.
        """
        counts = self.counts
        if counts.slots <= 1.5 * np.count_nonzero(coef) + 32:
            return False
        counts.slots = counts.filled = counts.entered = counts.factored = 0
        self._slot[:], self.newton.factored_shift[:] = -1, np.inf
        return True

    def screen(self) -> Screen:
        """Return a screen that remembers no gradient."""
        size = self._slot.size
        last, gradient = np.full((2, size), np.inf)
        return Screen(self.column, self._slot, last, gradient, np.empty(size + 1, "i8"))

    def activate(self, groups: Groups, columns: Ints) -> None:
        """Give slots to whole groups of a block; their Gram rows are left to fill."""
        self._cover(groups)
        first = self.counts.slots
        last = first + columns.size
        if last > self.column.size:
            self.enlarge(last + last // 4)
        q = self.subproblem
        self.column[first:last], self._slot[columns] = columns, np.arange(first, last)
        for own, given in zip(q.groups, groups, strict=True):
            own[first:last] = given[columns]
        q.counts.slots = last

    def load(self, groups: Groups, coef: Floats) -> None:
        """Move to a solution on a block; the gradient is left to compute."""
        self._cover(groups)
        q, size = self.subproblem, self.counts.slots
        held = coef[self.column[:size]]
        if (
            np.count_nonzero(held) == np.count_nonzero(coef)
            and (held == q.coef[:size]).all()
        ):
            return
        (firsts,) = groups.width.nonzero()
        sizes = group_sizes(coef, firsts)
        (entered,) = sizes.nonzero()
        if (self._slot[firsts[entered]] < 0).any():
            needed = np.repeat(sizes != 0, groups.width[firsts])
            self.activate(groups, np.flatnonzero(needed & (self._slot < 0)))
        q = self.subproblem
        size = q.counts.slots
        q.coef[:size] = coef[self.column[:size]]
        entered = largest_first(sizes, entered)
        q.order[: entered.size] = self._slot[firsts[entered]]
        q.counts.entered = entered.size

    def _cover(self, groups: Groups) -> None:
        if missing := groups.width.size - self._slot.size:
            self._slot = np.concatenate([self._slot, np.full(missing, -1)])
