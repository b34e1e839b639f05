"""What the path engine answers: solutions along a path, kept sparse."""

import math
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any, Literal
from weakref import WeakValueDictionary

import numpy as np
from scipy import sparse

from robustsparse.arrays import Bools, Floats, Ints
from robustsparse.matrices import Matrix
from robustsparse.records import lazy

FIELDS = ("alphas", "intercepts", "losses", "objective", "kkt", "converged")
# An alpha at which only unpenalised columns can enter.
NULL_ALPHA = 1e300

# These words are written to saved files. "unknown" is for files that have only text.
Cause = Literal["max_selected", "saturated", "no_fixed_point", "unknown"]


@dataclass(frozen=True)
class Stop:
    """Why a path ended early: a `cause` for the code, and a `message` for people."""

    cause: Cause
    message: str

    @classmethod
    def at(cls, alpha: float, cause: Cause, event: str, advice: str = "") -> "Stop":
        """Return the stop for an `event` at the first alpha that has no solution."""
        place = f"at alpha = {alpha:.4g}"
        if alpha == NULL_ALPHA:
            place = "with the unpenalised columns"
        return cls(cause, f"{event} {place}{advice}")

    @classmethod
    def too_many(cls, alpha: float, max_selected: int | None) -> "Stop":
        """Return the stop of a path that reached its limit of slopes."""
        event = f"more than {max_selected} columns were selected"
        return cls.at(alpha, "max_selected", event)

    def __str__(self) -> str:
        return self.message


@dataclass(frozen=True, eq=False)
class Solutions:
    """Solutions along a path, one per alpha.

    `coefs` and `intercepts` are on the scale of the matrix's standardised columns,
    also for a problem without an intercept. `kkt` is relative to `alpha_max`. `stop`
    says why the path has fewer alphas than were asked for. `held_out` is the weighted
    sum of deviances on the rows that a fold lacks, where that needs no pass over them.
    `set_aside` pairs each wild row that was left out with the first alpha without it.

    If each class has a linear predictor, `intercepts` has a column for each, and a row
    of `coefs` holds all the slopes of one class after those of another.
    """

    alphas: Floats
    intercepts: Floats
    coefs: sparse.csr_array
    losses: Floats
    objective: Floats
    kkt: Floats
    converged: Bools
    alpha_max: float
    stop: Stop | None = None
    held_out: Floats | None = None
    set_aside: tuple[tuple[int, float], ...] = ()

    @property
    def n_selected(self) -> Ints:
        """The number of columns with a non-zero slope at each alpha."""
        return np.diff(self.sizes.indptr).astype(np.int64)

    @lazy
    def sizes(self) -> sparse.csr_array:
        """Each column's slope, or the length of its slopes for all classes."""
        if self.intercepts.ndim == 1:
            return self.coefs
        count, n_classes = self.intercepts.shape
        size = self.coefs.shape[1] // n_classes
        if is_full(self.coefs):
            slopes = self.coefs.data.reshape(count, n_classes, size)
            lengths = np.sqrt(np.einsum("akj,akj->aj", slopes, slopes)).ravel()
            columns = np.tile(np.arange(size), count)
            return sparse.csr_array((lengths, columns, size * np.arange(count + 1)))
        entries = self.coefs.tocoo()
        places = entries.row, entries.col % size
        return sparse.csr_array((entries.data**2, places), (count, size)).sqrt()

    def first_coefs(self) -> Floats:
        """Return the first solution's slopes, with a row for each class if any."""
        return self.at(0).coefs.toarray().reshape(*self.intercepts.shape[1:], -1)

    def linear(self, matrix: Matrix) -> Floats:
        """Return the linear predictor of all rows, less any offset, at each alpha."""
        return predict_rows(matrix, self.intercepts, self.coefs)

    def take(self, steps: slice | Ints) -> "Solutions":
        """Return some of the solutions."""
        arrays: dict[str, Any] = {
            name: values[steps]
            for name, values in vars(self).items()
            if isinstance(values, np.ndarray)
        }
        if isinstance(steps, slice):
            return replace(self, coefs=slice_rows(self.coefs, steps), **arrays)
        return replace(self, coefs=self.coefs[steps], **arrays)

    def padded(self, count: int) -> "Solutions":
        """Return at least `count` solutions, by repeating the last if there is one."""
        if not 0 < self.alphas.size < count:
            return self
        return self.take(np.minimum(np.arange(count), self.alphas.size - 1))

    def at(self, step: int) -> "Solutions":
        """Return one solution, by its position from zero."""
        return self.take(slice(step, step + 1))


def is_full(coefs: sparse.csr_array) -> bool:
    """Tell whether `coefs.data` is the whole array, row after row, as for a ridge."""
    return bool(
        0 < coefs.data.size == math.prod(coefs.shape) and coefs.has_sorted_indices
    )


def by_predictor(coefs: sparse.csr_array, intercepts: Floats) -> sparse.csr_array:
    """Return slopes with a row for each intercept: for each class, at each alpha."""
    if intercepts.ndim == 1:
        return coefs
    if not coefs.has_sorted_indices:
        coefs = coefs.sorted_indices()
    # The entries are in the right order already, so each row is only cut into classes.
    size = coefs.shape[1] // intercepts.shape[1]
    firsts = size * np.arange(intercepts.shape[1])
    cuts = [
        a + coefs.indices[a:b].searchsorted(firsts) for a, b in pairwise(coefs.indptr)
    ]
    pointers = np.concatenate([*cuts, coefs.indptr[-1:]])
    columns = np.tile(-firsts, len(intercepts)).repeat(np.diff(pointers))
    columns += coefs.indices
    return sparse.csr_array((coefs.data, columns, pointers), (intercepts.size, size))


