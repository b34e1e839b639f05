"""A few columns in memory, beside a matrix of any kind."""

from typing import Any

import numpy as np

from robustsparse.arrays import Bools, Floats, Ints
from robustsparse.matrices.base import Matrix, Multiplier
from robustsparse.matrices.column_stats import ColumnStats, Scaling
from robustsparse.records import lazy


class JoinedArrays:
    """Covariates and then genotypes, which `numpy.asarray` makes one array."""

    ndim, dtype = 2, np.dtype(float)

    def __init__(self, covariates: Any, genotypes: Any) -> None:
        self.covariates, self.genotypes = covariates, genotypes
        self.shape = covariates.shape[0], covariates.shape[1] + genotypes.shape[1]

    def __len__(self) -> int:
        return self.shape[0]

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        parts = self.covariates, self.genotypes
        return np.hstack(
            [part.toarray() if hasattr(part, "toarray") else part for part in parts],
            dtype=dtype,
        )


class JoinedMatrix(Matrix):
    """The columns of `left` and then of `right`, each read in its own way.

    Only `right` can have a missing code, so a covariate may take that value.
    """

    def __init__(self, left: Matrix, right: Matrix) -> None:
        super().__init__(JoinedArrays(left.source, right.source))
        self.left, self.right, self.split = left, right, left.shape[1]
        self.has_cheap_passes = right.has_cheap_passes

    @lazy
    def stats(self) -> ColumnStats:
        """The description of the columns of both parts."""
        self.passes += 1
        left, right = self.left.stats, self.right.stats
        return ColumnStats(
            np.append(left.center, right.center),
            np.append(left.scale, right.scale),
            np.append(left.constant, right.constant),
            np.append(left.finite, right.finite),
            right.n_filled,
            left.fingerprint ^ right.fingerprint,
        )

    @property
    def gather_width(self) -> int:
        """How many columns to read at once."""
        return self.right.gather_width

    def changed(self) -> bool:
        """Tell, by one pass, whether X has been edited since it was first read."""
        self.passes += 1
        return self.left.changed() or self.right.changed()

    def adopt(self, scaling: Scaling) -> None:
        """Standardise as does a larger matrix of which this is a part."""
        super().adopt(scaling)
        center, factor, split = scaling.center, scaling.factor, self.split
        self.left.adopt(Scaling(center[:split], factor[:split]))
        self.right.adopt(Scaling(center[split:], factor[split:]))

    def take_rows(self, rows: Ints | Bools) -> Matrix:
        """Return the matrix of some rows, which has its own statistics."""
        return JoinedMatrix(self.left.take_rows(rows), self.right.take_rows(rows))

    def rough_multiplier(self) -> Multiplier:
        """Multiply `right` as it prefers, and `left` exactly."""
        multiply_right = self.right.rough_multiplier()

        def multiply(vectors: Floats) -> tuple[np.ndarray, float]:
            self.passes += 1
            right, error = multiply_right(vectors)
            left = self.left.correlate(vectors)
            rounded = left.astype(right.dtype)
            error = max(error, np.abs(rounded - left).max(initial=0))
            return np.hstack([rounded, right]), error

        return multiply

    def moments(self, weights: Floats) -> tuple[Floats, Floats]:
        """Return the mean and SD of Z under each row of weights, which sums to 1."""
        self.passes += 1
        left, right = self.left.moments(weights), self.right.moments(weights)
        return np.hstack([left[0], right[0]]), np.hstack([left[1], right[1]])

    def column_sums(self) -> Floats:
        """Return the table of sums that `ColumnSums` defines."""
        return np.hstack([self.left.column_sums(), self.right.column_sums()])

    def power_sums(self, weights: Floats) -> Floats:
        """Return weights @ Z and weights @ Z**2, stacked."""
        mean, sd = self.moments(weights)
        return np.array([mean, mean**2 + sd**2])

    def labelled_gram(
        self, extra: Floats, weights: Floats | None, labels: Ints | None, count: int
    ) -> Floats:
        """Return `gram` for `count` labels, of which some may have no rows."""
        split, width = self.split, self.right.shape[1]
        extra = np.vstack([self.left.columns(np.arange(split)), extra])
        grams = self.right.labelled_gram(extra, weights, labels, count)
        order = np.r_[width : width + split, :width, width + split : width + len(extra)]
        return np.ascontiguousarray(grams[:, order[:, None], order])

    def _gather(self, index: Ints) -> Floats:
        in_left = index < self.split
        right = self.right.raw_columns(index[~in_left] - self.split)
        if not in_left.any():
            return right
        block = np.empty((index.size, self.shape[0]))
        block[in_left], block[~in_left] = self.left.raw_columns(index[in_left]), right
        return block

    def _correlate(self, vectors: Floats) -> Floats:
        return np.hstack([self.left.correlate(vectors), self.right.correlate(vectors)])

    def _combine(self, index: Ints, slopes: Floats, fill: Floats | None) -> Floats:
        self.gathers += 1
        in_left, right = index < self.split, self.right
        fill = right.scaling.center if fill is None else fill[self.split :]
        own = index[~in_left] - self.split, slopes[:, ~in_left]
        product = right._combine(*own, None if right.missing_code is None else fill)
        product += slopes[:, in_left] @ self.left.raw_columns(index[in_left])
        return product
