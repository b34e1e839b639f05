"""Order statistics in linear time."""

import numpy as np

from robustsparse.arrays import Floats
from robustsparse.kernels.jit import leaf

# Below this many values, a sample does not narrow the search enough to pay for itself.
SAMPLED_FROM = 1000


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
def kth_smallest(values: Floats, rank: int, scratch: Floats) -> float:
    """Return the value at `rank`, from 0. Overwrites `scratch`, which is as long.

    In a long array, a sample brackets the answer, and only the values inside the
    bracket are searched (Floyd and Rivest, 1975).
    """
    size = values.size
    if size >= SAMPLED_FROM:
        stride = int(size**0.36)
        count = size // stride
        for i in range(count):
            scratch[i] = values[i * stride]
        guess, margin = rank // stride, int(1.5 * count**0.5)
        if margin <= guess < count - margin:
            lower = select(scratch, count, guess - margin)
            upper = select(scratch, count, guess + margin)
            below, inside = 0, np.uint64(0)
            for i in range(size):
                value = values[i]
                scratch[inside] = value
                below += value < lower
                inside += np.uint64((value >= lower) & (value <= upper))
            count = int(np.int64(inside))
            if below <= rank < below + count:
                return select(scratch, count, rank - below)
    for i in range(size):
        scratch[i] = values[i]
    return select(scratch, size, rank)
