"""Branch and bound with a bound that knows the size limit, for a ridge or tall data.

Split the cross-products as Q + mu I, with Q positive semi-definite. For any g, and
u = c - Qg, no fit on a set of columns is under 1 - g'Qg - |u|^2 / mu, where |u| is over
that set. Its largest groups therefore bound every set. The best g solves a convex
problem in which each group is in by a share, from 0 to 1.
"""

import heapq
from typing import NamedTuple

import numpy as np
from scipy.linalg import eigvalsh, lapack

from robustsparse.arrays import Floats, Ints
from robustsparse.proofs.bounds import Bounds
from robustsparse.proofs.goal import Search
from robustsparse.subsets.problem import RESOLUTION, SubsetProblem
from robustsparse.subsets.swaps import from_start

# A smaller mu gives no useful bound.
LEAST_CURVATURE = 1e-6
# The rounds of adding groups to the working set, and the updates of shares in each.
ROUNDS = 6
UPDATES = 6
# A group joins the working set with this share, and leaves it under the second.
FIRST_SHARE, LEAST_SHARE = 0.05, 1e-3
MOST_NODES = 200_000
# The bound is recorded each time that it has gained this share of the objective.
NOTABLE = 1e-3


class Branch(NamedTuple):
    """The subsets that have all groups `inside` and none `outside`."""

    bound: float
    inside: tuple[int, ...]
    outside: tuple[int, ...]
    working: Ints
    shares: Floats


def relaxed_search(bounds: Bounds[SubsetProblem], size: int, gap: float) -> Search:
    """Bring the gap down to `gap`, always at the branch whose bound is least."""
    problem = bounds.problem
    curvature, (width, nobs) = problem.ridge, problem.columns.shape
    if width < nobs:
        least = eigvalsh(problem.gram, subset_by_index=(0, 0))[0]
        curvature = max(curvature, least - width * RESOLUTION)
        yield width**3 // 10
    if curvature < LEAST_CURVATURE:
        return
    start = problem.groups_of(bounds.best.coef)
    heap = [Branch(0.0, (), (), start, np.ones(start.size))]
    while heap and heap[0].bound < bounds.target(gap):
        if heap[0].bound > bounds.lower + NOTABLE * bounds.best.objective:
            bounds.prove(heap[0].bound)
        if len(heap) > MOST_NODES:
            return
        branch, steps = heapq.heappop(heap), 100_000
        inside, outside = branch.inside, branch.outside
        if len(inside) == size or problem.n_groups - len(outside) == size:
            rest = set(range(problem.n_groups)) - set(outside)
            last = problem.solve(inside if len(inside) == size else rest)
            bounds.offer(problem.evaluate(last))
        else:
            branch, group, steps = _relax(
                problem, branch, size, curvature, bounds.target(gap)
            )
            if branch.bound < bounds.target(gap):
                likeliest = branch.working[np.argsort(-branch.shares)[:size]]
                if problem.solve(likeliest).objective < bounds.target(0.0):
                    bounds.offer(problem.evaluate(from_start(problem, likeliest, size)))
                heapq.heappush(heap, branch._replace(inside=(*inside, group)))
                heapq.heappush(heap, branch._replace(outside=(*outside, group)))
        yield steps
    bounds.prove(bounds.target(gap))


def _relax(
    problem: SubsetProblem, branch: Branch, size: int, curvature: float, target: float
) -> tuple[Branch, int, int]:
    """Return a branch with a better bound, the group to split it on, and the steps."""
    inside, room = list(branch.inside), size - len(branch.inside)
    is_open = np.ones(problem.n_groups, bool)
    is_open[[*inside, *branch.outside]] = False
    shares, widths = np.zeros(problem.n_groups), np.diff(problem.edges)
    shares[branch.working] = branch.shares
    shares *= is_open
    shares[inside] = 1.0
    bound, steps = branch.bound, 0
    for turn in range(ROUNDS):
        working = np.flatnonzero(shares)
        index, is_free = problem.columns_of(working), is_open[working]
        owners = np.repeat(np.arange(working.size), widths[working])
        products = problem.products(index)
        products[np.arange(index.size), index] -= curvature
        gram, pulls = products[:, index], problem.correlations[index]
        own, coef = shares[working], np.zeros(index.size)
        for _ in range(UPDATES if index.size else 0):
            coef = lapack.dposv(gram + np.diag(curvature / own[owners]), pulls)[1]
            sizes = np.sqrt(np.bincount(owners, coef * coef))
            own[is_free] = _share_out(sizes[is_free], room)
        image = coef @ products
        scores = problem.by_group((problem.correlations - image) ** 2) / curvature
        best = np.argpartition(np.where(is_open, -scores, 1.0), room - 1)[:room]
        value = problem.total - coef @ image[index] - scores[[*inside, *best]].sum()
        bound = max(bound, value - RESOLUTION)
        steps += 250_000 + 2 * products.size + UPDATES * index.size**3 // 20
        shares[working] = own * (own >= LEAST_SHARE)
        shares[best] = np.maximum(shares[best], FIRST_SHARE)
        # The relaxed fit's own objective is the most that the bound could reach.
        ceiling = problem.total - pulls @ coef
        if bound >= target or (turn and ceiling - bound < (target - bound) / 2):
            break
    working = np.flatnonzero(shares)
    group = int(np.where(is_open, shares**2 * scores, -1.0).argmax())
    return (
        branch._replace(bound=bound, working=working, shares=shares[working]),
        group,
        steps,
    )


def _share_out(sizes: Floats, room: int) -> Floats:
    """Return shares that sum to `room`, in proportion to `sizes` but at most one."""
    if sizes.size <= room:
        return np.ones(sizes.size)
    tails = np.sort(sizes).cumsum()[-room:]
    level = (tails / np.arange(1, room + 1)).min()
    return (sizes / (level + 1e-300)).clip(1e-9, 1.0)
