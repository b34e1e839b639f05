"""Sums and standardisation over a tile of the predictors, in either memory order.

A tile is C-ordered. Its rows are observations, or variables where `transposed`.
"""

from robustsparse.arrays import Floats
from robustsparse.kernels.jit import kernel


@kernel
def sum_deviations(
    tile: Floats, transposed: bool, shift: Floats, position: Floats, sums: Floats
) -> None:
    """Add up d, d squared and d times position, where d is a value less `shift`.

    Adds to the three rows of `sums`, which has a column per variable.
    """
    height, width = tile.shape
    if transposed:
        for j in range(height):
            first = second = mark = 0.0
            for i in range(width):
                d = tile[j, i] - shift[j]
                first += d
                second += d * d
                mark += d * position[i]
            sums[0, j] += first
            sums[1, j] += second
            sums[2, j] += mark
        return
    # Four rows at a time quarter the traffic to `sums`. Past the last row, `shift`
    # stands in for the data and adds nothing.
    firsts, seconds, marks = sums[0], sums[1], sums[2]
    for i in range(0, height, 4):
        row_a = tile[i]
        row_b = tile[i + 1] if i + 1 < height else shift
        row_c = tile[i + 2] if i + 2 < height else shift
        row_e = tile[i + 3] if i + 3 < height else shift
        at = position[i]
        for j in range(width):
            a, b = row_a[j] - shift[j], row_b[j] - shift[j]
            c, e = row_c[j] - shift[j], row_e[j] - shift[j]
            firsts[j] += a + b + c + e
            seconds[j] += a * a + b * b + c * c + e * e
            marks[j] += a * at + b * (at + 1.0) + c * (at + 2.0) + e * (at + 3.0)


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
