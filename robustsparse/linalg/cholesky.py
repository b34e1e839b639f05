"""A lower Cholesky factor that gains and loses rows."""

import math

from robustsparse.arrays import Floats
from robustsparse.linalg.vectors import add_multiple, dot
from robustsparse.runtime.jit import leaf


@leaf
def solve_lower(factor: Floats, vector: Floats, size: int) -> None:
    """Overwrite `vector` with the solution of L x = vector."""
    for i in range(size):
        vector[i] = (vector[i] - dot(factor[i], vector, i)) / factor[i, i]


@leaf
def solve_upper(factor: Floats, vector: Floats, size: int) -> None:
    """Overwrite `vector` with the solution of L'x = vector."""
    for i in range(size - 1, -1, -1):
        vector[i] /= factor[i, i]
        add_multiple(-vector[i], factor[i], vector, i)


@leaf
def delete_row(
    factor: Floats, gone: int, size: int, cosines: Floats, sines: Floats
) -> None:
    """Remove one variable, by plane rotations that are kept in the scratch vectors."""
    for i in range(gone, size - 1):
        source, target = factor[i + 1], factor[i]
        for j in range(gone):
            target[j] = source[j]
        carried = source[gone]
        for j in range(gone, i):
            target[j] = cosines[j] * carried + sines[j] * source[j + 1]
            carried = cosines[j] * source[j + 1] - sines[j] * carried
        last = source[i + 1]
        target[i] = math.sqrt(carried * carried + last * last)
        cosines[i], sines[i] = carried / target[i], last / target[i]
