"""The matrix whose passes work on packed bytes."""

import numpy as np
import scipy.sparse

from robustsparse.arrays import Bools, Floats, Ints, Words
from robustsparse.matrices.base import Matrix, Multiplier
from robustsparse.matrices.column_stats import (
    CANCELLATION,
    N_SUMS,
    ColumnSums,
    row_keys,
)
from robustsparse.matrices.dense import DenseMatrix
from robustsparse.matrices.packed import kernels
from robustsparse.matrices.packed.calls import PackedCalls
from robustsparse.matrices.packed.kernels import FUSED, ROUNDINGS, SLAB, Bytes
from robustsparse.matrices.tiling import batches, run, strips
from robustsparse.records import lazy
from robustsparse.runtime.alignment import CACHE_LINE

# The variants that share a set of tables, and the most bytes in a table's row. More of
# either would spread the overheads, but push the tables out of a core's own cache.
VARIANTS, ROW_BYTES = 4096, 384
# A column whose mean count of the rarer allele is more SDs than this from zero, as
# when nearly all are heterozygous, would lose digits in centring. It is decoded.
FAR = 4.0
COUNTS = np.array([2.0, 0.0, 1.0, 0.0])  # By code.


class PackedMatrix(DenseMatrix):
    """Genotypes on disk. A missing call reads as its variant's mean.

    Passes over all columns use the bytes as they are. What takes few columns, or
    costs far more than decoding, decodes tiles and treats them as dense.
    """

    source: PackedCalls

    def __init__(self, source: PackedCalls) -> None:
        super().__init__(source, np.nan)
        self.has_cheap_passes = False

    def take_rows(self, rows: Ints | Bools) -> Matrix:
        """Return the matrix of some rows, which has its own statistics."""
        return PackedMatrix(self.source.view(rows))

    def column_sums(self) -> Floats:
        """Return the table of sums that `ColumnSums` defines."""
        (n, p), (places, spread) = self.shape, self._slots
        repeats = spread.sum(axis=1).reshape(-1, 4).T.astype(np.int32, order="C")
        keys = row_keys(slice(0, places.size))
        counts, hashes = np.empty((p, 3)), np.empty(p, np.uint64)

        def count(piece: tuple[Ints, Bytes, Ints]) -> None:
            index, packed, variants = piece
            found = counts[index], hashes[index]
            kernels.tally(packed, variants, places, repeats, keys, *found)
            counts[index], hashes[index] = found

        run(count, list(self.source.pieces(VARIANTS)), n * p // 4)
        missing, one, none = counts.T
        by_count = np.array([none, one, n - missing - one - none])
        commonest = by_count.argmax(axis=0)
        deviations = np.arange(3)[:, None] - commonest
        table = np.zeros((N_SUMS, p))
        sums = ColumnSums(*table)
        sums.shift[:], sums.n_observed[:] = commonest, n - missing
        sums.first[:] = (by_count * deviations).sum(axis=0)
        sums.second[:] = (by_count * deviations**2).sum(axis=0)
        sums.size[:] = (by_count * np.abs(deviations)).sum(axis=0)
        sums.add_hashes(hashes)
        return table

    def power_sums(self, weights: Floats) -> Floats:
        """Return weights @ Z and weights @ Z**2, stacked."""
        first = self._correlate(weights)
        # About the mean m, the square of a count g is g**2 - m**2 - 2 m (g - m).
        offset = self._rarer_mean * self._signed_factor
        second = self._products(weights, 2, self.scaling.factor**2, np.float64)
        second -= 2 * offset * first
        unsure = (second.min(axis=0) < CANCELLATION) & (self.scaling.factor > 0)
        for index in batches(np.flatnonzero(unsure | self._is_far), self.shape[0]):
            second[:, index] = weights @ np.square(self.columns(index)).T
        return np.array([first, second])

    def rough_multiplier(self) -> Multiplier:
        """Multiply in single precision, which halves the tables."""

        def multiply(vectors: Floats) -> tuple[np.ndarray, float]:
            self.passes += 1
            # A scaled column of counts is at most this long before it is centred.
            offsets = (self._rarer_mean * self.scaling.factor)[~self._is_far]
            length = np.sqrt(self.shape[0] * (1 + offsets.max(initial=0) ** 2))
            longest = np.sqrt(np.vecdot(vectors, vectors).max())
            error = ROUNDINGS * 2.0**-24 * length * longest
            return self._standardized_products(vectors, np.float32), error

        return multiply

    def _gather(self, index: Ints) -> Floats:
        return self.source.view(slice(None), index).decoded()

    def _correlate(self, vectors: Floats) -> Floats:
        return self._standardized_products(vectors, np.float64)

    @lazy
    def _slots(self) -> tuple[Words, scipy.sparse.csr_array]:
        """The bytes that hold the rows, and the map from rows to the slots in those."""
        rows = self.source.rows
        places, place_of = np.unique(rows // 4, return_inverse=True)
        entries = np.ones(rows.size), (4 * place_of + rows % 4, np.arange(rows.size))
        spread = scipy.sparse.csr_array(entries, shape=(4 * places.size, rows.size))
        return places.astype(np.uint64), spread

    # Products count the rarer allele, whose mean is seldom far from zero in SDs.

    @property
    def _rarer_mean(self) -> Floats:
        return np.minimum(self.scaling.center, 2 - self.scaling.center)

    @property
    def _signed_factor(self) -> Floats:
        return np.where(self.scaling.center > 1, -1, 1) * self.scaling.factor

    @property
    def _is_far(self) -> Bools:
        return self._rarer_mean * self.scaling.factor > FAR

    def _standardized_products(self, vectors: Floats, dtype: type) -> np.ndarray:
        product = self._products(vectors, 1, self._signed_factor, dtype)
        for index in batches(np.flatnonzero(self._is_far), self.shape[0]):
            product[:, index] = vectors @ self.columns(index).T
        return product

    def _products(
        self, vectors: Floats, power: int, factor: Floats, dtype: type
    ) -> np.ndarray:
        """Return vectors @ (G**power - mean**power) * factor, for the rarer allele."""
        product: np.ndarray = np.empty((len(vectors), self.shape[1]), dtype)
        lanes = CACHE_LINE // product.itemsize
        for lines in strips(-(-len(vectors) // lanes), ROW_BYTES // CACHE_LINE):
            some = slice(lines.start * lanes, lines.stop * lanes)
            self._fill_products(vectors[some], power, factor, product[some])
        return product

    def _fill_products(
        self, vectors: Floats, power: int, factor: Floats, out: np.ndarray
    ) -> None:
        (n, p), (places, spread), k = self.shape, self._slots, len(vectors)
        places = np.append(places, places[-1:].repeat(-places.size % FUSED))
        width = k if k < 4 else k + -k % (CACHE_LINE // out.itemsize)
        slots = np.zeros((places.size, 4, width), out.dtype)
        slots.reshape(-1, width)[: spread.shape[0], :k] = spread @ vectors.T
        values, sums = (COUNTS**power).astype(out.dtype), vectors.sum(axis=1)
        fill, swapped = self._rarer_mean**power, self.scaling.center > 1

        def multiply(piece: tuple[Ints, Bytes, Ints]) -> None:
            index, packed, variants = piece
            own, totals = (swapped[index], fill[index]), np.zeros((index.size, width))
            for start in range(0, places.size, SLAB):
                slab = places[start : start + SLAB], slots[start : start + SLAB]
                kernels.add_products(packed, variants, *slab, values, *own, totals)
            centred = totals[:, :k] - fill[index, None] * sums
            out[:, index] = (centred * factor[index, None]).T

        run(multiply, list(self.source.pieces(VARIANTS)), n * p * (4 + k) // 16)
