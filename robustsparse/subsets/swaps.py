"""The heuristic: add the most useful group, and swap groups while that helps."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from robustsparse.arrays import Floats
from robustsparse.subsets.problem import DEPENDENT, RESOLUTION, Subset, SubsetProblem

# A group's gain is only estimated, by the sum of its columns', so this many are tried.
GROUPS_TRIED = 3


class _Beside(NamedTuple):
    """A subset, each column's loadings on it, and its pull and variance then."""

    subset: Subset
    loadings: Floats
    pulls: Floats
    variances: Floats


def grow(problem: SubsetProblem) -> Iterator[Subset]:
    """Yield a subset of each size from 0, each from the one before."""
    beside = _beside(problem, problem.solve([]))
    yield beside.subset
    for _ in range(problem.n_groups):
        beside = _swap(problem, _add(problem, beside))
        yield beside.subset


def from_correlations(problem: SubsetProblem, size: int) -> Subset:
    """Start from the groups that explain most on their own, and swap."""
    gains = problem.correlations**2 / np.maximum(problem.diagonal, DEPENDENT)
    order = np.argsort(-problem.by_group(gains), kind="stable")
    return from_start(problem, order[:size], size)


def from_start(problem: SubsetProblem, groups: Iterable[int], size: int) -> Subset:
    """Bring some groups to a size, greedily, and then swap."""
    subset = problem.solve(groups)
    while len(subset.groups) > size:
        costs = np.zeros(len(problem.columns))
        costs[subset.used] = subset.coef**2 / np.sum(subset.root**2, axis=0)
        least = problem.by_group(costs)[list(subset.groups)].argmin()
        subset = problem.solve(np.delete(subset.groups, least))
    while len(subset.groups) < size:
        subset = _add(problem, _beside(problem, subset))
    return _swap(problem, subset).subset


def _swap(problem: SubsetProblem, subset: Subset) -> _Beside:
    """Make the best exchange of one group for another, until none helps."""
    beside = _beside(problem, subset)
    while subset.used.size and len(subset.groups) < problem.n_groups:
        if problem.is_grouped:
            rests = (problem.solve(set(subset.groups) - {g}) for g in subset.groups)
            best = min((_add(problem, _beside(problem, r)) for r in rests), key=_key)
        else:
            best = _best_exchange(problem, beside)
        if best.objective >= subset.objective - RESOLUTION:
            break
        subset, beside = best, _beside(problem, best)
    return beside


def _key(subset: Subset) -> float:
    return subset.objective


def _beside(problem: SubsetProblem, subset: Subset) -> _Beside:
    products = problem.products(subset.used)
    loadings = subset.root @ products
    variances = problem.diagonal - np.einsum("kj,kj->j", loadings, loadings)
    pulls = problem.correlations - subset.coef @ products
    return _Beside(subset, loadings, pulls, variances)


def _add(problem: SubsetProblem, beside: _Beside) -> Subset:
    subset, _, pulls, variances = beside
    gains = problem.by_group(
        pulls**2 / np.where(variances > DEPENDENT, variances, np.inf)
    )
    gains[list(subset.groups)] = -1.0
    tried = (
        np.argsort(-gains)[:GROUPS_TRIED] if problem.is_grouped else [gains.argmax()]
    )
    larger = (problem.solve([*subset.groups, int(g)]) for g in tried if gains[g] >= 0)
    return min(larger, key=_key)


def _best_exchange(problem: SubsetProblem, beside: _Beside) -> Subset:
    """Score every exchange of two columns at once, and return the best one's fit."""
    subset, loadings, pulls, variances = beside
    lengths = np.sqrt(np.einsum("kj,kj->j", subset.root, subset.root))
    # What each member alone explains, of every column and of the response.
    shares, losses = (subset.root / lengths).T @ loadings, subset.coef / lengths
    gains = losses[:, None] * shares
    gains += pulls
    gains *= gains
    shares *= shares
    shares += np.maximum(variances, DEPENDENT)
    gains /= shares
    gains[:, list(subset.groups)] = 0.0
    changes = gains.max(axis=1) - losses**2
    if changes[leaving := changes.argmax()] <= 0:
        return subset
    joining = int(gains[leaving].argmax())
    return problem.solve({*subset.groups, joining} - {subset.used[leaving]})
