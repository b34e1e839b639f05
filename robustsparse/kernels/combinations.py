"""Sums of many rows of a matrix, in few passes over the result."""

from robustsparse.arrays import Floats, Ints
from robustsparse.kernels.jit import leaf
from robustsparse.kernels.vectors import add_multiple


@leaf
def add_combination(
    factors: Floats, matrix: Floats, rows: Ints, count: int, target: Floats, size: int
) -> None:
    """Add `factors[:count] @ matrix[rows[:count], :size]` to the start of `target`."""
    whole = count - count % 4
    for k in range(0, whole, 4):
        a, b, c, d = factors[k], factors[k + 1], factors[k + 2], factors[k + 3]
        first, second = matrix[rows[k]], matrix[rows[k + 1]]
        third, fourth = matrix[rows[k + 2]], matrix[rows[k + 3]]
        for i in range(size):
            target[i] += a * first[i] + b * second[i] + c * third[i] + d * fourth[i]
    for k in range(whole, count):
        add_multiple(factors[k], matrix[rows[k]], target, size)
