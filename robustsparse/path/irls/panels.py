"""Passes over the columns of a working set, where an IRLS step spends its time.

Dense columns go four at a time, so that each value of a row vector is loaded once for
all four. `chosen` lists columns of the block; a short last panel repeats its last one.
"""

from robustsparse.arrays import Floats, Ints
from robustsparse.path.blocks import Columns, add_columns, correlate, correlate_each
from robustsparse.runtime.jit import leaf

PANEL = 4


@leaf
def panel(first: int, stop: int) -> tuple[int, int, int, int]:
    """Return four positions from `first`, none of them past `stop - 1`."""
    last = stop - 1
    return first, min(first + 1, last), min(first + 2, last), min(first + 3, last)


@leaf
def total(vector: Floats) -> float:
    """Return the sum."""
    result = 0.0
    for i in range(vector.size):
        result += vector[i]
    return result


@leaf
def combine(
    columns: Columns, chosen: Ints, coef: Floats, constant: float, out: Floats
) -> None:
    """Overwrite `out` with `constant` plus the chosen columns times `coef`."""
    for i in range(out.size):
        out[i] = constant
    shift = add_columns(columns, chosen, coef, out)
    if shift != 0.0:
        for i in range(out.size):
            out[i] += shift


@leaf
def measure(
    columns: Columns,
    chosen: Ints,
    score: Floats,
    weights: Floats,
    gradient: Floats,
    curvature: Floats,
) -> None:
    """Fill in each chosen column's product with `score` and weighted sum of squares."""
    dense = columns.dense
    if dense.shape[0] == 0:
        score_total, weight_total = total(score), total(weights)
        for k in range(chosen.size):
            j = chosen[k]
            gradient[k] = correlate(columns, j, score, score_total)
            shift = columns.shift[j]
            square = shift * shift * weight_total
            for cell in range(columns.pointers[j], columns.pointers[j + 1]):
                x = columns.data[cell]
                square += weights[columns.rows[cell]] * x * (x - 2.0 * shift)
            curvature[k] = square
        return
    # Backwards, since the columns that `combine` read last are still in the cache.
    for first in range((chosen.size - 1) // PANEL * PANEL, -1, -PANEL):
        a, b, c, d = panel(first, chosen.size)
        x0, x1 = dense[chosen[a]], dense[chosen[b]]
        x2, x3 = dense[chosen[c]], dense[chosen[d]]
        g0 = g1 = g2 = g3 = v0 = v1 = v2 = v3 = 0.0
        for i in range(score.size):
            s, w = score[i], weights[i]
            g0, v0 = g0 + s * x0[i], v0 + w * x0[i] * x0[i]
            g1, v1 = g1 + s * x1[i], v1 + w * x1[i] * x1[i]
            g2, v2 = g2 + s * x2[i], v2 + w * x2[i] * x2[i]
            g3, v3 = g3 + s * x3[i], v3 + w * x3[i] * x3[i]
        gradient[a], gradient[b], gradient[c], gradient[d] = g0, g1, g2, g3
        curvature[a], curvature[b], curvature[c], curvature[d] = v0, v1, v2, v3


@leaf
def cross(columns: Columns, chosen: Ints, vectors: Floats, out: Floats) -> None:
    """Fill row r of `out` with the chosen columns' products with `vectors[r]`.

    There are one to four vectors.
    """
    dense = columns.dense
    if dense.shape[0] == 0 or vectors.shape[0] == 1:
        for r in range(vectors.shape[0]):
            correlate_each(columns, chosen, vectors[r], total(vectors[r]), out[r])
        return
    a, b, c, d = panel(0, vectors.shape[0])
    y0, y1, y2, y3 = vectors[a], vectors[b], vectors[c], vectors[d]
    for k in range(0, chosen.size, 2):
        other = min(k + 1, chosen.size - 1)
        x, z = dense[chosen[k]], dense[chosen[other]]
        s0 = s1 = s2 = s3 = t0 = t1 = t2 = t3 = 0.0
        for i in range(x.size):
            s0, t0 = s0 + x[i] * y0[i], t0 + z[i] * y0[i]
            s1, t1 = s1 + x[i] * y1[i], t1 + z[i] * y1[i]
            s2, t2 = s2 + x[i] * y2[i], t2 + z[i] * y2[i]
            s3, t3 = s3 + x[i] * y3[i], t3 + z[i] * y3[i]
        out[a, k], out[b, k], out[c, k], out[d, k] = s0, s1, s2, s3
        out[a, other], out[b, other], out[c, other], out[d, other] = t0, t1, t2, t3
