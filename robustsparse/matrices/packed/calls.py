"""Mapped .bed files, and views of some of their samples and variants."""

import mmap
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from robustsparse.arrays import Floats, Ints
from robustsparse.matrices.packed.kernels import Bytes, decode
from robustsparse.matrices.tiling import TILE, run, strips
from robustsparse.records import lazy
from robustsparse.runtime.memory import require_room

HEADER = b"\x6c\x1b\x01"


class BedFile:
    """One file of packed calls. A pickle of it holds the path, and not the bytes."""

    def __init__(self, path: Path, n_samples: int, n_variants: int) -> None:
        self.path, self.n_samples, self.n_variants = path, n_samples, n_variants
        self.row_bytes = -(-n_samples // 4)
        self.size = len(HEADER) + n_variants * self.row_bytes

    def __reduce__(self) -> tuple[Any, ...]:
        return BedFile, (self.path, self.n_samples, self.n_variants)

    @lazy
    def _map(self) -> mmap.mmap:
        with self.path.open("rb") as file:
            return mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)

    @property
    def packed(self) -> Bytes:
        """The bytes, with a row for each variant."""
        # To read past the end of a mapped file would kill the process.
        if self._map.size() != self.size:
            raise ValueError(
                f"{self.path} has changed its size since it was opened. Call "
                "read_plink again."
            )
        stored = np.frombuffer(self._map, np.uint8, offset=len(HEADER))
        return stored.reshape(self.n_variants, self.row_bytes)


class PackedCalls:
    """Some samples and variants of files that lie side by side.

    `rows` and `columns` are positions in the files, in any order and with any repeats.
    Indexing decodes them: the result holds counts of allele 1, and NaN where a call is
    missing. It takes every pair of a row and a column.
    """

    ndim, dtype = 2, np.dtype(float)

    def __init__(self, files: Sequence[BedFile], rows: Ints, columns: Ints) -> None:
        self.files, self.rows, self.columns = files, rows, columns
        self.shape = rows.size, columns.size
        self.strides = 1, max(rows.size, 2)  # It is read by column.

    def __len__(self) -> int:
        return self.rows.size

    def view(self, rows: Any, columns: Any = slice(None)) -> "PackedCalls":
        """Return some of these samples and variants, without reading them."""
        return PackedCalls(self.files, self.rows[rows], self.columns[columns])

    def pieces(self, width: int) -> Iterator[tuple[Ints, Bytes, Ints]]:
        """Yield up to `width` columns, their file's bytes, and their rows of those."""
        start = 0
        for file in self.files:
            own = self.columns - start
            (index,) = ((own >= 0) & (own < file.n_variants)).nonzero()
            for part in strips(index.size, width):
                yield index[part], file.packed, own[index[part]]
            start += file.n_variants

    def decoded(self) -> Floats:
        """Return the counts, with a row for each variant."""
        block, rows = np.empty(self.shape[::-1]), np.ascontiguousarray(self.rows)

        def fill(piece: tuple[Ints, Bytes, Ints]) -> None:
            index, packed, variants = piece
            if index[-1] - index[0] == index.size - 1:
                decode(packed, variants, rows, block[index[0] : index[-1] + 1])
            else:
                scattered = np.empty((index.size, rows.size))
                decode(packed, variants, rows, scattered)
                block[index] = scattered

        run(fill, list(self.pieces(4 * TILE // max(rows.size, 1))), block.size)
        return block

    def __getitem__(self, key: tuple[Any, Any]) -> Floats:
        return self.view(*key).decoded().T

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        remedy = "Take some of the samples or variants first."
        require_room(*self.shape, "Decoding the genotypes", remedy=remedy)
        return np.asarray(self.decoded().T, dtype=dtype)
