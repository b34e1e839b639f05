"""The steppers for squared error: from the rows, or from a complete Gram matrix."""

from dataclasses import dataclass

import numpy as np

from robustsparse.arrays import Floats, Ints
from robustsparse.losses.gaussian import GaussianLoss
from robustsparse.path.blocks import Block
from robustsparse.path.contract import Segment, Setup, Start
from robustsparse.path.descent.least_squares import RowVectors, follow
from robustsparse.path.descent.sparse_sweeps import follow_by_sweeps, prefers_sweeps
from robustsparse.path.descent.workspace import Workspace
from robustsparse.runtime.parallel import checkpoint

NO_ROWS = RowVectors(*np.empty((5, 0)))


class RowStepper:
    """Builds the Gram matrix of the columns that enter, as they do."""

    def __init__(self, loss: GaussianLoss, setup: Setup) -> None:
        (self.intercept, target), self.setup = loss.split(setup.intercept), setup
        self.rows = RowVectors(
            target, np.array(loss.weights), *np.zeros((3, target.size))
        )
        self.workspace = Workspace()

    def advance(
        self, block: Block, start: Start, alphas: Floats, tolerance: float
    ) -> Segment:
        """Solve the first few alphas."""
        rows, goal = self.rows, (alphas, self.setup, tolerance)
        if prefers_sweeps(block, start.coef):
            coefs, resids = follow_by_sweeps(
                block, start.coef, rows.response, rows.weights, *goal
            )
        else:
            self.workspace.shed(start.coef)
            self.workspace.load(block.groups, start.coef)
            coefs, resids = _follow(self.workspace, block, rows, *goal)
        scores = resids * rows.weights
        losses = np.vecdot(scores, resids) / 2
        return Segment(np.full(len(coefs), self.intercept), coefs, losses, scores)


@dataclass(frozen=True, eq=False)
class Products:
    """All that least squares needs from the rows: Z'WZ, Z'Wy and y'Wy.

    Z is the basis's columns `index`, and y is the response less `intercept`.
    """

    index: Ints
    gram: Floats
    gradient: Floats
    square: float
    intercept: float


class GramStepper:
    """Works on products of all the columns, and never needs a row."""

    def __init__(self, products: Products, block: Block, setup: Setup) -> None:
        self.products, self.setup = products, setup
        size = products.gradient.size
        self.workspace = Workspace(size, products.gram)
        self.workspace.activate(block.groups, np.arange(size))

    def advance(
        self, block: Block, start: Start, alphas: Floats, tolerance: float
    ) -> Segment:
        """Solve the first few alphas."""
        products, workspace = self.products, self.workspace
        workspace.load(block.groups, start.coef)
        workspace.subproblem.gradient[:] = (
            products.gradient - products.gram @ start.coef
        )
        coefs, _ = _follow(workspace, block, NO_ROWS, alphas, self.setup, tolerance)
        return self.describe(coefs)

    def describe(self, coefs: Floats) -> Segment:
        """Return the segment that has these coefficients."""
        products = self.products
        gradient = products.gradient - coefs @ products.gram
        explained = np.vecdot(coefs, gradient + products.gradient)
        losses = np.maximum(products.square - explained, 0.0) / 2
        intercepts = np.full(len(coefs), products.intercept)
        return Segment(intercepts, coefs, losses, gradient=gradient)


def _follow(
    workspace: Workspace,
    block: Block,
    rows: RowVectors,
    alphas: Floats,
    setup: Setup,
    tolerance: float,
) -> tuple[Floats, Floats]:
    """Run the kernel, with more room whenever it asks; return coefs and residuals."""
    coefs = np.zeros((alphas.size, block.groups.width.size))
    resids = np.empty((alphas.size, rows.resid.size))
    done, needs_room = 0, True
    while needs_room:
        checkpoint()
        solved, needs_room = follow(
            workspace.subproblem,
            block,
            workspace.screen(),
            rows,
            alphas[done:],
            setup.shape,
            tolerance,
            setup.max_iter,
            np.zeros((2, workspace.column.size)),
            coefs[done:],
            resids[done:],
        )
        done += solved
        # Sparse columns that crowd in may be better served by sweeps.
        if needs_room and done and prefers_sweeps(block, coefs[done - 1]):
            break
        if needs_room:
            workspace.enlarge()
    return coefs[:done], resids[:done]
