"""Sums and standardisation over a tile of the predictors, in either memory order.

A tile is C-ordered. Its rows are observations, or variables where `transposed`.
"""

import numpy as np

from robustsparse.arrays import Floats, Words
from robustsparse.runtime.jit import kernel, scalar


@scalar
def _mixed(bits: np.uint64) -> np.uint64:
    """Fold a float's sign and exponent into its low bits, which a product keeps."""
    return bits ^ (bits >> np.uint64(32))


@kernel
def sum_deviations(
    tile: Floats,
    transposed: bool,
    shift: Floats,
    keys: Words,
    sums: Floats,
    hashes: Words,
) -> None:
    """Add up d, d squared and |d|, where d is a value less `shift`; and hash the bits.

    Adds to the three rows of `sums` and to `hashes`, which have an entry per variable.
    `keys` has one per observation, and then three zeros.
    """
    height, width = tile.shape
    bits = tile.view(np.uint64)
    if transposed:
        for j in range(height):
            first = second = size = 0.0
            total = np.uint64(0)
            for i in range(width):
                d = tile[j, i] - shift[j]
                first += d
                second += d * d
                size += abs(d)
                total += _mixed(bits[j, i]) * keys[i]
            sums[0, j] += first
            sums[1, j] += second
            sums[2, j] += size
            hashes[j] += total
        return
    # Four rows at a time quarter the traffic to `sums`. Past the last row, `shift`
    # stands in for the data and adds nothing.
    firsts, seconds, sizes, last = sums[0], sums[1], sums[2], height - 1
    for i in range(0, height, 4):
        row_a = tile[i]
        row_b = tile[i + 1] if i + 1 < height else shift
        row_c = tile[i + 2] if i + 2 < height else shift
        row_e = tile[i + 3] if i + 3 < height else shift
        for j in range(width):
            a, b = row_a[j] - shift[j], row_b[j] - shift[j]
            c, e = row_c[j] - shift[j], row_e[j] - shift[j]
            firsts[j] += a + b + c + e
            seconds[j] += a * a + b * b + c * c + e * e
            sizes[j] += abs(a) + abs(b) + abs(c) + abs(e)
        bits_a, bits_b = bits[i], bits[min(i + 1, last)]
        bits_c, bits_e = bits[min(i + 2, last)], bits[min(i + 3, last)]
        key_a, key_b, key_c, key_e = keys[i], keys[i + 1], keys[i + 2], keys[i + 3]
        for j in range(width):
            hashes[j] += (
                _mixed(bits_a[j]) * key_a
                + _mixed(bits_b[j]) * key_b
                + _mixed(bits_c[j]) * key_c
                + _mixed(bits_e[j]) * key_e
            )


@kernel
def standardize(tile: Floats, transposed: bool, center: Floats, factor: Floats) -> None:
    """Centre and scale the first `center.size` variables of `tile` in place."""
    if transposed:
        for j in range(center.size):
            origin, multiplier = center[j], factor[j]
            for i in range(tile.shape[1]):
                tile[j, i] = (tile[j, i] - origin) * multiplier
    else:
        for i in range(tile.shape[0]):
            for j in range(center.size):
                tile[i, j] = (tile[i, j] - center[j]) * factor[j]


@kernel
def replace_code(tile: Floats, transposed: bool, code: float, fill: Floats) -> None:
    """Overwrite `code`, which may be NaN, in the first `fill.size` variables."""
    is_nan = code != code
    if transposed:
        for j in range(fill.size):
            substitute = fill[j]
            for i in range(tile.shape[1]):
                value = tile[j, i]
                missing = (value == code) | (is_nan & (value != value))
                tile[j, i] = substitute if missing else value
    else:
        for i in range(tile.shape[0]):
            for j in range(fill.size):
                value, substitute = tile[i, j], fill[j]
                missing = (value == code) | (is_nan & (value != value))
                tile[i, j] = substitute if missing else value


@kernel
def center_products(
    products: Floats, totals: Floats, center: Floats, factor: Floats
) -> None:
    """Turn R @ X into R @ Z in place, given the sum of each row of R."""
    for k in range(totals.size):
        total = totals[k]
        for j in range(center.size):
            value = (products[k, j] - total * center[j]) * factor[j]
            products[k, j] = value if factor[j] > 0.0 else 0.0
