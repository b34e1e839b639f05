"""How much each row pulls on a multinomial fit (Lesaffre and Albert, 1989).

A row has a block of the hat matrix, with a row and a column for each class.
"""

from typing import NamedTuple, cast

import numpy as np

from robustsparse.arrays import Floats
from robustsparse.inference.classes.models import ClassModel
from robustsparse.inference.stepwise import DEPENDENT
from robustsparse.losses.multinomial import Multinomial
from robustsparse.matrices.tiling import batches
from robustsparse.path.basis import make_basis
from robustsparse.path.classes.convexity import block_curvature
from robustsparse.path.problem import Problem
from robustsparse.runtime.memory import require_room


class RowMeasures(NamedTuple):
    """A value for each row; the last two are NaN where it is fitted exactly."""

    leverage: Floats  # The trace of its block.
    pearson: Floats  # The length of its Pearson residuals.
    studentized: Floats  # The same, corrected for leverage.
    move: Floats  # How far the estimates go without it, in standard errors.


def measure_rows(
    problem: Problem, alpha: float, coefs: Floats, linear: Floats
) -> RowMeasures:
    """Return the measures at a fit, given the problem of its selected columns alone."""
    model, penalty = _expand(problem, alpha, coefs, linear)
    loss, size = model.loss, len(penalty)
    values, axes = np.linalg.eigh(model.information(linear) + loss.nobs * penalty)
    real = values > DEPENDENT * loss.nobs
    root, roots = axes[:, real] / np.sqrt(values[real]), model.row_roots(linear)
    hats = np.empty((loss.weights.size, loss.n_classes, loss.n_classes))
    for rows in batches(np.arange(len(hats)), size * loss.n_classes):
        moves = model.moves(root, rows).transpose(2, 0, 1)
        spread = roots[..., rows].T @ moves
        hats[rows] = spread @ spread.swapaxes(1, 2)
    mean = np.maximum(loss.mean(linear), 1e-300)
    resid = (loss.indicators - mean) * np.sqrt(loss.weights * loss.nobs / mean)
    shares, turns = np.linalg.eigh(hats)
    shares, squares = shares.clip(0, 1), np.einsum("ki,ikm->im", resid, turns) ** 2
    left = np.where(shares < 1 - DEPENDENT**0.5, 1 - shares, np.nan)
    sums = np.sum([squares, squares / left, squares * shares / left**2], axis=2)
    return RowMeasures(shares.sum(axis=1), *np.sqrt(sums))


def _expand(
    problem: Problem, alpha: float, coefs: Floats, linear: Floats
) -> tuple[ClassModel, Floats]:
    """Return the model of the columns and any intercept, and the penalty's curvature.

    Along a column's coefficients only a ridge counts, as for one linear predictor. The
    penalty on their length also resists their turning.
    """
    loss, (nobs, size) = cast(Multinomial, problem.loss), problem.matrix.shape
    basis, index, width = make_basis(problem), np.arange(size), loss.n_contrasts
    columns = basis.columns(problem.matrix.columns(index), index)
    ridge, coefs = alpha * basis.l2_weight, basis.from_matrix_scale(coefs)[1].T
    if problem.is_ridge and np.count_nonzero(held := ridge > 0) > nobs:
        rest = np.linalg.qr(columns[held] / np.sqrt(ridge[held, None]), mode="r")
        columns = np.vstack([columns[~held], rest])  # There is one for each row.
        ridge = np.append(ridge[~held], np.ones(nobs))
    ones = np.ones((int(problem.intercept), nobs))
    model = ClassModel(loss, np.vstack([columns, ones]))
    size = len(model.columns) * width
    require_room(size, 3 * size, "get_influence", remedy="Select fewer columns.")
    penalty, score = np.zeros((width, len(model.columns)) * 2), loss.score(linear)
    for j, column in enumerate(columns):
        block = ridge[j] * np.eye(width)
        if not problem.is_ridge and (own := model.contrasts @ coefs[j]).any():
            along = np.outer(own, own) / (own @ own)
            stiffness = max(score @ column @ coefs[j] / (coefs[j] @ coefs[j]), 0.0)
            hessian = loss.hessian(linear, column[None])
            block = along * ridge[j] * block_curvature(hessian, own[None])
            block += (
                stiffness * (np.eye(width) - along) * bool(alpha * basis.l1_weight[j])
            )
        penalty[:, j, :, j] = block
    return model, penalty.reshape(size, size)
