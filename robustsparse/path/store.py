"""The one copy of the candidate columns that all the paths of a solver read."""

import threading

import numpy as np

from robustsparse.arrays import Bools, Floats, Ints
from robustsparse.matrices import Matrix
from robustsparse.matrices.tiles import standardize
from robustsparse.matrices.tiling import strips
from robustsparse.path.basis import Basis
from robustsparse.path.blocks import MISSING, NO_COLUMNS, Codes, Columns
from robustsparse.path.budgets import count_reserved
from robustsparse.runtime.alignment import aligned, in_whole_lines
from robustsparse.runtime.jit import kernel

ABSENT = np.iinfo(np.int64).min


class ColumnStore:
    """Holds columns for as long as a path needs them; each path standardises its view.

    In a large matrix, a column of small whole numbers, as genotypes are, takes one byte
    a row. Any other is kept as in Z.
    """

    def __init__(self, matrix: Matrix) -> None:
        self.matrix = matrix
        self._place = np.full(matrix.shape[1], ABSENT)
        self._holders = np.zeros(matrix.shape[1], np.int32)
        self._dense, self._codes = _Shelf(matrix, np.float64), _Shelf(matrix, np.int8)
        self._lock = threading.Lock()

    def hold(self, requests: list[Ints]) -> None:
        """Keep each path's columns until it releases them; read any that are new."""
        with self._lock:
            for index in requests:
                self._holders[index] += 1
            wanted = np.concatenate(requests)
            new = wanted[self._place[wanted] == ABSENT]
            new = np.unique(new) if len(requests) > 1 else new
            for part in strips(new.size, self.matrix.gather_width):
                self._read(new[part])

    def release(self, index: Ints) -> None:
        """Let other columns take the places of these, once no path holds them."""
        with self._lock:
            self._holders[index] -= 1

    def view(self, basis: Basis, index: Ints) -> Columns:
        """Return some held columns, in a basis that rotates none of them."""
        place, shift, factor = (
            self._place[index],
            basis.shift[index],
            basis.factor[index],
        )
        columns = NO_COLUMNS._replace(
            dense=self._dense.rows, place=place, shift=shift, factor=factor
        )
        if place.min(initial=0) >= 0:
            return columns
        is_coded, scaling = place < 0, self.matrix.scaling
        center, unit = scaling.center[index], scaling.factor[index]
        shift[is_coded] = center[is_coded] + shift[is_coded] / unit[is_coded]
        factor[is_coded] *= unit[is_coded]
        return columns._replace(codes=self._codes.rows, fill=center)

    def _read(self, index: Ints) -> None:
        matrix = self.matrix
        if matrix.has_cheap_passes:
            self._place[index] = self._put(self._dense, index, matrix.columns(index))
            return
        raw, center = matrix.raw_columns(index), matrix.scaling.center[index]
        codes, is_whole = np.empty(raw.shape, np.int8), np.empty(index.size, bool)
        _encode(raw, center, codes, is_whole)
        is_whole &= matrix.scaling.factor[index] > 0
        coded, rest = index[is_whole], index[~is_whole]
        self._place[coded] = ~self._put(self._codes, coded, codes[is_whole])
        values = raw[~is_whole] if coded.size else raw
        standardize(values, True, center[~is_whole], matrix.scaling.factor[rest])
        self._place[rest] = self._put(self._dense, rest, values)

    def _put(self, shelf: "_Shelf", index: Ints, values: np.ndarray) -> Ints:
        """Store columns, first in the places of those that no path holds."""
        (free,) = (self._holders[shelf.owners] == 0).nonzero()
        free = free[: index.size]
        self._place[shelf.owners[free]] = ABSENT
        return shelf.put(index, values, free)


class _Shelf:
    """Columns of one type, a row each. `owners` has their numbers in the matrix."""

    def __init__(self, matrix: Matrix, dtype: type) -> None:
        self.owners, self._matrix = np.empty(0, np.int64), matrix
        self.rows: np.ndarray = np.empty((1, matrix.shape[0]), dtype)

    def put(self, index: Ints, values: np.ndarray, free: Ints) -> Ints:
        """Fill the `free` rows and then new ones, and return where each column went."""
        before = self.owners.size
        after = before + index.size - free.size
        if after > len(self.rows):
            # Pages that are never written cost nothing, and a copy costs much.
            nobs, size = self._matrix.shape
            room = max(2 * after, count_reserved(self._matrix, self.rows.itemsize))
            shape = min(room, size), in_whole_lines(nobs, self.rows.dtype)
            rows = aligned(*shape, dtype=self.rows.dtype, allocate=np.empty)
            rows[:before, :nobs] = self.rows[:before, :nobs]
            self.rows = rows
        rows = self.rows[:, : values.shape[1]]
        rows[free], rows[before:after] = values[: free.size], values[free.size :]
        self.owners[free] = index[: free.size]
        self.owners = np.concatenate([self.owners, index[free.size :]])
        return np.concatenate([free, np.arange(before, after)])


@kernel
def _encode(raw: Floats, means: Floats, codes: Codes, is_whole: Bools) -> None:
    """Give each column a byte a row, and tell whether that has lost nothing.

    A missing entry has been read as its column's mean.
    """
    for j in range(means.size):
        values, target, mean, lost = raw[j], codes[j], means[j], 0
        for i in range(values.size):
            x = values[i]
            code = np.int32(x if abs(x) < -MISSING else 0.0)
            lost += (code != x) & (x != mean)
            target[i] = code if code == x else MISSING
        is_whole[j] = lost == 0
