"""Order statistics in linear time."""

import numpy as np

from robustsparse.arrays import Bools, Floats
from robustsparse.runtime.jit import leaf

# Counting gives up after this many passes, as it must where the answer is tied.
PASSES = 10


@leaf
def select(values: Floats, size: int, rank: int) -> float:
    """Return the value at `rank`, from 0, among the first `size`. Permutes those.

    The partitions have no branch that depends on the data, and their indices are
    unsigned, which spares Numba's test for negative ones.
    """
    low, high = np.uint64(0), np.uint64(size)
    while True:
        first, last = values[low], values[high - np.uint64(1)]
        middle = values[(low + high) >> np.uint64(1)]
        pivot = middle if middle > first else first
        other = first if middle > first else middle
        pivot = pivot if last > pivot else (last if last > other else other)
        split = low
        for i in range(low, high):
            value = values[i]
            values[i] = values[split]
            values[split] = value
            split += np.uint64(value < pivot)
        if np.uint64(rank) < split:
            high = split
            continue
        if split == low:  # The pivot is the least value: set its ties aside.
            for i in range(low, high):
                value = values[i]
                values[i] = values[split]
                values[split] = value
                split += np.uint64(not value > pivot)
            if np.uint64(rank) < split:
                return pivot
        low = split


@leaf
def nearest_beyond(sizes: Floats, limit: float, upward: bool) -> float:
    """Return the least size from `limit` up, or else the greatest one under it.

    Sizes are ordered like their bits, and a minimum of integers vectorises. Those on
    the wrong side of the limit wrap round to be far from it.
    """
    flip = np.uint64(0) if upward else ~np.uint64(0)
    origin, least = np.float64(limit).view(np.uint64), ~np.uint64(0)
    for i in range(sizes.size):
        gap = (np.float64(sizes[i]).view(np.uint64) - origin) ^ flip
        least = gap if gap < least else least
    return np.uint64((least ^ flip) + origin).view(np.float64)


@leaf
def kth_smallest(sizes: Floats, rank: int, guess: float, scratch: Floats) -> float:
    """Return the absolute value at `rank`, from 0. Overwrites `scratch`, as long.

    Counting the sizes under a trial value vectorises, and is many times quicker than a
    partition. So trials close in on the answer from `guess`, which only affects speed.
    """
    low, high, below, under = 0.0, np.inf, 0, sizes.size
    trial = guess if 0.0 < guess < np.inf else 1.0
    for _ in range(PASSES):
        count = 0
        for i in range(sizes.size):
            count += sizes[i] < trial
        if count == rank or count == rank + 1:
            return nearest_beyond(sizes, trial, count == rank)
        if count < rank:
            low, below = trial, count
        else:
            high, under = trial, count
        if low > 0.0 and high < np.inf:
            trial = low + (high - low) * (rank + 0.5 - below) / (under - below)
        else:  # Overshoot, to have the answer between two trials.
            ratio = (rank + 1.0) / (count + 0.5)
            trial *= ratio * np.sqrt(ratio) if ratio < 2.5 else 4.0
    between = np.uint64(0)
    for i in range(sizes.size):
        size = scratch[between] = sizes[i]
        between += np.uint64(not (size < low) | (size > high))
    return select(scratch, int(np.int64(between)), rank - below)


@leaf
def mark_smallest(sizes: Floats, keep: int, edge: float, marks: Bools) -> None:
    """Mark the `keep` smallest sizes, given the largest of them; early ties first."""
    surplus = -keep
    for i in range(sizes.size):
        marks[i] = sizes[i] <= edge
        surplus += sizes[i] <= edge
    for i in range(sizes.size - 1, -1, -1):
        if surplus <= 0:
            break
        if sizes[i] == edge:
            marks[i] = False
            surplus -= 1


@leaf
def sum_smallest_squares(sizes: Floats, keep: int, edge: float) -> float:
    """Return the sum of squares of the `keep` smallest sizes, given the largest."""
    squares, ties = 0.0, keep
    for i in range(sizes.size):
        near = sizes[i] < edge
        squares += sizes[i] * sizes[i] if near else 0.0
        ties -= near
    return squares + ties * edge * edge
