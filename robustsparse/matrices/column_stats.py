"""What one pass over the predictors tells about each column."""

import zlib
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from robustsparse.arrays import Bools, Floats, Ints, Words
from robustsparse.matrices.tiling import batches
from robustsparse.records import lazy

# Values that differ by less than this share of their size differ by rounding alone.
ROUNDING = 4 * np.finfo(float).eps
# A difference of sums of squares is trusted down to this share of the larger one.
CANCELLATION = 1e-4
SCRAMBLER = np.uint64(0x9E3779B97F4A7C15)  # 2**64 over the golden ratio.


class ColumnSums(NamedTuple):
    """The rows of a table of sums, where d is a column's observed values less `shift`.

    The halves of the hash of its bits are small whole numbers, so they add up exactly.
    """

    shift: Floats
    n_observed: Floats
    first: Floats  # of d
    second: Floats  # of d squared
    size: Floats  # of |d|
    low_hash: Floats
    high_hash: Floats

    def add_hashes(self, hashes: Words) -> None:
        """Add each column's hash."""
        self.low_hash[:] += hashes & 0xFFFFFFFF
        self.high_hash[:] += hashes >> 32


N_SUMS = len(ColumnSums._fields)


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
    def ill_scaled(self) -> Ints:
        """The columns that lose digits unless standardised before they are summed."""
        far = np.abs(self.center * self.factor) > 1e3
        extreme = (self.factor > 1e100) | ((self.factor < 1e-100) & (self.factor > 0))
        return np.flatnonzero(far | extreme)


@dataclass(frozen=True)
class ColumnStats:
    """Each column's mean and spread, and what is wrong with it."""

    center: Floats
    scale: Floats
    constant: Bools
    finite: Bools
    n_filled: int
    fingerprint: int


def describe_columns(
    sums: Floats, nobs: int, observed: Callable[[Ints], Floats]
) -> ColumnStats:
    """Describe the columns from their sums, or from their values where sums fail.

    `observed(index)` gives those columns as rows of a masked array.
    """
    shift, count, first, second, size, _, _ = sums
    with np.errstate(all="ignore"):
        offset = first / np.maximum(count, 1)
        center = shift + offset
        squares = second - first * offset
        scale = np.sqrt(squares / nobs)
        # Each comparison also fails for NaN, and the first for infinity.
        trusted = (squares > CANCELLATION * second) & (
            scale > ROUNDING * np.abs(center) + 1e-140
        )
        constant: Bools = size == 0
        finite = np.ones_like(constant)
        for index in batches(np.flatnonzero(~(trusted | constant)), nobs):
            described = _describe(observed(index))
            center[index], scale[index], constant[index], finite[index] = described
    scale[constant] = 1.0
    n_filled = nobs * count.size - int(count.sum())
    return ColumnStats(center, scale, constant, finite, n_filled, fingerprint(sums))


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


def row_keys(rows: slice) -> Words:
    """Return an odd, scrambled number for each row, to multiply its bits by."""
    keys = np.arange(rows.start + 1, rows.stop + 1, dtype=np.uint64) * SCRAMBLER
    keys ^= keys >> 29
    keys *= SCRAMBLER
    keys |= 1
    return keys


def fingerprint(sums: Floats) -> int:
    """Return a checksum of X's bits, the same in any memory order and on any CPU."""
    _, count, *_, low, high = sums
    count, low, high = np.array([count, low, high], np.uint64)
    return zlib.crc32((count + low + (high << 32)).astype("<u8"))


def merge_sums(tables: Floats) -> Floats:
    """Combine a stack of tables of sums, each over other rows of the same columns."""
    shift, count, first, second, size, *hashes = tables.transpose(1, 0, 2)
    common = np.take_along_axis(shift, count.argmax(axis=0)[None], axis=0)[0]
    with np.errstate(all="ignore"):
        move = np.where(count > 0, shift - common, 0.0)
        second = second + move * (2 * first + count * move)
        parts = count, first + count * move, second, size + np.abs(move), *hashes
        return np.array([common, *(part.sum(axis=0) for part in parts)])
