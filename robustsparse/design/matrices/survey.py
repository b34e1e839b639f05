"""What one pass over the predictors tells about each column."""

import zlib
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from robustsparse.arrays import Bools, Floats, Ints
from robustsparse.design.matrices.tiling import batches
from robustsparse.records import lazy

# The rows of a table of sums. With d a column's observed values less its SHIFT, they
# hold the number of d and the sums of d, d squared and d times the row's position.
SHIFT, COUNT, FIRST, SECOND, MARK = range(5)

# Values that differ by less than this share of their size differ by rounding alone.
ROUNDING = 4 * np.finfo(float).eps
# A difference of sums of squares is trusted down to this share of the larger one.
CANCELLATION = 1e-4


@dataclass(frozen=True)
class Scaling:
    """The map from X to Z: subtract `center` and multiply by `factor`."""

    center: Floats
    factor: Floats  # 0 for a constant column

    @lazy
    def sparse_origin(self) -> Floats:
        """What `Matrix.sparse_columns` leaves to subtract, to give Z.

        Only a mostly non-zero column has a mean beyond its SD. It comes centred, as
        centring its products would lose digits.
        """
        offset = self.center * self.factor
        return np.where(np.abs(offset) > 1, 0.0, offset)

    @lazy
    def delicate(self) -> Ints:
        """The columns that lose digits unless standardised before they are summed."""
        far = np.abs(self.center * self.factor) > 1e3
        extreme = (self.factor > 1e100) | ((self.factor < 1e-100) & (self.factor > 0))
        return np.flatnonzero(far | extreme)


@dataclass(frozen=True)
class Survey:
    """Each column's mean and spread, and what is wrong with it."""

    center: Floats
    scale: Floats
    constant: Bools
    finite: Bools
    n_filled: int
    fingerprint: int


def take_survey(sums: Floats, nobs: int, observed: Callable[[Ints], Floats]) -> Survey:
    """Describe the columns from their sums, or from their values where sums fail.

    `observed(index)` gives those columns as rows of a masked array.
    """
    shift, count, first, second, mark = sums
    with np.errstate(all="ignore"):
        offset = first / np.maximum(count, 1)
        center = shift + offset
        squares = second - first * offset
        scale = np.sqrt(squares / nobs)
        # Each comparison also fails for NaN, and the first for infinity.
        trusted = (squares > CANCELLATION * second) & (
            scale > ROUNDING * np.abs(center) + 1e-140
        )
        constant: Bools = (first == 0) & (second == 0) & (mark == 0)
        finite = np.ones_like(constant)
        for index in batches(np.flatnonzero(~(trusted | constant)), nobs):
            described = _describe(observed(index))
            center[index], scale[index], constant[index], finite[index] = described
    scale[constant] = 1.0
    n_filled = nobs * count.size - int(count.sum())
    return Survey(center, scale, constant, finite, n_filled, fingerprint(sums))


def _describe(columns: Floats) -> tuple[Floats, Floats, Bools, Bools]:
    """Return each row's mean, SD, constancy and finiteness, with no digit lost."""
    values, seen = np.ma.getdata(columns), ~np.ma.getmaskarray(columns)
    low = values.min(axis=1, where=seen, initial=np.inf)
    high = values.max(axis=1, where=seen, initial=-np.inf)
    middle, radius = low / 2 + high / 2, high / 2 - low / 2
    constant = radius <= ROUNDING / 2 * np.abs(middle) + 1e-300
    radius[constant] = 1.0
    units = (values - middle[:, None]) / radius[:, None]
    mean = units.mean(axis=1, where=seen)
    squares = np.square(units - mean[:, None]).sum(axis=1, where=seen)
    scale = radius * np.sqrt(squares / values.shape[1])
    finite = np.isfinite(low) & np.isfinite(high)
    return middle + radius * mean, scale, constant & finite, finite


def fingerprint(sums: Floats) -> int:
    """Return a number that changes with X, short of edits lost in rounding the sums."""
    return zlib.crc32(sums.view(np.uint64).sum(axis=0).tobytes())


def merge_sums(tables: Floats) -> Floats:
    """Combine a stack of tables of sums, each over other rows of the same columns."""
    shift, count, first, second, mark = tables.transpose(1, 0, 2)
    common = np.take_along_axis(shift, count.argmax(axis=0)[None], axis=0)[0]
    with np.errstate(all="ignore"):
        move = np.where(count > 0, shift - common, 0.0)
        second = second + move * (2 * first + count * move)
        parts = count, first + count * move, second, mark
        return np.array([common, *(part.sum(axis=0) for part in parts)])
