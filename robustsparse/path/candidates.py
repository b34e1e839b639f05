"""The columns that a follower holds in memory."""

import numpy as np

from robustsparse.arrays import Bools, Ints
from robustsparse.matrices import Matrix
from robustsparse.path.basis import Basis
from robustsparse.path.blocks import NO_COLUMNS, Block, Columns
from robustsparse.path.budgets import count_candidates
from robustsparse.path.store import ColumnStore


class ColumnBatch:
    """The columns that some followers have asked for, read from the matrix at once."""

    def __init__(self, matrix: Matrix, requests: list[Ints]) -> None:
        self.matrix, self.shared = matrix, len(requests) > 1
        self.index = np.unique(np.concatenate(requests)) if self.shared else requests[0]
        if self.index.size:
            read = matrix.sparse_columns if matrix.is_sparse else matrix.columns
            self.columns = read(self.index)

    def places(self, index: Ints) -> Ints:
        """Return where one follower's columns are."""
        return (
            np.searchsorted(self.index, index) if self.shared else np.arange(index.size)
        )


class Candidates:
    """A block that grows at its end; `index` has its columns' numbers.

    They lie in the `store`, if there is one, and are otherwise copied from batches.
    """

    def __init__(
        self, basis: Basis, store: ColumnStore | None, index: Ints | None = None
    ) -> None:
        """Start empty, or with an `index` whose values no kernel will read."""
        self.basis, self.store = basis, store
        self.held = ~basis.usable
        self.index = np.empty(0, np.int64)
        self._own = NO_COLUMNS.dense
        self._enter(self.index if index is None else index, NO_COLUMNS)

    def add(self, index: Ints, source: ColumnBatch | ColumnStore) -> None:
        """Append whole groups, which the `source` has read."""
        if isinstance(source, ColumnStore):
            columns = source.view(self.basis, np.concatenate([self.index, index]))
        elif source.matrix.is_sparse:
            columns = self._with_sparse(index, source)
        else:
            columns = self._with_dense(index, source)
        self._enter(index, columns)

    def whole_groups(self, marks: Bools) -> Ints:
        """Return the places of the groups in which some columns are marked."""
        if self.basis.leader is not None:
            everywhere = np.zeros(self.held.size, bool)
            everywhere[self.index] = marks
            marks = self.basis.whole_groups(everywhere)[self.index]
        return marks.nonzero()[0]

    def release(self) -> None:
        """Give up the columns."""
        if self.store:
            self.store.release(self.index)

    def _enter(self, index: Ints, columns: Columns) -> None:
        self.index = np.concatenate([self.index, index])
        self.held[index], self.units = True, self.basis.units[self.index]
        self.block = Block(
            columns, self.basis.groups(self.index), bool(self.held.all())
        )

    def _with_dense(self, index: Ints, batch: ColumnBatch) -> Columns:
        before, after = self.index.size, self.index.size + index.size
        if before == 0 and not batch.shared:
            self._own = self.basis.columns(batch.columns, index)
            return NO_COLUMNS._replace(dense=self._own)
        if after > len(self._own):
            # Pages that are never written cost nothing, and a copy costs much.
            room = min(2 * after + 4 * count_candidates(batch.matrix), self.held.size)
            own = np.empty((room, batch.matrix.shape[0]))
            if before:
                own[:before] = self._own[:before]
            self._own = own
        fresh = self._own[before:after]
        batch.columns.take(batch.places(index), axis=0, out=fresh, mode="clip")
        fresh[:] = self.basis.columns(fresh, index)
        return NO_COLUMNS._replace(dense=self._own[:after])

    def _with_sparse(self, index: Ints, batch: ColumnBatch) -> Columns:
        scaled = batch.columns
        if index.size < batch.index.size or self.basis.leader is not None:
            scaled = scaled[:, batch.places(index)]
        origin = batch.matrix.scaling.sparse_origin[index]
        values, shift = self.basis.sparse_columns(scaled, origin, index)
        old, values = self.block.columns, values.tocsc()
        return old._replace(
            data=np.concatenate([old.data, values.data]),
            rows=np.concatenate([old.rows, values.indices]),
            pointers=np.concatenate(
                [old.pointers, old.pointers[-1] + values.indptr[1:]]
            ),
            shift=np.concatenate([old.shift, shift]),
        )
