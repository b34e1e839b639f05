"""One problem's way down the path: speculate on candidates, verify, roll back."""

import copy
from typing import NamedTuple

import numpy as np
from scipy import sparse

from robustsparse.arrays import Floats, Ints
from robustsparse.kernels.audit import MISSED, PENALTY, WORST, WORST_IN_UNITS, audit
from robustsparse.solvers.basis import Basis
from robustsparse.solvers.candidates import Candidates, Shipment, quota
from robustsparse.solvers.least_squares import GramStepper, Products
from robustsparse.solvers.problem import Problem, Trace
from robustsparse.solvers.stepping import Setup, Start, Stepper, Stretch

# Alphas solved between two passes over the matrix.
SPAN = 16
# An alpha at which only unpenalised columns can enter.
NULL_ALPHA = 1e300
# Gradients below this share of the scores' size are rounding error.
ROUNDING = 1e-14
NO_CURVATURES = np.empty((0, 0))


class Solved(NamedTuple):
    """Accepted solutions; each row of `table` is a field of `Trace`."""

    table: Floats
    counts: Ints
    columns: Ints
    values: Floats


class Walk:
    """Follows one problem's path, a round at a time, so that many can share a pass.

    In a round the tracer asks for `request`, ships those columns to `speculate`, and
    gives the products of the scores that it returns to `verify`. A new walk's first
    round fits the unpenalised columns, which finds `alpha_max`.
    """

    def __init__(
        self,
        problem: Problem,
        basis: Basis,
        tol: float,
        max_iter: int,
        max_selected: int | None,
        reduced: tuple[Ints, Products] | None = None,
    ) -> None:
        self.problem, self.basis = problem, basis
        self.tol, self.max_selected = tol, max_selected
        self.setup = Setup(problem.penalty.shape, problem.intercept, int(max_iter))
        self.score_scale = float(problem.loss.score_scale)
        self.needs_rows = reduced is None
        self.candidates = Candidates(basis, None if reduced is None else reduced[0])
        self.stepper: Stepper = (
            problem.loss.stepper(self.setup)
            if reduced is None
            else GramStepper(reduced[1], self.candidates.block, self.setup)
        )
        self.intercept, self.coef = 0.0, np.zeros(basis.usable.size)
        self.pulls: Floats | None = None
        self.advanced = False

        self.alpha_max = self.kkt_unit = self.tolerance_unit = np.nan
        self.pending = np.array([NULL_ALPHA])
        self.solved: list[Solved] = []
        self.stop: str | None = None

    @property
    def busy(self) -> bool:
        """Whether there are alphas left to solve."""
        return self.pending.size > 0 and self.stop is None

    @property
    def tolerance(self) -> float:
        """The violation allowed to a standardised column."""
        if np.isnan(self.alpha_max):
            return 1e-10 * self.score_scale
        return max(self.tol * self.tolerance_unit, ROUNDING * self.score_scale)

    def fork(self, intercept: float, coef: Floats, tol: float) -> "Walk":
        """Return a new walk from a solution on the matrix's scale."""
        walk = copy.copy(self)
        constant, walk.coef = self.basis.from_matrix_scale(coef)
        walk.intercept = intercept + constant if self.problem.intercept else 0.0
        walk.tol, walk.max_selected = tol, None
        walk.solved, walk.stop, walk.pulls = [], None, None
        walk.unload()
        return walk

    def unload(self) -> None:
        """Let go of the candidates; the next request asks for those it needs."""
        if self.needs_rows:
            self.candidates = Candidates(self.basis)
            self.stepper = self.problem.loss.stepper(self.setup)

    def request(self) -> Ints:
        """Return the columns that the next stretch needs and the block lacks."""
        basis, most = self.basis, quota(self.problem.matrix)
        if self.candidates.block.complete:
            return self.candidates.index[:0]
        # Stale candidates go only after progress, so that rolling back always ends.
        idle = self.candidates.index.size - 2 * np.count_nonzero(self.coef)
        if self.advanced and idle > 3 * most:
            self.unload()
        held = self.candidates.held
        wanted = np.zeros(held.size, bool)
        if self.candidates.index.size == 0:
            wanted = (basis.norms(self.coef[None])[0] != 0) | (basis.l1_weight == 0)
        if self.pulls is not None:
            most += np.count_nonzero(self.coef)
            weakest = np.partition(self.pulls, -most)[-most] if most < held.size else 0
            wanted |= self.pulls > weakest if weakest == 0 else self.pulls >= weakest
            if most >= held.size:
                wanted[:] = True
            elif not self.advanced and not (wanted & ~held).any():
                outside = np.where(held, 0.0, self.pulls)
                wanted = outside >= max(np.partition(outside, -most)[-most], 1e-300)
        return basis.arrange((wanted & ~held).nonzero()[0])

    def speculate(self, index: Ints, shipment: Shipment) -> Floats | None:
        """Solve a stretch; return its scores if they must meet the whole matrix."""
        if index.size:
            self.candidates.add(index, shipment)
        block = self.candidates.block
        span = max(2, min(SPAN, 2**24 // max(self.problem.matrix.shape)))
        if not self.needs_rows and self.max_selected is None:
            span = self.pending.size
        start = Start(self.intercept, self.coef[self.candidates.index])
        # The margin keeps rounding from undoing the stepper's verdict.
        self.stretch = stretch = self.stepper.advance(
            block, start, self.pending[:span].copy(), 0.9 * self.tolerance
        )
        if stretch.gradient is not None or len(stretch.coefs) == 0:
            return None
        assert stretch.scores is not None
        if not self.problem.intercept:
            return stretch.scores
        totals = stretch.scores.sum(axis=1, keepdims=True)
        return stretch.scores - totals * self.problem.loss.weights

    def verify(self, products: Floats | None) -> int:
        """Accept solutions up to the first that missed a column; count them."""
        stretch, index = self.stretch, self.candidates.index
        alphas = self.pending[: len(stretch.coefs)].copy()
        if alphas.size == 0:
            self.stop = stretch.stop
            return 0
        totals = None if stretch.scores is None else stretch.scores.sum(axis=1)
        if products is None:
            assert stretch.gradient is not None
            gradient = None
            inside = stretch.gradient
        else:
            uncentered = None if self.problem.intercept else totals
            gradient = self.basis.gradient(products, uncentered)
            inside = gradient.take(index, axis=1)
        if np.isnan(self.alpha_max):
            self._begin(stretch, inside, gradient)
            return 0

        report = self._audit(stretch, inside, alphas)
        failed = report[MISSED] > self.tolerance
        failed[0] = False  # The stepper saw the whole block: another try is futile.
        if gradient is not None and not self.candidates.block.complete:
            failed |= self._audit_outside(gradient, alphas, report) > self.tolerance
        if totals is not None and self.problem.intercept:
            report[WORST] = np.maximum(report[WORST], np.abs(totals))
            if self.problem.standardize:
                report[WORST_IN_UNITS] = report[WORST]

        count = int(failed.argmax()) if failed.any() else alphas.size
        if gradient is not None:
            self._rank(gradient[min(count, alphas.size - 1) :])
        if count == alphas.size:
            self.stop = stretch.stop
        return self._accept(stretch, alphas, report, count)

    def _begin(self, null: Stretch, inside: Floats, gradient: Floats | None) -> None:
        """Find `alpha_max` and the tolerance's unit from the unpenalised fit."""
        basis, index = self.basis, self.candidates.index
        if gradient is None:
            gradient = np.zeros((1, self.coef.size))
            gradient[:, index] = inside
        penalized = basis.l1_weight > 0
        sizes = basis.norms(gradient)[0, penalized]
        strongest = float(sizes.max(initial=0.0))
        if strongest > 1e3 * ROUNDING * self.score_scale:
            self.alpha_max = float((sizes / basis.l1_weight[penalized]).max())
            self.kkt_unit = self.alpha_max
        else:
            self.alpha_max = 0.0
            self.kkt_unit = strongest = self.score_scale
        self.tolerance_unit = min(
            self.kkt_unit / basis.units.max(initial=1e-300), strongest
        )
        self.intercept, self.coef[index] = float(null.intercepts[0]), null.coefs[0]
        self.pending, self.stop = self.pending[:0], null.stop
        if not self.candidates.block.complete:
            self._rank(gradient)

    def _audit(self, stretch: Stretch, gradient: Floats, alphas: Floats) -> Floats:
        report = np.zeros((4, alphas.size))
        curvature = NO_CURVATURES if stretch.curvature is None else stretch.curvature
        audit(
            self.candidates.block.groups,
            self.basis.units[self.candidates.index],
            np.ascontiguousarray(gradient),
            np.ascontiguousarray(stretch.coefs),
            np.ascontiguousarray(curvature),
            alphas,
            self.setup.shape,
            report,
        )
        return report

    def _audit_outside(
        self, gradient: Floats, alphas: Floats, report: Floats
    ) -> Floats:
        """Add the columns outside the block to `report`; return their violations."""
        basis = self.basis
        sizes = basis.norms(gradient)
        near = sizes.max(axis=0) > alphas[-1] * basis.l1_weight
        (suspects,) = (near & ~self.candidates.held).nonzero()
        if suspects.size == 0:
            return np.zeros(alphas.size)
        excess = sizes[:, suspects] - alphas[:, None] * basis.l1_weight[suspects]
        worst = excess.max(axis=1)
        report[WORST] = np.maximum(report[WORST], worst)
        in_units = (excess * basis.units[suspects]).max(axis=1)
        report[WORST_IN_UNITS] = np.maximum(report[WORST_IN_UNITS], in_units)
        return worst

    def _rank(self, gradient: Floats) -> None:
        """Note each column's pull: the alpha at which these gradients would let it in."""
        weight = self.basis.l1_weight
        sizes = self.basis.norms(gradient).max(axis=0)
        self.pulls = np.divide(
            sizes, weight, out=np.zeros_like(sizes), where=weight > 0
        )

    def _accept(
        self, stretch: Stretch, alphas: Floats, report: Floats, count: int
    ) -> int:
        index = self.candidates.index
        constants, coefs = self.basis.to_matrix_scale(stretch.coefs[:count], index)
        nonzero = coefs != 0
        counts = nonzero.sum(axis=1)
        if self.max_selected is not None and (counts > self.max_selected).any():
            count = int((counts > self.max_selected).argmax())
            self.stop = (
                f"more than {self.max_selected} columns were selected at "
                f"alpha = {alphas[count]:.4g}"
            )
        self.advanced = count > 0
        if count == 0:
            return 0
        kkt = report[WORST_IN_UNITS, :count] / self.kkt_unit
        converged = (kkt <= self.tol) | (report[WORST, :count] <= self.tolerance)
        losses = stretch.losses[:count]
        table = np.array(
            [
                alphas[:count],
                stretch.intercepts[:count] + constants[:count],
                losses,
                losses + report[PENALTY, :count],
                kkt,
                converged,
            ]
        )
        nonzero = nonzero[:count]
        columns = np.broadcast_to(index, nonzero.shape)[nonzero]
        self.solved.append(
            Solved(table, counts[:count], columns, coefs[:count][nonzero])
        )
        self.intercept = float(stretch.intercepts[count - 1])
        self.coef[index] = stretch.coefs[count - 1]
        self.pending = self.pending[count:]
        return count

    def trace(self, skip: int = 0) -> Trace:
        """Return the accepted solutions, but for the first `skip`."""
        no_ints = np.empty(0, np.int64)
        solved = self.solved or [
            Solved(np.empty((6, 0)), no_ints, no_ints, np.empty(0))
        ]
        table, counts, columns, values = (
            np.concatenate(parts, axis=-1) for parts in zip(*solved, strict=True)
        )
        alphas, intercepts, losses, objective, kkt, converged = table[:, skip:]
        first = counts[:skip].sum()
        pointers = np.concatenate([[0], counts[skip:].cumsum()])
        coefs = sparse.csr_array(
            (values[first:], columns[first:], pointers),
            shape=(alphas.size, self.coef.size),
        )
        coefs.sort_indices()
        return Trace(
            alphas,
            intercepts,
            coefs,
            losses,
            objective,
            kkt,
            converged == 1,
            self.alpha_max,
            self.stop,
        )
