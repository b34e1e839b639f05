"""Coordinates in which boxes of coefficients decide rows soonest."""

from typing import NamedTuple

import numpy as np

from robustsparse.arrays import Bools, Floats, Ints
from robustsparse.robust.whitening import pull_in


class Levels(NamedTuple):
    """Each row's level of one factor, and the predictors that are its dummies."""

    levels: Ints
    dummies: Ints


def widest_factor(predictors: Floats) -> Levels:
    """Return the most dummies that share no row, of a transposed design.

    Beside an intercept any column of two values is a dummy, whatever term it is from.
    """
    marks = predictors > predictors.min(axis=1, keepdims=True)
    is_top = predictors == predictors.max(axis=1, keepdims=True)
    dummies = np.flatnonzero((marks == is_top).all(axis=1))
    meetings = marks[dummies].astype(float) @ marks[dummies].T
    # Of factors with as many levels, the most even one saves the most branching.
    unevenness = np.abs(meetings.diagonal() - predictors.shape[1] / 2)
    best: list[int] = []
    tried = np.zeros(dummies.size, bool)
    for first in np.argsort(unevenness, kind="stable"):
        if tried[first]:
            continue
        # A factor's dummies stand together, so the nearest columns are asked first.
        chosen, is_apart = [first], meetings[first] == 0
        (others,) = is_apart.nonzero()
        for other in others[np.abs(others - first).argsort(kind="stable")]:
            if is_apart[other]:
                chosen.append(other)
                is_apart &= meetings[other] == 0
        best = max(best, chosen, key=len)
        tried[best] = True
    levels = np.arange(1, len(best) + 1) @ marks[dummies[best]]
    return Levels(levels, dummies[best])


def choose_axes(design: Floats, covered: Bools) -> Floats:
    """Return a map that whitens the covered rows, and turns far rows along the axes.

    A cluster of far rows is then decided by halving one side, and not all of them.
    """
    if not (width := len(design)):
        return np.zeros((0, 0))
    inliers = pull_in(design[:, covered], 10 * np.sqrt(width))
    moments = inliers @ inliers.T / inliers.shape[1]
    moments += np.diag(1e-6 * moments.diagonal() + 1e-4)
    whitening = np.linalg.inv(np.linalg.cholesky(moments))
    turned = pull_in(whitening @ design, 1000.0)
    return np.linalg.eigh(turned @ turned.T)[1].T @ whitening
