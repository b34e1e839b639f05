"""Passes over the columns of a working set, where the steppers spend their time.

`chosen` lists columns of the block. A short last panel repeats its last one.
"""

from robustsparse.arrays import Floats, Ints
from robustsparse.path.blocks import (
    PANEL,
    Columns,
    add_columns,
    correlate,
    correlate_each,
    is_all_dense,
    locate,
    panel,
    weighted_sums,
)
from robustsparse.runtime.jit import leaf


@leaf
def total(vector: Floats) -> float:
    """Return the sum."""
    result = 0.0
    for i in range(vector.size):
        result += vector[i]
    return result


@leaf
def mean_curvature(squares: Floats, first: int, width: int) -> tuple[float, float]:
    """Return the sum over a group's columns, and the mean over those that span it."""
    summed, rank = 0.0, 0
    for j in range(first, first + width):
        summed += squares[j]
        rank += squares[j] > 0.0
    return summed, summed / rank if rank else 1.0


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
    if not is_all_dense(columns):
        score_total, mass = total(score), total(weights)
        for k in range(chosen.size):
            gradient[k] = correlate(columns, chosen[k], score, score_total)
            sums = weighted_sums(columns, chosen[k], weights, mass, score, 0.0)
            curvature[k] = sums[1]
        return
    # Backwards, since the columns that `combine` read last are still in the cache.
    for first in range((chosen.size - 1) // PANEL * PANEL, -1, -PANEL):
        a, b, c, d = panel(first, chosen.size)
        p0, m0, f0 = locate(columns, chosen[a])
        p1, m1, f1 = locate(columns, chosen[b])
        p2, m2, f2 = locate(columns, chosen[c])
        p3, m3, f3 = locate(columns, chosen[d])
        r0, r1, r2, r3 = dense[p0], dense[p1], dense[p2], dense[p3]
        g0 = g1 = g2 = g3 = v0 = v1 = v2 = v3 = 0.0
        for i in range(score.size):
            s, w = score[i], weights[i]
            x0, x1, x2, x3 = r0[i] - m0, r1[i] - m1, r2[i] - m2, r3[i] - m3
            g0, v0 = g0 + s * x0, v0 + w * x0 * x0
            g1, v1 = g1 + s * x1, v1 + w * x1 * x1
            g2, v2 = g2 + s * x2, v2 + w * x2 * x2
            g3, v3 = g3 + s * x3, v3 + w * x3 * x3
        gradient[a], curvature[a] = f0 * g0, f0 * f0 * v0
        gradient[b], curvature[b] = f1 * g1, f1 * f1 * v1
        gradient[c], curvature[c] = f2 * g2, f2 * f2 * v2
        gradient[d], curvature[d] = f3 * g3, f3 * f3 * v3


@leaf
def cross(columns: Columns, chosen: Ints, vectors: Floats, out: Floats) -> None:
    """Fill row r of `out` with the chosen columns' products with `vectors[r]`.

    There are one to four vectors.
    """
    dense = columns.dense
    if not is_all_dense(columns) or vectors.shape[0] == 1:
        for r in range(vectors.shape[0]):
            correlate_each(columns, chosen, vectors[r], total(vectors[r]), out[r])
        return
    a, b, c, d = panel(0, vectors.shape[0])
    y0, y1, y2, y3 = vectors[a], vectors[b], vectors[c], vectors[d]
    for k in range(0, chosen.size, 2):
        other = min(k + 1, chosen.size - 1)
        p0, m0, f = locate(columns, chosen[k])
        p1, m1, g = locate(columns, chosen[other])
        r0, r1 = dense[p0], dense[p1]
        s0 = s1 = s2 = s3 = t0 = t1 = t2 = t3 = 0.0
        for i in range(y0.size):
            x, z = r0[i] - m0, r1[i] - m1
            s0, t0 = s0 + x * y0[i], t0 + z * y0[i]
            s1, t1 = s1 + x * y1[i], t1 + z * y1[i]
            s2, t2 = s2 + x * y2[i], t2 + z * y2[i]
            s3, t3 = s3 + x * y3[i], t3 + z * y3[i]
        out[a, k], out[b, k], out[c, k], out[d, k] = f * s0, f * s1, f * s2, f * s3
        out[a, other], out[b, other] = g * t0, g * t1
        out[c, other], out[d, other] = g * t2, g * t3
