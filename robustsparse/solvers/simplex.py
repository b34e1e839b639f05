"""The check loss's stepper: exact solutions by a warm-started simplex method.

The lasso is one linear programme per alpha. SCAD and MCP repeat it, each time with
the penalty replaced by its tangent at the last solution, until that changes nothing.
The kernel sees only the columns near entry and the rows near the fit; this module
chooses them, and checks its answer against the rest.
"""

import numpy as np
from scipy import sparse

from robustsparse.arrays import Floats, Ints
from robustsparse.kernels import check_simplex as simplex
from robustsparse.kernels.blocks import Block, Columns
from robustsparse.kernels.check_basis import COLUMN, ROW, Basis
from robustsparse.kernels.check_state import (
    N_LINES,
    OPTIMAL,
    ROUNDING,
    STALE,
    STRAYED,
    STUCK,
    Rows,
    Terms,
    View,
    gather,
)
from robustsparse.kernels.kinks import Kinks
from robustsparse.kernels.penalties import Shape
from robustsparse.solvers.stepping import Setup, Start, Stretch

JITTER = 1e-10
# A column is worked on once its gradient reaches this share of its penalty.
NEAR_ENTRY = 0.85
# Multiplications between returns to Python, or to the engine: about 0.1 s.
WORK_LIMIT = 3e8
A, B, C, D = 2.0, 1.0, 4, 200
STATS = np.zeros(4)


