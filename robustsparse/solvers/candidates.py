"""The columns that a walk holds in memory."""

import numpy as np
from scipy import sparse

from robustsparse.arrays import Floats, Ints
from robustsparse.design.matrices import Matrix
from robustsparse.kernels.blocks import Block, Columns
from robustsparse.solvers.basis import Basis

NO_COLUMNS = Columns(
    np.empty((0, 0)),
    np.empty(0),
    np.empty(0, np.int64),
    np.zeros(1, np.int64),
    np.empty(0),
)
DENSE_BYTES = 32 * 2**20


def quota(matrix: Matrix) -> int:
    """Return how many of the strongest columns to hold."""
    nobs, size = matrix.shape
    wanted = max(400, size // 16)
    return (
        wanted if matrix.is_sparse else min(wanted, max(64, DENSE_BYTES // 8 // nobs))
    )


class Shipment:
    """The columns that some walks have asked for, read from the matrix at once."""

    def __init__(self, matrix: Matrix, requests: list[Ints]) -> None:
        self.matrix, self.shared = matrix, len(requests) > 1
        self.index = np.unique(np.concatenate(requests)) if self.shared else requests[0]
        if self.index.size:
            read = matrix.sparse_columns if matrix.is_sparse else matrix.columns
            self.columns = read(self.index)

    def take(self, index: Ints) -> Floats | sparse.csc_array:
        """Return one walk's columns, for it to keep."""
        if not self.shared:
            return self.columns
        places = np.searchsorted(self.index, index)
        return (
            self.columns[:, places] if self.matrix.is_sparse else self.columns[places]
        )


class Candidates:
    """A block that grows at its end; `index` has its columns' numbers."""

    def __init__(self, basis: Basis, index: Ints | None = None) -> None:
        """Start empty, or with an `index` whose values no kernel will read."""
        self.basis = basis
        self.held = ~basis.usable
        self.index = np.empty(0, np.int64)
        self._store = NO_COLUMNS.dense
        self._enter(self.index if index is None else index, NO_COLUMNS)

    def add(self, index: Ints, shipment: Shipment) -> None:
        """Append whole groups."""
        matrix, values = shipment.matrix, shipment.take(index)
        if isinstance(values, np.ndarray):
            columns = self._with_dense(self.basis.columns(values, index))
        else:
            origin = np.where(matrix.constant, 0.0, matrix.center / matrix.scale)[index]
            columns = self._with_sparse(
                *self.basis.sparse_columns(values, origin, index)
            )
        self._enter(index, columns)

    def _enter(self, index: Ints, columns: Columns) -> None:
        self.index = np.concatenate([self.index, index])
        self.held[index] = True
        self.block = Block(
            columns, self.basis.groups(self.index), bool(self.held.all())
        )

    def _with_dense(self, values: Floats) -> Columns:
        before = self.index.size
        after = before + len(values)
        if before == 0:
            self._store = values
        else:
            if after > len(self._store):
                capacity = min(2 * after, self.held.size)
                store = np.empty((capacity, values.shape[1]))
                store[:before] = self._store[:before]
                self._store = store
            self._store[before:after] = values
        return NO_COLUMNS._replace(dense=self._store[:after])

    def _with_sparse(self, values: sparse.csc_array, shift: Floats) -> Columns:
        old, values = self.block.columns, values.tocsc()
        return old._replace(
            data=np.concatenate([old.data, values.data]),
            rows=np.concatenate([old.rows, values.indices]),
            pointers=np.concatenate(
                [old.pointers, old.pointers[-1] + values.indptr[1:]]
            ),
            shift=np.concatenate([old.shift, shift]),
        )
