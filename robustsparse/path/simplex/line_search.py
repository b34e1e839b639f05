"""Exact line search on a convex function that is quadratic between kinks.

The minimum is a weighted quantile of the kinks. One pass finds it, by keeping in a
heap only the earliest kinks that suffice to stop the descent.
"""

from typing import NamedTuple

import numpy as np

from robustsparse.arrays import Floats, Ints
from robustsparse.runtime.jit import bundle, leaf


@bundle
class Kinks(NamedTuple):
    """A heap, latest first, of where the slope jumps, by how much, and who does it."""

    time: Floats
    jump: Floats
    owner: Ints


@leaf
def line_search(
    gap: Floats,
    speed: Floats,
    cost: Floats,
    size: int,
    descent: float,
    curvature: float,
    kinks: Kinks,
) -> tuple[float, int, int]:
    """Return the best step, the kink that stops it or -1, and the number passed.

    The slope starts at `-descent` and grows at the rate `curvature`. Each `gap[i]`
    closes at `speed[i]`; when it does, the slope jumps by `cost[i] * speed[i]`. The
    kinks passed are left at the front of `kinks`. The step is infinite if nothing
    stops it.
    """
    count, total = 0, 0.0
    limit = _horizon(gap, speed, cost, size, descent, curvature)
    for i in range(size):
        if gap[i] >= limit * speed[i]:
            continue
        jump = cost[i] * speed[i]
        _push(kinks, count, gap[i] / speed[i], jump, i)
        count, total = count + 1, total + jump
        while count > 1:
            latest = max(kinks.time[1], kinks.time[min(2, count - 1)])
            if total - kinks.jump[0] + curvature * latest < descent:
                break
            count, total = count - 1, total - kinks.jump[0]
            _pop(kinks, count)
        if total + curvature * kinks.time[0] >= descent:
            limit = kinks.time[0]
    if count > 0 and total + curvature * kinks.time[0] >= descent:
        step, owner = kinks.time[0], kinks.owner[0]
        count, total = count - 1, total - kinks.jump[0]
        _pop(kinks, count)
        if total + curvature * step < descent or curvature == 0.0:
            return step, owner, count
    return (descent - total) / curvature if curvature > 0.0 else np.inf, -1, count


@leaf
def _horizon(
    gap: Floats, speed: Floats, cost: Floats, size: int, descent: float, bend: float
) -> float:
    """Return a step that is too long, by passes that cost far less than the heap.

    The first guess is right if the gaps are spread evenly from zero.
    """
    gaps = stiffness = 0.0
    for i in range(size):
        gaps += gap[i]
        stiffness += cost[i] * speed[i] * speed[i]
    step = 1.3 * descent / (bend + stiffness * size / (4.0 * gaps))
    for _ in range(5):
        rise = bend * step
        for i in range(size):
            jump = cost[i] * speed[i]
            rise += jump if gap[i] < step * speed[i] else 0.0
        if rise > 1.001 * descent:
            return step
        step *= min(1.3 * descent / rise, 4.0)
    return 1e300


@leaf
def _put(kinks: Kinks, at: int, time: float, jump: float, owner: int) -> None:
    kinks.time[at], kinks.jump[at], kinks.owner[at] = time, jump, owner


@leaf
def _push(kinks: Kinks, count: int, time: float, jump: float, owner: int) -> None:
    at = count
    while at > 0 and kinks.time[(at - 1) >> 1] < time:
        parent = (at - 1) >> 1
        _put(kinks, at, kinks.time[parent], kinks.jump[parent], kinks.owner[parent])
        at = parent
    _put(kinks, at, time, jump, owner)


@leaf
def _pop(kinks: Kinks, count: int) -> None:
    """Drop the latest kink, which leaves `count` of them."""
    at, child = 0, 1
    while child < count:
        if child + 1 < count and kinks.time[child + 1] > kinks.time[child]:
            child += 1
        if kinks.time[child] <= kinks.time[count]:
            break
        _put(kinks, at, kinks.time[child], kinks.jump[child], kinks.owner[child])
        at, child = child, 2 * child + 1
    _put(kinks, at, kinks.time[count], kinks.jump[count], kinks.owner[count])
