"""The check loss's stepper: exact solutions by a warm-started simplex method.

The lasso is one linear programme per alpha. SCAD and MCP repeat it, each time with
the penalty replaced by its tangent at the last solution, until that changes nothing.
"""

import numpy as np
from scipy import sparse

from robustsparse.arrays import Floats
from robustsparse.kernels.blocks import Block, Columns
from robustsparse.kernels.check_basis import COLUMN, Basis
from robustsparse.kernels.check_screening import (
    WORK_LIMIT,
    Screen,
    set_penalty,
    settle,
    solve,
)
from robustsparse.kernels.check_state import (
    N_LINES,
    OPTIMAL,
    ROUNDING,
    STALE,
    STUCK,
    Rows,
    Terms,
    View,
    gather,
)
from robustsparse.kernels.kinks import Kinks
from robustsparse.kernels.penalties import Shape
from robustsparse.parallel import checkpoint
from robustsparse.solvers.medians import (
    medians,
)
from robustsparse.solvers.stepping import Setup, Start, Stretch

# Relative to a typical response. It only decides between vertices that tie to within
# this; the coefficients are then those of the response itself.
JITTER = 1e-10
# Fresh inverses that may fail to help before an alpha is left unconverged.
MAX_FAILURES = 20


class SimplexStepper:
    """Minimises the check loss plus `scale` P(|b| / `scale`).

    Each programme is convex, so any basis will do as a start. `Start` gives only the
    point of the first tangent.
    """

    def __init__(
        self, target: Floats, weights: Floats, q: float, scale: float, setup: Setup
    ) -> None:
        self.setup, self.scale = setup, scale
        kept = np.flatnonzero(weights)
        self.nobs = kept.size
        # The kernels' tolerances assume a typical response of about one.
        sample = target[kept[:: 1 + kept.size // 2000]]
        self.center = float(medians(sample[None])[0]) if setup.intercept else 0.0
        sizes = np.abs(sample - self.center)
        self.unit = float(medians(sizes[None, sizes > 0])[0]) if sizes.any() else scale
        self.target = (target - self.center) / self.unit
        stretch = self.unit / scale
        self.shape = Shape(setup.shape.bend / stretch, setup.shape.concavity * stretch)

        jitter, fitted, side, score, before, moved = np.zeros((6, target.size))
        jitter[kept] = np.random.default_rng(0).uniform(-JITTER, JITTER, kept.size)
        self.rows = Rows(
            float(q), self.target + jitter, jitter, weights.copy(), fitted, side, score
        )
        self.terms = Terms(*np.zeros((len(Terms._fields), 0)))
        self.screen = Screen(np.zeros(0, bool), before, moved, np.full(1, 1e-3))
        self.basis = _empty_basis(0, has_ridge=False)
        self._go_to_zero()

    def advance(
        self, block: Block, start: Start, alphas: Floats, tolerance: float
    ) -> Stretch:
        """Solve each alpha from the one before, to rounding whatever `tolerance` is."""
        self._adopt(block)
        coefs = np.empty((alphas.size, self.terms.coef.size))
        scores = np.empty((alphas.size, self.target.size))
        losses = np.empty(alphas.size)
        coef = np.append(0.0, start.coef / self.unit)
        is_concave, has_ridge = self.shape.concavity > 0, block.groups.l2_weight.any()
        count, work = 0, 0.0
        for alpha in alphas.tolist():
            ridge = alpha * (self.unit / self.scale) if has_ridge else 0.0
            set_penalty(self.terms, block.groups, alpha, ridge, coef, self.shape)
            if has_ridge:
                self._invert()
            # The basis may be far from `start`: no tangent may be taken on the way.
            if count == 0 and is_concave:
                work += self._solve(scores[count], reweight=False)
            work += self._solve(scores[count], reweight=is_concave)
            coef = coefs[count] = self.terms.exact
            losses[count] = (self.target - self.rows.fitted) @ scores[count]
            count += 1
            if work > WORK_LIMIT:
                break
        if coef.size == 1:
            self._share_ties(scores)
        return Stretch(
            intercepts=coefs[:count, 0] * self.unit + self.center,
            coefs=coefs[:count, 1:] * self.unit,
            losses=np.maximum(losses[:count], 0.0) * self.unit,
            scores=scores[:count],
            curvature=np.full((count, coef.size - 1), 1.0 / self.scale),
        )

    def _adopt(self, block: Block) -> None:
        """Take on a block's new columns, and compute every gradient afresh."""
        self.columns = _with_sorted_rows(block.columns, self.target.size)
        size = block.groups.width.size + 1
        table = np.zeros((len(Terms._fields), size))
        table[:, : self.terms.coef.size] = self.terms
        self.terms = Terms(*table)
        self.screen = self.screen._replace(is_working=np.zeros(size, bool))
        self.space = _new_space(self.nobs, size, self.basis)
        self._settle()

    def _solve(self, scores: Floats, *, reweight: bool) -> float:
        """Pivot to the optimum or the step limit, fill `scores`, return the work."""
        allowed, failures, work, resume = self.setup.max_iter, 0, 0.0, False
        while True:
            checkpoint()
            status, steps, done = solve(
                self.columns, self.rows, self.terms, self.basis, self.space,
                self.screen, self.shape, bool(self.setup.intercept), reweight, resume,
                allowed, scores,
            )  # fmt: skip
            allowed, work, resume = allowed - steps, work + done, True
            if status in (STALE, STUCK):
                self._invert()
                self._settle()
                failures += status == STUCK and steps < 10
                allowed *= failures < MAX_FAILURES
            elif status == OPTIMAL or allowed <= 0:
                return work

    def _settle(self) -> None:
        settle(self.columns, self.rows, self.terms, self.basis, self.screen.is_working)

    def _invert(self) -> None:
        """Invert the basis afresh, for the present ridge and with room to grow."""
        old = self.basis
        width, height = old.size
        ridge = self.terms.l2[old.members[COLUMN, :width]]
        self.basis = new = _empty_basis(width, bool(self.terms.l2.any()))
        self.space = _new_space(self.nobs, self.terms.coef.size, new)
        if width > height and not new.has_ridge:
            # Without its ridge, a point between kinks is no vertex.
            self._go_to_zero()
            self._settle()
            return
        new.size[:], new.members[:, :width] = old.size, old.members[:, :width]
        values = np.empty((height, width))
        gather(self.columns, new, values)
        if width == height:
            mixed = new.inverse[1, :width, :width] = np.linalg.inv(values).T
            if new.has_ridge:
                new.inverse[2, :width, :width] = -(mixed * ridge) @ mixed.T
            return
        system = np.diag(np.append(ridge, np.zeros(height)))
        system[width:, :width], system[:width, width:] = values, values.T
        inverse = np.linalg.inv(system)
        new.inverse[0, :width, :width] = inverse[:width, :width]
        new.inverse[1, :height, :width] = inverse[width:, :width]
        new.inverse[2, :height, :height] = inverse[width:, width:]

    def _go_to_zero(self) -> None:
        rows = self.rows
        self.terms.coef[:] = self.terms.sign[:] = self.screen.is_working[:] = 0
        rows.side[:] = np.where(rows.target < 0.0, -1.0, 1.0)
        rows.score[:] = rows.weights * (rows.q - (rows.side < 0.0))

    def _share_ties(self, scores: Floats) -> None:
        """Score rows tied at the null fit alike, lest their order set `alpha_max`."""
        tied = np.abs(self.target - self.terms.exact[0]) <= ROUNDING
        weights = self.rows.weights[tied]
        if weights.any():
            total = scores[0, tied].sum() if self.setup.intercept else 0.0
            scores[:, tied] = total * weights / weights.sum()


def _empty_basis(size: int, has_ridge: bool) -> Basis:
    capacity = size + size // 4 + 32
    members = np.zeros((2, capacity), dtype=np.int64)
    inverse = np.zeros((3, capacity, capacity))
    return Basis(np.zeros(2, dtype=np.int64), members, inverse, has_ridge)


def _new_space(nobs: int, n_columns: int, basis: Basis) -> View:
    """Make room for any view; pages that no view reaches cost no memory."""
    capacity = basis.members.shape[1]
    size = nobs + capacity + 1
    return View(
        near=np.empty(nobs, np.int64),
        working=np.empty(n_columns, np.int64),
        places=np.empty(capacity, np.int64),
        active=np.empty((capacity, nobs)),
        pinned=np.empty((capacity, n_columns)),
        lines=np.empty((N_LINES, size)),
        across=np.empty(n_columns),
        vectors=np.zeros((3, 2, capacity)),
        kinks=Kinks(np.empty(size), np.empty(size), np.empty(size, np.int64)),
    )


def _with_sorted_rows(columns: Columns, nobs: int) -> Columns:
    """Sort each sparse column by row, since the kernels look single entries up."""
    if columns.dense.shape[0] or not columns.data.size:
        return columns
    parts = columns.data, columns.rows, columns.pointers
    block = sparse.csc_array(parts, (nobs, columns.shift.size)).sorted_indices()
    return columns._replace(data=block.data, rows=block.indices.astype(np.int64))
