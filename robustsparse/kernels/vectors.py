"""Vector arithmetic that compiles faster than Numba's array expressions."""

from robustsparse.arrays import Floats
from robustsparse.kernels.jit import leaf


@leaf
def dot(left: Floats, right: Floats, size: int) -> float:
    """Return the inner product of the first `size` entries."""
    total = 0.0
    for i in range(size):
        total += left[i] * right[i]
    return total


@leaf
def add_multiple(factor: float, source: Floats, target: Floats, size: int) -> None:
    """Add `factor` times the first `size` entries of `source` to `target`."""
    for i in range(size):
        target[i] += factor * source[i]
