"""The operations through which solvers reach the predictors."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, Self

import numpy as np
import scipy.sparse

from robustsparse.arrays import Bools, Floats, Ints
from robustsparse.matrices.column_stats import (
    CANCELLATION,
    ROUNDING,
    ColumnStats,
    Scaling,
    describe_columns,
    fingerprint,
)
from robustsparse.matrices.tiles import center_products, replace_code, standardize
from robustsparse.matrices.tiling import GATHER, batches
from robustsparse.records import lazy

Multiplier = Callable[[Floats], tuple[np.ndarray, float]]


class Matrix(ABC):
    """A matrix X of predictors that is read where it lies, and never changed.

    Z stands for (X - center) / scale, with constant columns all zero. Every array
    returned is fresh, writable, C-ordered float64.

    Attributes
    ----------
    source
        The array that holds X.
    missing_code
        The value that marks a missing entry, which reads as its column's mean.
    has_cheap_passes
        Whether X is small enough for `rough_multiplier` to keep a copy.
    passes
        How often all of X has been read.
    gathers
        How often some of its columns have been read.
    """

    is_sparse = has_cheap_passes = False

    def __init__(self, source: Any, missing_code: float | None = None) -> None:
        self.source = source
        self.shape: tuple[int, int] = source.shape
        self.missing_code = _as_stored(missing_code, source.dtype)
        self.passes = self.gathers = 0

    @lazy
    def stats(self) -> ColumnStats:
        """The description of the columns, from one pass made on first use."""
        self.passes += 1
        return describe_columns(self.column_sums(), self.shape[0], self._observed)

    @lazy
    def scaling(self) -> Scaling:
        """The map from X to Z."""
        return Scaling(self.center, ~self.constant / self.scale)

    @property
    def center(self) -> Floats:
        """Each column's mean."""
        return self.stats.center

    @property
    def scale(self) -> Floats:
        """Each column's SD with divisor n, or 1 for a constant column."""
        return self.stats.scale

    @property
    def constant(self) -> Bools:
        """Which columns are constant, up to rounding."""
        return self.stats.constant

    @property
    def gather_width(self) -> int:
        """How many columns to read at once, where one read is as dear as a pass."""
        return max(GATHER // self.shape[0], 1)

    def changed(self) -> bool:
        """Tell, by one pass, whether X has been edited since it was first read."""
        self.passes += 1
        return self.stats.fingerprint != fingerprint(self.column_sums())

    def require_unchanged(self) -> Self:
        """Return this matrix, unless one pass shows that the caller has edited it."""
        if self.changed():
            raise ValueError(
                "this needs the predictors again, but exog has changed since the model "
                "was built; restore it, or build and fit the model again"
            )
        return self

    def adopt(self, scaling: Scaling) -> None:
        """Standardise as does a larger matrix of which this is a part."""
        vars(self)["scaling"] = scaling

    def raw_columns(self, index: Ints) -> Floats:
        """Return X[:, index].T, with missing entries at the means."""
        index = np.asarray(index, dtype=np.int64)
        self.gathers += 1
        block = self._gather(index)
        if self.missing_code is not None:
            replace_code(block, True, self.missing_code, self.scaling.center[index])
        return block

    def peek(self, height: int, index: Ints) -> Floats:
        """Return X[:height, index].T for ascending `index`, with NaN where missing."""
        block = np.array(self._corner(height, index).T, dtype=float, order="C")
        if self.missing_code is not None:
            block[self._is_missing(block)] = np.nan
        return block

    def columns(self, index: Ints) -> Floats:
        """Return Z[:, index].T."""
        index = np.asarray(index, dtype=np.int64)
        block = self.raw_columns(index)
        standardize(block, True, self.scaling.center[index], self.scaling.factor[index])
        return block

    def sparse_columns(self, index: Ints) -> scipy.sparse.csc_array:
        """Return Z[:, index] + scaling.sparse_origin[index]; needs `is_sparse`."""
        raise TypeError(f"{type(self).__name__} is not sparse")

    def correlate(self, vectors: Floats) -> Floats:
        """Return vectors @ Z, in one pass."""
        self.passes += 1
        return self._correlate(np.ascontiguousarray(vectors, dtype=float))

    def rough_multiplier(self) -> Multiplier:
        """Return a function for many passes: `correlate`, and a bound on its error.

        The entries of its vectors must be at most about one. A kind of matrix that
        gains nothing from lower precision gives a bound of zero.
        """
        return lambda vectors: (self.correlate(vectors), 0.0)

    def moments(self, weights: Floats) -> tuple[Floats, Floats]:
        """Return the mean and SD of Z under each row of weights, which sums to 1.

        The SD is exactly 0 where a column is constant on the rows with weight.
        """
        self.passes += 1
        mean, square = self.power_sums(weights)
        doubtful = np.zeros(self.shape[1], dtype=bool)
        with np.errstate(all="ignore"):
            for first, second in zip(mean, square, strict=True):
                variance = second - first * first
                doubtful |= ~(variance >= CANCELLATION * second)
                np.sqrt(variance, out=second)
        sd, offset = square, self.scaling.center * self.scaling.factor
        if self.is_sparse:
            mean -= offset
        for index in batches(np.flatnonzero(doubtful), self.shape[0]):
            block = self.columns(index)
            for k, row in enumerate(weights):
                mean[k, index], sd[k, index] = _exact_moments(block, row, offset[index])
        return mean, sd

    def gram(
        self, extra: Floats, weights: Floats | None = None, labels: Ints | None = None
    ) -> Floats:
        """Return A' diag(weights) A, where A is [Z, extra.T], in one pass.

        The result has one such matrix for each label 0, 1, ... of the rows, or one
        in all without labels.
        """
        self.passes += 1
        count = 1 if labels is None else int(labels.max()) + 1
        return self.labelled_gram(extra, weights, labels, count)

    def multiply(self, coefs: Any) -> Floats:
        """Return coefs @ Z.T for dense or CSR `coefs`, reading the columns used."""
        used, block = columns_in_use(coefs)
        center, factor = self.scaling.center, self.scaling.factor
        plain = factor[used] > 0
        if self.scaling.ill_scaled.size:
            plain &= ~np.isin(used, self.scaling.ill_scaled)
        slopes = block[:, plain] * factor[used[plain]]
        product = self._combine(used[plain], slopes, center)
        product -= (slopes @ center[used[plain]])[:, None]
        for part in batches(np.flatnonzero(~plain), self.shape[0]):
            product += block[:, part] @ self.columns(used[part])
        return product

    def raw_multiply(self, coefs: Any, fill: Floats | None = None) -> Floats:
        """Return coefs @ X.T, with any missing entries from `fill`."""
        return self._combine(*columns_in_use(coefs), fill)

    @abstractmethod
    def take_rows(self, rows: Ints | Bools) -> "Matrix":
        """Return the matrix of some rows, which has its own statistics."""

    @abstractmethod
    def column_sums(self) -> Floats:
        """Return the table of sums that `ColumnSums` defines."""

    @abstractmethod
    def power_sums(self, weights: Floats) -> Floats:
        """Return weights @ Z and weights @ Z**2, stacked; Z is uncentred if sparse."""

    @abstractmethod
    def labelled_gram(
        self, extra: Floats, weights: Floats | None, labels: Ints | None, count: int
    ) -> Floats:
        """Return `gram` for `count` labels, of which some may have no rows."""

    @abstractmethod
    def _gather(self, index: Ints) -> Floats:
        """Return X[:, index].T as stored, with any missing codes."""

    @abstractmethod
    def _correlate(self, vectors: Floats) -> Floats:
        """Return vectors @ Z."""

    @abstractmethod
    def _combine(self, index: Ints, slopes: Floats, fill: Floats | None) -> Floats:
        """Return slopes @ X[:, index].T, with missing entries from `fill`."""

    def _corner(self, height: int, index: Ints) -> np.ndarray:
        return self.source[:height, index]

    def _standardize_product(self, product: Floats, vectors: Floats) -> Floats:
        """Turn vectors @ X into vectors @ Z, in place."""
        scaling = self.scaling
        center_products(product, vectors.sum(axis=1), scaling.center, scaling.factor)
        for index in batches(scaling.ill_scaled, self.shape[0]):
            product[:, index] = vectors @ self.columns(index).T
        return product

    def _is_missing(self, values: np.ndarray) -> Bools:
        assert self.missing_code is not None
        if np.isnan(self.missing_code):
            return np.isnan(values)
        return values == values.dtype.type(self.missing_code)

    def _observed(self, index: Ints) -> Floats:
        block = self._gather(index)
        if self.missing_code is None:
            return block
        return np.ma.masked_array(block, self._is_missing(block))


def _as_stored(code: float | None, dtype: np.dtype) -> float | None:
    """Return the value that a missing code has in an array of `dtype`."""
    if code is None:
        return None
    with np.errstate(all="ignore"):
        stored = float(np.array(code).astype(dtype))
    if dtype.kind != "f" and stored != code:
        raise ValueError(f"missing_code={code} cannot occur in exog, which is {dtype}")
    return stored


def columns_in_use(coefs: Any) -> tuple[Ints, Floats]:
    """Return the positions of the non-zero columns, and those columns."""
    if not scipy.sparse.issparse(coefs):
        used = np.flatnonzero(coefs.any(axis=0))
        return used, coefs[:, used]
    coefs = coefs.tocsr()
    used, column = np.unique(coefs.indices, return_inverse=True)
    block = np.zeros((coefs.shape[0], used.size))
    block[np.repeat(np.arange(len(block)), np.diff(coefs.indptr)), column] = coefs.data
    return used.astype(np.int64), block


def _exact_moments(
    block: Floats, weights: Floats, offset: Floats
) -> tuple[Floats, Floats]:
    """Return the weighted mean and SD of each row of Z', whose zero is at -offset."""
    anchor = block[:, weights.argmax()]
    deviations = block - anchor[:, None]
    mean = deviations @ weights
    deviations -= mean[:, None]
    sd = np.sqrt(np.square(deviations, out=deviations) @ weights)
    sd[sd <= ROUNDING / 2 * (np.abs(anchor) + np.abs(offset))] = 0.0
    return anchor + mean, sd
