"""Passes over a matrix in pieces, on threads.

The pieces depend on the shape alone, so the number of threads changes no result.
"""

import math
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from typing import TypeVar

import numpy as np

from robustsparse.arrays import Floats, Ints
from robustsparse.runtime.parallel import serial_blas, thread_map, threads_for_passes

Item = TypeVar("Item")

# Sizes, in entries.
TILE = 2**17  # stays in cache between being converted and being used
BATCH = 2**21  # of gathered columns held at once
GATHER = 2**24  # likewise, where each read is dear
TASK = 2**21  # enough work to pay for handing it to a thread
PARTIAL_SUMS = 2**23  # that the threads of one pass may hold together

MOST_TASKS = 32


def strips(length: int, step: int) -> list[slice]:
    """Cut a range into nearly equal slices, none longer than `step`."""
    count = -(-length // max(step, 1))
    return [slice(length * i // count, length * (i + 1) // count) for i in range(count)]


def batches(index: Ints, height: int) -> list[Ints]:
    """Split column positions into sets small enough to gather densely."""
    return [index[part] for part in strips(index.size, BATCH // max(height, 1))]


def count_tasks(work: int) -> int:
    """Return into how many tasks to cut a pass that costs `work` entries."""
    # A power of two shares out evenly between the usual numbers of cores.
    return min(1 << max(work // TASK, 1).bit_length() - 1, MOST_TASKS)


def run(task: Callable[[Item], object], items: Sequence[Item], work: int) -> None:
    """Run `task` on each item, on the threads that BLAS is allowed if that pays."""
    threads = threads_for_passes()
    # How BLAS rounds depends on how its own threads split a product.
    with serial_blas() if threads > 1 else nullcontext():
        thread_map(task, items, threads if count_tasks(work) > 1 else 1)


def sum_over_rows(
    add: Callable[[slice, slice, Floats], None],
    row_strips: Sequence[slice],
    column_strips: Sequence[slice],
    shape: tuple[int, ...],
    work: int,
) -> Floats:
    """Return an array of `shape`, to which `add(rows, columns, total)` adds each tile.

    `total` spans all columns. Tiles that share columns never share it across threads.
    """
    wanted = count_tasks(work) // max(len(column_strips), 1)
    affordable = max(min(PARTIAL_SUMS, work // 64) // max(math.prod(shape), 1), 2)
    count = max(min(wanted, affordable, len(row_strips)), 1)
    totals = [np.zeros(shape) for _ in range(count)]

    def task(item: tuple[int, slice]) -> None:
        share, columns = item
        with np.errstate(all="ignore"):  # Columns that overflow are done again.
            for rows in row_strips[share::count]:
                add(rows, columns, totals[share])

    run(task, [(i, columns) for i in range(count) for columns in column_strips], work)
    with np.errstate(all="ignore"):
        for total in totals[1:]:
            totals[0] += total
    return totals[0]
