"""Least squares problems reduced to cross-products, in one pass for all folds."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from robustsparse.arrays import Floats
from robustsparse.losses.gaussian import GaussianLoss
from robustsparse.path.basis import Basis
from robustsparse.path.budgets import is_small
from robustsparse.path.descent.stepper import Products
from robustsparse.path.problem import Problem
from robustsparse.path.solutions import Solutions

# A column's variance on some rows counts as zero below this share of its mean square.
CONSTANT_SHARE = 1e-13

# Folds of a matrix this tall, and not small, are scored from their products too.
TALL_RATIO = 10


@dataclass(frozen=True, eq=False)
class HeldOutProducts:
    """The weighted products of [Z, 1, (y - level) / unit] on the rows a fold lacks."""

    sums: Floats
    level: float
    unit: float

    def score(self, solutions: Solutions) -> Solutions:
        """Return the solutions with their weighted squared errors on those rows."""
        vectors = np.empty((solutions.alphas.size, len(self.sums)))
        vectors[:, :-2] = solutions.coefs.toarray()
        vectors[:, -2], vectors[:, -1] = solutions.intercepts - self.level, -self.unit
        vectors /= self.unit
        squares = np.vecdot(vectors @ self.sums, vectors)
        return replace(solutions, held_out=squares * self.unit * self.unit)


def reduce_to_products(
    problems: list[Problem],
) -> list[tuple[Basis, Products, HeldOutProducts | None]]:
    """Return each problem's basis and the products of its usable columns."""
    first = problems[0]
    whole = first.parent or first.loss
    assert isinstance(whole, GaussianLoss)
    level, target = whole.split(first.intercept)
    unit = float(np.abs(target).max()) or 1.0
    extra = np.ones((2, target.size))
    np.divide(target, unit, out=extra[1])

    reduced = {}
    distinct = list({id(problem.loss): problem for problem in problems}.values())
    nobs, size = first.matrix.shape
    tall = nobs >= TALL_RATIO * size and not is_small(first.matrix)
    for problem, sums, rest in _sums(distinct, whole.weights, extra):
        held_out = (
            HeldOutProducts(rest, level, unit) if tall and rest is not None else None
        )
        reduced[id(problem.loss)] = *_standardize(problem, sums, level, unit), held_out
    return [reduced[id(problem.loss)] for problem in problems]


def _sums(
    problems: list[Problem], weights: Floats, extra: Floats
) -> Iterator[tuple[Problem, Floats, Floats | None]]:
    """Yield each problem with the products of [Z, 1, y] over its rows, and the rest.

    Problems whose held-out rows do not overlap share a pass.
    """
    matrix = problems[0].matrix
    uneven = weights if weights.min() < weights.max() else None
    if len(problems) == 1 and problems[0].parent is None:
        yield problems[0], matrix.gram(extra, uneven)[0], None
        return
    if problems[0].loss.freq_weights is not None:  # Folds hold out parts of rows.
        for problem in problems:
            yield problem, matrix.gram(extra, problem.loss.weights)[0], None
        return
    while problems:
        labels = np.zeros(weights.size, np.int64)
        served, later = [], []
        for problem in problems:
            held_out = np.flatnonzero((problem.loss.weights == 0) & (weights > 0))
            if labels[held_out].any():
                later.append(problem)
            else:
                served.append(problem)
                labels[held_out] = len(served)
        parts = matrix.gram(extra, uneven, labels)
        if uneven is None:  # Held-out errors are sums under the weights.
            parts *= weights[0]
        total = parts.sum(axis=0)
        for label, problem in enumerate(served, start=1):
            if problem.parent is None or label >= len(parts):
                yield problem, total.copy(), None
            else:
                yield problem, total - parts[label], parts[label]
        problems = later


def _standardize(
    problem: Problem, sums: Floats, level: float, unit: float
) -> tuple[Basis, Products]:
    size = len(sums) - 2
    sums /= sums[size, size]
    means = sums[size].copy()
    mean, mean_y = means[:size], means[-1]
    gram = sums[:size, :size] - np.outer(mean, mean)
    cross = sums[-1, :size] - mean * mean_y
    square = sums[-1, -1] - mean_y**2
    variance = gram.diagonal()
    sd = np.sqrt(np.where(variance > CONSTANT_SHARE * (1 + mean**2), variance, 0.0))
    if not problem.intercept:
        matrix = problem.matrix
        raw_mean = mean + matrix.center / matrix.scale
        gram += np.outer(raw_mean, raw_mean)
        cross += raw_mean * mean_y
        square, mean_y = sums[-1, -1], 0.0
    basis = Basis(problem, mean, sd, gram)
    index = basis.arrange(basis.usable.nonzero()[0])
    gradient = basis.gradient(cross[None] * unit)[0, index]
    products = Products(
        index,
        basis.gram(gram, index),
        gradient,
        float(square) * unit * unit,
        level + float(mean_y) * unit,
    )
    return basis, products
