"""The steppers for squared error: from the rows, or from a complete Gram matrix."""

from dataclasses import dataclass

import numpy as np

from robustsparse.arrays import Floats, Ints
from robustsparse.losses.gaussian import GaussianLoss
from robustsparse.path.blocks import PANEL, Block
from robustsparse.path.contract import Segment, Setup, Start
from robustsparse.path.descent.least_squares import RowVectors, follow
from robustsparse.path.descent.workspace import Workspace
from robustsparse.runtime.parallel import checkpoint

NO_ROWS = RowVectors._make([*np.empty((4, 0)), np.empty((0, 0))])


class RowStepper:
    """Builds the Gram matrix of the columns that enter, as they do."""

    def __init__(self, loss: GaussianLoss, setup: Setup, most: float) -> None:
        """Return early rather than make room for over `most` penalised columns."""
        (self.intercept, target), self.setup = loss.split(setup.intercept), setup
        resid, scores = np.zeros((2, target.size))
        spare = np.empty((PANEL, target.size))
        self.rows = RowVectors(target, np.array(loss.weights), resid, scores, spare)
        self.workspace = Workspace(most=most)

    def advance(
        self, block: Block, start: Start, alphas: Floats, tolerance: float
    ) -> Segment:
        """Solve the first few alphas."""
        workspace, rows = self.workspace, self.rows
        workspace.shed(start.coef)
        workspace.load(block.groups, start.coef)
        coefs, resids = _follow(workspace, block, rows, alphas, self.setup, tolerance)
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
        workspace = self.workspace
        workspace.load(block.groups, start.coef)
        workspace.subproblem.gradient[:] = self._gradient(start.coef[None])
        coefs, _ = _follow(workspace, block, NO_ROWS, alphas, self.setup, tolerance)
        return self.describe(coefs)

    def describe(self, coefs: Floats) -> Segment:
        """Return the segment that has these coefficients."""
        products = self.products
        gradient = self._gradient(coefs)
        explained = np.vecdot(coefs, gradient + products.gradient)
        losses = np.maximum(products.square - explained, 0.0) / 2
        intercepts = np.full(len(coefs), products.intercept)
        return Segment(intercepts, coefs, losses, gradient=gradient)

    def _gradient(self, coefs: Floats) -> Floats:
        gram, used = self.products.gram, np.flatnonzero(coefs.any(axis=0))
        if 2 * used.size < len(gram):
            coefs, gram = coefs.take(used, axis=1), gram.take(used, axis=0)
        return self.products.gradient - coefs @ gram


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
        if needs_room and workspace.is_crowded:
            break
        if needs_room:
            workspace.enlarge()
    return coefs[:done], resids[:done]
