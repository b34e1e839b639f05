"""Counting how many rows' intervals of intercepts can overlap, within a range.

A row's interval is its value, give or take its width and `outer`. Both functions fill
in `counts` and the two ends of `cells`, and return the number of cells. Any intercept
in the range that has k rows lies in a cell whose count is at least k.
"""

import numpy as np

from robustsparse.arrays import Floats, Ints
from robustsparse.runtime.jit import leaf

BINS = 16
# A word has four bits for each bin. Alternate bins are summed in the bytes of two
# words, which vectorises, and a byte has room for this many rows.
NIBBLES = np.uint64(0x1111111111111111)
BYTES = np.uint64(0x0101010101010101)
BATCH = 240


@leaf
def count_in_bins(
    values: Floats,
    widths: Floats,
    outer: float,
    center: float,
    radius: float,
    counts: Ints,
    cells: Floats,
) -> int:
    """Count the intervals that touch each of some equal bins."""
    step = 2 * radius / BINS
    for k in range(BINS):
        counts[k] = 0
        cells[0, k] = center + (k - BINS // 2) * step
        cells[1, k] = center + (k + 1 - BINS // 2) * step
    scale, last = 1.0 / max(step, 1e-100), BINS - 1.0
    for start in range(0, values.size, BATCH):
        even = odd = np.uint64(0)
        for i in range(np.uint64(start), np.uint64(min(start + BATCH, values.size))):
            place, reach = values[i] - center, widths[i] + outer
            low = (place - reach) * scale + BINS / 2
            high = BINS / 2 - (place + reach) * scale
            low, high = low if low > 0.0 else 0.0, high if high > 0.0 else 0.0
            under = np.uint64(4 * np.int32(low if low < last else last))
            over = np.uint64(4 * np.int32(high if high < last else last))
            marks = (NIBBLES << under) & (NIBBLES >> over)
            marks = marks if abs(place) - reach <= radius else np.uint64(0)
            even += marks & BYTES
            odd += (marks >> np.uint64(4)) & BYTES
        for k in range(BINS // 2):
            counts[2 * k] += np.int64((even >> np.uint64(8 * k)) & np.uint64(255))
            counts[2 * k + 1] += np.int64((odd >> np.uint64(8 * k)) & np.uint64(255))
    return BINS


@leaf
def count_at_ends(
    values: Floats,
    widths: Floats,
    outer: float,
    center: float,
    radius: float,
    counts: Ints,
    cells: Floats,
) -> int:
    """Count exactly, at each interval's left end, where overlaps are at their most.

    An intercept's rows all hold the last left end among them, so the cells are the
    intervals themselves.
    """
    left, right = cells[0], cells[1]
    for i in range(values.size):
        left[i] = max(values[i] - (widths[i] + outer), center - radius)
    for i in range(values.size):
        here, count = left[i], 0
        end = min(values[i] + (widths[i] + outer), center + radius)
        for j in range(values.size):
            count += (left[j] <= here) & (here <= values[j] + (widths[j] + outer))
        counts[i], right[i] = count if here <= end else 0, end
    # A row that misses the range has no cell, and any intercept has at least no rows.
    left[values.size], right[values.size] = center - radius, center + radius
    counts[values.size] = 0
    for i in range(values.size):
        if counts[i] == 0:
            left[i] = right[i] = center
    return values.size + 1
