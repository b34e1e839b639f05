"""Vector arithmetic that compiles faster than Numba's array expressions."""

from robustsparse.arrays import Floats, Ints
from robustsparse.runtime.jit import leaf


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


@leaf
def dot_rows(
    rows: Floats, chosen: Ints, vector: Floats, size: int, out: Floats
) -> None:
    """Fill `out` with `dot` of each chosen row and `vector`.

    Rows go four at a time, which loads the vector a quarter as often.
    """
    last = chosen.size - 1
    for a in range(0, chosen.size, 4):
        b, c, d = a + (a < last), a + 2 * (a + 1 < last), a + 3 * (a + 2 < last)
        x0, x1 = rows[chosen[a]], rows[chosen[b]]
        x2, x3 = rows[chosen[c]], rows[chosen[d]]
        s0 = s1 = s2 = s3 = 0.0
        for i in range(size):
            s0, s1 = s0 + x0[i] * vector[i], s1 + x1[i] * vector[i]
            s2, s3 = s2 + x2[i] * vector[i], s3 + x3[i] * vector[i]
        out[a], out[b], out[c], out[d] = s0, s1, s2, s3


@leaf
def add_rows(
    rows: Floats, chosen: Ints, factors: Floats, target: Floats, size: int
) -> None:
    """Do `add_multiple` for each chosen row and its factor, four at a time."""
    whole = chosen.size - chosen.size % 4
    for k in range(0, whole, 4):
        x0, x1 = rows[chosen[k]], rows[chosen[k + 1]]
        x2, x3 = rows[chosen[k + 2]], rows[chosen[k + 3]]
        f0, f1, f2, f3 = factors[k], factors[k + 1], factors[k + 2], factors[k + 3]
        for i in range(size):
            target[i] += f0 * x0[i] + f1 * x1[i] + f2 * x2[i] + f3 * x3[i]
    for k in range(whole, chosen.size):
        add_multiple(factors[k], rows[chosen[k]], target, size)
