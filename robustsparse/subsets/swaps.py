"""The heuristic: add the most useful group, and swap groups while that helps."""

from collections.abc import Iterable, Iterator

import numpy as np

from robustsparse.arrays import Floats
from robustsparse.subsets.problem import DEPENDENT, RESOLUTION, Subset, SubsetProblem

# A group's gain is only estimated, by the sum of its columns', so this many are tried.
GROUPS_TRIED = 3


def grow(problem: SubsetProblem) -> Iterator[Subset]:
    """Yield a subset of each size from 0, each from the one before."""
    subset = problem.solve([])
    yield subset
    for _ in range(problem.n_groups):
        subset = swap(problem, _add(problem, subset))
        yield subset


def from_start(problem: SubsetProblem, groups: Iterable[int], size: int) -> Subset:
    """Bring some groups to a size, greedily, and then swap."""
    subset = problem.solve(groups)
    while len(subset.groups) > size:
        costs = np.zeros(len(problem.columns))
        costs[subset.used] = subset.coef**2 / np.sum(subset.root**2, axis=0)
        least = problem.by_group(costs)[list(subset.groups)].argmin()
        subset = problem.solve(np.delete(subset.groups, least))
    while len(subset.groups) < size:
        subset = _add(problem, subset)
    return swap(problem, subset)


def swap(problem: SubsetProblem, subset: Subset) -> Subset:
    """Make the best exchange of one group for another, until none helps."""
    while subset.used.size and len(subset.groups) < problem.n_groups:
        if problem.is_grouped:
            rests = (set(subset.groups) - {group} for group in subset.groups)
            best = min((_add(problem, problem.solve(rest)) for rest in rests), key=_key)
        else:
            best = _best_exchange(problem, subset)
        if best.objective >= subset.objective - RESOLUTION:
            break
        subset = best
    return subset


def _key(subset: Subset) -> float:
    return subset.objective


def _beside(problem: SubsetProblem, subset: Subset) -> tuple[Floats, Floats, Floats]:
    """Return each column's loadings on a subset, and its pull and variance then."""
    products = problem.products(subset.used)
    loadings = subset.root @ products
    variances = problem.diagonal - np.einsum("kj,kj->j", loadings, loadings)
    return loadings, problem.correlations - subset.coef @ products, variances


def _add(problem: SubsetProblem, subset: Subset) -> Subset:
    _, pulls, variances = _beside(problem, subset)
    gains = problem.by_group(
        pulls**2 / np.where(variances > DEPENDENT, variances, np.inf)
    )
    gains[list(subset.groups)] = -1.0
    tried = (
        np.argsort(-gains)[:GROUPS_TRIED] if problem.is_grouped else [gains.argmax()]
    )
    larger = (problem.solve([*subset.groups, int(g)]) for g in tried if gains[g] >= 0)
    return min(larger, key=_key)


def _best_exchange(problem: SubsetProblem, subset: Subset) -> Subset:
    """Score every exchange of two columns at once, and return the best one's fit."""
    loadings, pulls, variances = _beside(problem, subset)
    directions = subset.root / np.linalg.norm(subset.root, axis=0)
    # What each member alone explains, of every column and of the response.
    shares = directions.T @ loadings
    losses = subset.coef / np.linalg.norm(subset.root, axis=0)
    variances = np.maximum(variances + shares * shares, DEPENDENT)
    gains = (pulls + losses[:, None] * shares) ** 2 / variances - losses[:, None] ** 2
    gains[:, list(subset.groups)] = -np.inf
    leaving, joining = divmod(int(gains.argmax()), gains.shape[1])
    if gains[leaving, joining] <= 0:
        return subset
    return problem.solve({*subset.groups, joining} - {subset.used[leaving]})
