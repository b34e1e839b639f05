"""Where along a path the objective is locally convex."""

import numpy as np
from scipy.linalg.lapack import dpotrf

from robustsparse.arrays import Bools, Floats
from robustsparse.path.basis import make_basis
from robustsparse.path.problem import Problem
from robustsparse.path.solutions import Solutions
from robustsparse.penalties.regularizer import Regularizer, least_curvature
from robustsparse.penalties.thresholds import is_concave

# Eigenvalues of the standardised Hessian down to minus this count as zero.
SLACK = 1e-10


def is_convex(problem: Problem, solutions: Solutions) -> Bools:
    """Tell at each step whether the loss curves up more than the penalty curves down.

    The test of Breheny and Huang (2011) takes the columns that are non-zero at a step
    or at the next, and the curvature and ridge of the next.
    """
    count, shape = solutions.alphas.size, problem.penalty.shape
    if not (is_concave(shape) and count):
        return np.ones(count, bool)
    basis, loss = make_basis(problem.adapted()), problem.loss
    following = np.minimum(np.arange(count) + 1, count - 1)
    either = abs(solutions.coefs) + abs(solutions.coefs[following])
    index = basis.arrange(np.unique(either.indices).astype(np.int64))
    if index.size == 0:
        return np.ones(count, bool)
    entered = either[:, index].toarray() != 0
    z = problem.matrix.columns(index)
    linear = (
        solutions.intercepts[following, None] + solutions.coefs[following][:, index] @ z
    )
    columns = basis.columns(z, index)
    groups = basis.groups(index)

    convex, weights, gram = [], None, np.empty((0, 0))
    for chosen, predictor, step in zip(entered, linear, following, strict=True):
        working = loss.working_weights(predictor)
        if working is loss.weights:  # The same at every step, so multiply only once.
            if weights is None:
                weights, gram = working, (columns * working) @ columns.T
            hessian = gram[np.ix_(chosen, chosen)]
        else:
            hessian = (columns[chosen] * working) @ columns[chosen].T
        curvature = hessian.diagonal().copy() if loss.rescales_penalty else 1.0
        absent = ~columns[chosen].any(axis=1) if basis.rotation is not None else 0.0
        if problem.intercept and loss.has_intercept and working is not loss.weights:
            means = columns[chosen] @ working
            hessian -= np.outer(means, means) / working.sum()
        penalty = Regularizer(groups, solutions.alphas[step], shape)
        shift = curvature * least_curvature(penalty)[chosen] + absent
        convex.append(outweighs_penalty(hessian, shift))
    return np.array(convex)


def outweighs_penalty(hessian: Floats, shift: Floats) -> bool:
    """Tell whether a loss's Hessian stays convex with the penalty's diagonal added.

    Overwrites `hessian`.
    """
    hessian[np.diag_indices_from(hessian)] += shift + SLACK
    return bool(hessian.size == 0 or dpotrf(hessian, overwrite_a=True)[1] == 0)