class SimplexStepper:
    """Minimises the penalised check loss; `scale` is the unit of the penalty's knots."""

    def __init__(
        self, target: Floats, weights: Floats, q: float, scale: float, setup: Setup
    ) -> None:
        self.setup, self.scale = setup, scale
        self.kept = np.flatnonzero(weights)
        # The kernel's tolerances assume a typical response of about one.
        sample = target[self.kept[:: 1 + self.kept.size // 2000]]
        self.center = _median(sample) if setup.intercept else 0.0
        sizes = np.abs(sample - self.center)
        self.unit = _median(sizes[sizes > 0]) if sizes.any() else scale
        self.target = (target - self.center) / self.unit
        stretch = self.unit / scale
        self.shape = Shape(setup.shape.bend / stretch, setup.shape.concavity * stretch)

        jitter = np.zeros(target.size)
        noise = np.random.default_rng(0).uniform(-1.0, 1.0, self.kept.size)
        jitter[self.kept] = JITTER * noise
        target = self.target + jitter
        side = np.where(target < 0.0, -1.0, 1.0)
        score = weights * (q - (side < 0.0))
        fitted = np.zeros(target.size)
        self.rows = Rows(q, target, jitter, np.array(weights), fitted, side, score)
        self.terms = Terms(*np.zeros((len(Terms._fields), 0)))
        self.basis = _empty_basis(32, has_ridge=False)
        self.moved = np.zeros(target.size)
        self.work = 0.0

    def advance(
        self, block: Block, start: Start, alphas: Floats, tolerance: float
    ) -> Stretch:
        """Solve each alpha from the one before, to rounding whatever `tolerance` is."""
        self._adopt(block)
        coef = np.append(0.0, start.coef / self.unit)
        coefs, losses, scores = [], [], []
        for alpha in alphas:
            self._set_penalty(block, alpha, coef)
            # The basis may be far from `start`: a tangent must not be taken on the way.
            if not coefs and self.shape.concavity:
                self._solve(reweight=False)
            self._solve(reweight=self.shape.concavity > 0.0)
            coef = self.terms.exact.copy()
            coefs.append(coef)
            losses.append(self._loss())
            scores.append(self._scores())
            if self.work > WORK_LIMIT:
                break
        solutions = np.array(coefs) * self.unit
        return Stretch(
            intercepts=solutions[:, 0] + self.center,
            coefs=solutions[:, 1:].copy(),
            losses=np.array(losses) * self.unit,
            scores=np.array(scores),
            curvature=np.full((len(coefs), coef.size - 1), 1.0 / self.scale),
        )

    def _adopt(self, block: Block) -> None:
        """Take on a block's new columns, and compute every gradient afresh."""
        self.columns = _with_sorted_rows(block.columns, self.target.size)
        size = block.groups.width.size + 1
        table = np.zeros((len(Terms._fields), size))
        table[:, : self.terms.coef.size] = self.terms
        self.terms = Terms(*table)
        nothing = np.zeros(size, dtype=bool)
        simplex.settle(self.columns, self.rows, self.terms, self.basis, nothing)
        self.work = 0.0

    def _set_penalty(self, block: Block, alpha: float, coef: Floats) -> None:
        self.terms.l1[1:] = alpha * block.groups.l1_weight
        self.terms.l2[1:] = alpha * self.unit / self.scale * block.groups.l2_weight
        simplex.set_slopes(self.terms, coef, self.shape)
        if self.basis.has_ridge or self.terms.l2.any():
            self._refactor()

    def _solve(self, *, reweight: bool) -> None:
        """Pivot until nothing in the block is violated, or the steps run out."""
        rows, terms = self.rows, self.terms
        is_working = terms.sign != 0.0
        before, band = rows.fitted.copy(), self._band()
        steps = failures = 0
        while failures < 10:
            is_working |= np.abs(terms.gradient) >= NEAR_ENTRY * terms.slope
            is_working[0] = self.setup.intercept
            near = self._near_rows(band)
            view = _new_view(near, np.flatnonzero(is_working), self.basis)
            allowed = self.setup.max_iter * (view.working.size + 1) - steps
            cost = (self.basis.size[COLUMN] + 10) * (near.size + 2 * view.working.size)
            is_whole = near.size == self.kept.size
            status, taken = simplex.pivot(
                self.columns, rows, terms, self.basis, view, self.shape, reweight,
                np.inf if is_whole else band, min(allowed, int(WORK_LIMIT / cost) + 10),
            )  # fmt: skip
            STATS[:] += (1, taken, taken * near.size, status == STRAYED)
            steps += taken
            self.work += taken * cost + rows.fitted.size * terms.coef.size
            failed = status == STUCK
            failed |= status == STRAYED and is_whole
            failures = failures + 1 if failed and taken < 10 else 0
            if failed or status == STALE:
                self._refactor()
            wrong = simplex.settle(self.columns, rows, terms, self.basis, is_working)
            outside = (np.abs(terms.gradient) > terms.slope)[1:] & ~is_working[1:]
            if status == OPTIMAL and not wrong and not outside.any():
                break
            if taken >= allowed:
                break
            if status == STRAYED or wrong:
                band *= 2.0 if status == STRAYED else 1.25
        if band < np.inf:
            self.moved = np.abs(rows.fitted - before)

    def _band(self) -> float:
        """Guess how far the fit will move: only rows that near can change side."""
        least = C * int(self.basis.size[COLUMN]) + D
        if self.kept.size < 4 * least:
            return np.inf
        stride = 1 + least // 50
        sample = self.kept[::stride]
        distances = np.abs(self.rows.target[sample] - self.rows.fitted[sample])
        floor = np.partition(distances, least // stride)[least // stride]
        return max(floor, A * np.sqrt(self.moved**2 @ self.rows.weights), 1e-3 * JITTER)

    def _near_rows(self, band: float) -> Ints:
        if band == np.inf:
            return self.kept
        rows = self.rows
        is_near = np.abs(rows.target - rows.fitted) <= band + B * self.moved
        is_near[self.basis.members[ROW, : self.basis.size[ROW]]] = True
        return np.flatnonzero(is_near & (rows.weights > 0.0))

    def _refactor(self) -> None:
        """Invert the basis afresh, for the present ridge and with room to grow."""
        old, terms = self.basis, self.terms
        width, height = old.size
        values = np.empty((height, width))
        gather(self.columns, old, values)
        self.basis = new = _empty_basis(width + width // 4 + 32, bool(terms.l2.any()))
        if width > height and not new.has_ridge:
            self._restart()
            return
        new.size[:] = old.size
        new.members[:, :width] = old.members[:, :width]
        if width == height:
            inverse = np.linalg.inv(values)
            new.inverse[1, :width, :width] = inverse.T
            if new.has_ridge:
                ridge = terms.l2[old.members[COLUMN, :width]]
                new.inverse[2, :width, :width] = -(inverse.T * ridge) @ inverse
            return
        system = np.diag(
            np.append(terms.l2[old.members[COLUMN, :width]], np.zeros(height))
        )
        system[width:, :width], system[:width, width:] = values, values.T
        inverse = np.linalg.inv(system)
        new.inverse[0, :width, :width] = inverse[:width, :width]
        new.inverse[1, :height, :width] = inverse[width:, :width]
        new.inverse[2, :height, :height] = inverse[width:, width:]

    def _restart(self) -> None:
        """Go back to zero: without its ridge, a point between kinks is no vertex."""
        rows, terms = self.rows, self.terms
        terms.coef[:] = terms.sign[:] = 0.0
        rows.side[:] = np.where(rows.target < 0.0, -1.0, 1.0)
        rows.score[:] = rows.weights * (rows.q - (rows.side < 0.0))
        nothing = np.zeros(terms.coef.size, dtype=bool)
        simplex.settle(self.columns, rows, terms, self.basis, nothing)

    def _loss(self) -> float:
        resid = self.target - self.rows.fitted
        return float(resid @ self.rows.score)

    def _scores(self) -> Floats:
        """Return scores that are a subgradient even if the steps ran out."""
        rows, scores = self.rows, self.rows.score.copy()
        pinned = self.basis.members[ROW, : self.basis.size[ROW]]
        upper = rows.q * rows.weights[pinned]
        scores[pinned] = np.minimum(
            np.maximum(scores[pinned], upper - rows.weights[pinned]), upper
        )
        if self.terms.coef.size == 1:
            # Rows tied at the quantile share alike, or their order would set alpha_max.
            tied = np.abs(self.target - self.terms.exact[0]) <= ROUNDING
            weights = rows.weights[tied]
            if weights.any():
                total = scores[tied].sum() if self.setup.intercept else 0.0
                scores[tied] = total * weights / weights.sum()
        return scores


def _median(values: Floats) -> float:
    return float(np.partition(values, values.size // 2)[values.size // 2])


def _empty_basis(capacity: int, has_ridge: bool) -> Basis:
    members = np.zeros((2, capacity), dtype=np.int64)
    inverse = np.zeros((3, capacity, capacity))
    return Basis(np.zeros(2, dtype=np.int64), members, inverse, has_ridge)


def _new_view(near: Ints, working: Ints, basis: Basis) -> View:
    capacity = basis.members.shape[1]
    size = near.size + capacity + 1
    return View(
        near,
        working,
        np.empty(capacity, dtype=np.int64),
        np.empty((capacity, near.size)),
        np.empty((capacity, working.size)),
        np.empty((N_LINES, size)),
        np.empty(working.size),
        np.zeros((3, 2, capacity)),
        Kinks(np.empty(size), np.empty(size), np.empty(size, dtype=np.int64)),
    )


def _with_sorted_rows(columns: Columns, nobs: int) -> Columns:
    """Sort each sparse column by row, since the kernel looks single entries up."""
    if columns.dense.shape[0] or not columns.data.size:
        return columns
    parts = columns.data, columns.rows, columns.pointers
    block = sparse.csc_array(parts, (nobs, columns.shift.size)).sorted_indices()
    return columns._replace(data=block.data, rows=block.indices.astype(np.int64))
