"""Whether a multinomial fit is a local minimum, with its curvatures held."""

import numpy as np
from scipy import sparse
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
    coefs = basis.from_matrix_scale(solution.first_coefs())[1]
    index = basis.arrange(basis.whole_groups(abs(coefs).sum(axis=0) > 0).nonzero()[0])
    columns = basis.columns(matrix.columns(index), index)
    ones = np.ones((int(problem.intercept), matrix.shape[0]))
    hessian = loss.hessian(solution.linear(matrix)[0], np.vstack([columns, ones]))
    # Each column's contrasts go together.
    contrasts, width = helmert(loss.n_classes), loss.n_contrasts
    order = np.arange(len(hessian)).reshape(width, -1).T.ravel()
    hessian, coefs = hessian[np.ix_(order, order)], coefs[:, index].T
    groups = basis.groups(index)
    penalty = Regularizer(groups, solution.alphas[0], problem.penalty.shape)
    moves, bends = [], []
    for first in groups.width.nonzero()[0].tolist():
        last = first + groups.width[first]
        own, part = slice(first * width, last * width), coefs[first:last]
        length = float(np.linalg.norm(part))
        curvature = block_curvature(hessian[own, own], part @ contrasts.T)
        slope, concavity, ridge, _, _ = piece_at(penalty, first, length, curvature)
        # The directions in which the group can move, a row for each.
        each = np.eye(len(part))
        is_free = (groups.lower[first] < part) & (part < groups.upper[first])
        free = np.eye(part.size)[is_free.ravel()]
        free = np.kron(each, contrasts) if is_free.all() else free
        unit = free @ part.ravel() / length
        along, whole = np.outer(unit, unit), np.eye(len(free))
        bend = slope / length * (whole - along) - curvature * concavity * along
        bends.append(bend + ridge * whole)
        moves.append(free @ np.kron(each, contrasts.T))
    turn = sparse.block_diag([*moves, np.eye(width * len(ones))], format="csr")
    hessian, bend = turn @ (turn @ hessian).T, block_diag(*bends)
    hessian[: len(bend), : len(bend)] += bend
    # A direction that a group lacks has no curvature, and does not count.
    return outweighs_penalty(hessian, 1.0 * (hessian.diagonal() == 0))


def block_curvature(hessian: Floats, coefs: Floats) -> float:
    """Return a group's, as the solver has it; `coefs` has a row for each column."""
    blocks = np.einsum("jajb->jab", hessian.reshape(*coefs.shape, *coefs.shape))
    mean = blocks[blocks.any(axis=(1, 2))].mean(axis=0)
    mean += LEAST_ROW_CURVATURE * np.eye(len(mean))
    return float(np.sum(coefs**2) / np.sum(coefs.T * np.linalg.solve(mean, coefs.T)))