def predict_rows(matrix: Matrix, intercepts: Floats, coefs: sparse.csr_array) -> Floats:
    """Return the linear predictors of solutions, with the rows on the last axis."""
    varying = matrix.multiply(by_predictor(coefs, intercepts))
    return varying.reshape(*intercepts.shape, matrix.shape[0]) + intercepts[..., None]


def slice_rows(coefs: sparse.csr_array, steps: slice) -> sparse.csr_array:
    """Return a run of rows, which shares its entries with `coefs`."""
    if steps.stop - steps.start == coefs.shape[0]:
        return coefs
    pointers = coefs.indptr[steps.start : steps.stop + 1]
    entries = slice(pointers[0], pointers[-1])
    # The constructor would copy entries that are a small part of a larger array.
    rows = sparse.csr_array((pointers.size - 1, coefs.shape[1]))
    rows.data, rows.indices = coefs.data[entries], coefs.indices[entries]
    rows.indptr = pointers - pointers[0]
    return rows


_FULL_COLUMNS: WeakValueDictionary[tuple[int, int], Ints] = WeakValueDictionary()


def _full_columns(count: int, width: int) -> Ints:
    """Return the column of each entry of full rows. All the folds share one copy."""
    if (columns := _FULL_COLUMNS.get((count, width))) is None:
        columns = np.empty(count * width, np.int64)
        columns.reshape(count, width)[:] = np.arange(width)
        _FULL_COLUMNS[count, width] = columns
    return columns


class _GrowingArray:
    """A vector with room at its end, so that reading it as it grows copies nothing."""

    def __init__(self, dtype: type) -> None:
        self._room: np.ndarray = np.zeros(0, dtype)
        self._size = 0

    @property
    def filled(self) -> np.ndarray:
        return self._room[: self._size]

    def extend(self, values: np.ndarray) -> None:
        filled, end = self.filled, self._size + values.size
        if end > self._room.size:
            self._room = np.zeros(2 * end, filled.dtype)
            self._room[: filled.size] = filled
        self._room[filled.size : end], self._size = values, end


class Recorder:
    """Collects segments of solutions, with slopes of a `shape`, into a `Solutions`."""

    def __init__(self, shape: tuple[int, ...]) -> None:
        self.shape = shape
        self.set_aside: list[tuple[int, float]] = []
        height = len(FIELDS) - 1 + math.prod(shape[:-1])
        self._parts = [(np.empty((height, 0)), np.empty(0, np.int64))]
        self._width, self._values = math.prod(shape), _GrowingArray(float)
        # While no slope has been zero, as in a ridge, their columns go without saying.
        self._columns: _GrowingArray | None = None

    def add(self, fields: list[np.ndarray], coefs: Floats, index: Ints) -> None:
        """Record solutions: their `FIELDS`, and their slopes on the columns `index`."""
        if coefs.ndim > 2:
            index = (np.arange(self.shape[0])[:, None] * self.shape[1] + index).ravel()
            coefs = coefs.reshape(len(coefs), index.size)
            fields = [fields[0], *fields[1].T, *fields[2:]]
        if (index[1:] < index[:-1]).any():
            order = index.argsort()
            index, coefs = index[order], coefs.take(order, axis=1)
        is_kept = coefs != 0
        if self._columns is None and index.size == self._width and is_kept.all():
            self._values.extend(coefs.ravel())
        else:
            if self._columns is None:
                earlier, self._columns = self._all_columns(), _GrowingArray(np.int64)
                self._columns.extend(earlier)
            self._columns.extend(np.broadcast_to(index, coefs.shape)[is_kept])
            self._values.extend(coefs[is_kept])
        self._parts.append((np.array(fields)[:, : len(coefs)], is_kept.sum(axis=1)))

    def solutions(self, skip: int, alpha_max: float, stop: Stop | None) -> Solutions:
        """Return all the solutions but the first `skip`."""
        table, counts = (
            np.concatenate(parts, axis=-1) for parts in zip(*self._parts, strict=True)
        )
        self._parts = [(table, counts)]
        columns, values = self._all_columns(), self._values.filled
        rows = list(table[:, skip:])
        if self.shape[1:]:
            rows[1:-4] = [np.stack(rows[1:-4], axis=1)]
        fields = dict(zip(FIELDS, rows, strict=True))
        fields["converged"] = fields["converged"] == 1
        first = counts[:skip].sum()
        pointers = np.concatenate([[0], counts[skip:].cumsum()])
        shape = pointers.size - 1, self._width
        return Solutions(
            **fields,
            coefs=sparse.csr_array((values[first:], columns[first:], pointers), shape),
            alpha_max=alpha_max,
            stop=stop,
            set_aside=tuple(self.set_aside),
        )

    def _all_columns(self) -> Ints:
        if self._columns is not None:
            return self._columns.filled
        return _full_columns(
            self._values.filled.size // max(self._width, 1), self._width
        )
