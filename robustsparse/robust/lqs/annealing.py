"""Subgradient descent on the q-th smallest absolute residual, smoothed over a band.

`columns` is (p + 1, n): a row for each column of the design, and then the response.
"""

import numpy as np

from robustsparse.arrays import Floats
from robustsparse.linalg.order import kth_smallest
from robustsparse.robust.concentration import absolute_residuals
from robustsparse.runtime.jit import kernel, leaf

STEPS = 10
# The length of a step, in bandwidths, and the share of the last move that it keeps.
STEP_LENGTH = 0.4
MOMENTUM = 0.6
# Rows further than this many bandwidths from the edge sit out all of the steps.
REACH = 3.0


@leaf
def weigh_band(
    near: Floats, coef: Floats, edge: float, band: float, weights: Floats
) -> tuple[float, float]:
    """Overwrite `weights` with each row's signed share of the subgradient.

    Returns the smoothed count of rows inside `edge`, and its derivative by `edge`.
    """
    p = coef.size
    for i in range(weights.size):
        weights[i] = near[p, i]
    for j in range(p):
        factor = coef[j]
        for i in range(weights.size):
            weights[i] -= factor * near[j, i]
    count, density, inverse = 0.0, 0.0, 1.0 / band
    for i in range(weights.size):
        depth = (edge - abs(weights[i])) * inverse
        depth = depth if depth > -1.0 else -1.0
        depth = depth if depth < 1.0 else 1.0
        weight = 1.0 - depth * depth
        count += 0.5 + depth * (0.5 + 0.25 * weight)
        density += weight
        weights[i] = weight if weights[i] > 0.0 else -weight
    return count, 0.75 * density * inverse


@leaf
def turn(near: Floats, weights: Floats, metric: Floats, motion: Floats) -> None:
    """Turn `motion[0]` toward the unit direction of descent. The rest is scratch."""
    p = metric.shape[0]
    for j in range(p):
        total = 0.0
        for i in range(weights.size):
            total += weights[i] * near[j, i]
        motion[1, j] = total
    square = 0.0
    for j in range(p):
        total = 0.0
        for k in range(p):
            total += metric[j, k] * motion[1, k]
        motion[2, j] = total
        square += total * motion[1, j]
    share = (1.0 - MOMENTUM) / np.sqrt(square) if square > 0.0 else 0.0
    for j in range(p):
        motion[0, j] = MOMENTUM * motion[0, j] + share * motion[2, j]


@kernel
def descend_in_bands(
    columns: Floats,
    keep: int,
    metric: Floats,
    bandwidths: Floats,
    least: float,
    best: Floats,
    coef: Floats,
    motion: Floats,
) -> float:
    """Take `STEPS` steps at each bandwidth in turn; one of zero only evaluates.

    The plain subgradient is that of the one row at rank `keep`. Here it is averaged
    over the rows whose residuals are within a bandwidth, times the objective, of that
    row's. `metric` is the inverse of the inliers' second moments. Overwrites `coef`,
    and `motion`, which is (3, p) and carries the momentum from call to call. A point
    with an objective under `least` overwrites `best`; returns the least objective.
    """
    p, nobs = coef.size, columns.shape[1]
    sizes, spare, rows = np.empty(nobs), np.empty(nobs), np.empty(nobs, np.int64)
    edge = 1.0
    for bandwidth in bandwidths:
        absolute_residuals(columns, coef, sizes)
        edge = kth_smallest(sizes, keep - 1, edge, spare)
        if edge < least:
            least = edge
            for j in range(p):
                best[j] = coef[j]
        band = bandwidth * edge
        if band == 0.0:
            break

        size, wanted = 0, keep - 0.5
        for i in range(nobs):
            rows[size] = i
            size += abs(sizes[i] - edge) < REACH * band
            wanted -= edge - sizes[i] >= REACH * band
        near, weights = np.empty((p + 1, size)), np.empty(size)
        for j in range(p + 1):
            for i in range(size):
                near[j, i] = columns[j, np.uint64(rows[i])]

        for _ in range(STEPS):
            count, slope = weigh_band(near, coef, edge, band, weights)
            # A damped Newton step keeps the edge at the smoothed quantile.
            miss = wanted - count
            edge += miss / (slope + (2.0 * abs(miss) + 1e-9) / band)
            turn(near, weights, metric, motion)
            for j in range(p):
                coef[j] += STEP_LENGTH * band * motion[0, j]
    return least
