"""Whether a multinomial fit is a local minimum, with its curvatures held."""

import numpy as np
from scipy.linalg import block_diag, helmert

from robustsparse.arrays import Bools, Floats
from robustsparse.losses.multinomial import Multinomial
from robustsparse.path.basis import Basis, make_basis
from robustsparse.path.classes.curvature import LEAST_ROW_CURVATURE
from robustsparse.path.convexity import outweighs_penalty
from robustsparse.path.problem import Problem
from robustsparse.path.solutions import Solutions
from robustsparse.penalties.regularizer import Regularizer, piece_at


def is_locally_convex(problem: Problem, solutions: Solutions) -> Bools:
    """Tell at each step whether the objective curves up in the selected columns."""
    if problem.penalty.is_convex:
        return np.ones(solutions.alphas.size, bool)
    basis = make_basis(problem.adapted())
    steps = map(solutions.at, range(solutions.alphas.size))
    return np.array([_curves_up(problem, basis, step) for step in steps])


def _curves_up(problem: Problem, basis: Basis, solution: Solutions) -> bool:
    loss, matrix = problem.loss, problem.matrix
    assert isinstance(loss, Multinomial)
    if not (solution.coefs.nnz and solution.alphas[0]):
        return True
    coefs = solution.coefs.toarray().reshape(loss.n_classes, -1)
    coefs = helmert(loss.n_classes) @ basis.from_matrix_scale(coefs)[1]
    index = basis.arrange(basis.whole_groups(coefs.any(axis=0)).nonzero()[0])
    columns = basis.columns(matrix.columns(index), index)
    ones = np.ones((int(problem.intercept), matrix.shape[0]))
    hessian = loss.hessian(solution.linear(matrix)[0], np.vstack([columns, ones]))
    # Each column's contrasts go together.
    order = np.arange(len(hessian)).reshape(len(coefs), -1).T.ravel()
    hessian, flat = hessian[np.ix_(order, order)], coefs[:, index].T.ravel()
    penalty = Regularizer(
        basis.groups(index), solution.alphas[0], problem.penalty.shape
    )
    blocks: list[Floats] = []
    for first in penalty.groups.width.nonzero()[0].tolist():
        own = slice(
            first * len(coefs), (first + penalty.groups.width[first]) * len(coefs)
        )
        length = float(np.linalg.norm(flat[own]))
        along = np.outer(flat[own], flat[own]) / length**2
        curvature = _curvature(hessian[own, own], flat[own].reshape(-1, len(coefs)))
        slope, concavity, ridge, _, _ = piece_at(penalty, first, length, curvature)
        across = np.eye(len(along)) - along
        bend = slope / length * across - curvature * concavity * along
        blocks.append(bend + ridge * (along + across))
    hessian[: flat.size, : flat.size] += block_diag(*blocks)
    # A direction that a group lacks has no curvature, and does not count.
    return outweighs_penalty(hessian, 1.0 * (hessian.diagonal() == 0))


def _curvature(hessian: Floats, coefs: Floats) -> float:
    """Return a group's, as the solver has it; `coefs` has a row for each column."""
    blocks = np.einsum("jajb->jab", hessian.reshape(*coefs.shape, *coefs.shape))
    mean = blocks[blocks.any(axis=(1, 2))].mean(axis=0)
    mean += LEAST_ROW_CURVATURE * np.eye(len(mean))
    return float(np.sum(coefs**2) / np.sum(coefs.T * np.linalg.solve(mean, coefs.T)))
