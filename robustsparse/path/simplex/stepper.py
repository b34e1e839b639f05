"""The check loss's stepper: exact solutions by a warm-started simplex method.

The lasso is one linear programme per alpha. SCAD and MCP repeat it, each time with
the penalty replaced by its tangent at the last solution, until that changes nothing.
"""

from contextlib import suppress

import numpy as np

from robustsparse.arrays import Floats
from robustsparse.linalg.medians import medians
from robustsparse.losses.quantile import QuantileLoss
from robustsparse.path.blocks import Block
from robustsparse.path.contract import Segment, Setup, Start
from robustsparse.path.hybrid_columns import with_sparse_form
from robustsparse.path.simplex.basis import COLUMN, ROW, SimplexBasis
from robustsparse.path.simplex.columns import gather, product
from robustsparse.path.simplex.iterations import SimplexOutput, SimplexProgress, follow
from robustsparse.path.simplex.leap import leap
from robustsparse.path.simplex.line_search import Kinks
from robustsparse.path.simplex.pivoting import CROWD
from robustsparse.path.simplex.screening import FARTHEST, WORK_LIMIT, SimplexState
from robustsparse.path.simplex.state import (
    CROWDED,
    OPTIMAL,
    PAUSED,
    ROUNDING,
    STUCK,
    ColumnState,
    Outlook,
    RowState,
    View,
)
from robustsparse.path.solutions import NULL_ALPHA
from robustsparse.penalties.thresholds import in_units, is_concave
from robustsparse.runtime.alignment import aligned, in_whole_lines
from robustsparse.runtime.parallel import checkpoint

# Relative to a typical response. It only decides between vertices that tie to within
# this; the coefficients are then those of the response itself.
JITTER = 1e-10
# Where SCAD or MCP bend over less than this share of a typical response, removing the
# jitter would move their tangents, which then never settle. So it stays in the fit.
NARROW_BEND = 1e-5
# A start is taken for a vertex if its rows are fitted, and independent, to within this.
VERTEX_ERROR = 1e-6
# Fresh inverses that may fail to help before an alpha is left unconverged.
MAX_FAILURES = 20
# Solutions on candidates may be rolled back, so a segment ends once it has cost as much
# as this many passes over them.
SPECULATION = 30
# A view with room for more entries than this is not kept between segments.
LARGEST_KEPT_VIEW = 2**22


class SimplexStepper:
    """Minimises the check loss plus `scale` P(|b| / `scale`).

    Each programme is convex, so any basis will do as a start, and the last one is
    kept. `Start` gives the point of the first tangent, and the very first basis.
    """

    def __init__(self, loss: QuantileLoss, setup: Setup) -> None:
        target, weights, q = loss.response - loss.offset, loss.weights, loss.q
        scale = loss.sparsity if isinstance(loss.sparsity, float) else 1.0
        self.setup, self.scale = setup, scale
        kept = np.flatnonzero(weights)
        self.nobs = kept.size
        # The kernels' tolerances assume a typical response of about one.
        sample = target[kept[:: 1 + kept.size // 2000]]
        self.center = float(medians(sample[None])[0]) if setup.intercept else 0.0
        sizes = np.abs(sample - self.center)
        self.unit = float(medians(sizes[None, sizes > 0])[0]) if sizes.any() else scale
        self.shape = in_units(setup.shape, self.unit / scale)

        jitter, self.travel, self.moved = np.zeros((3, target.size), np.float32)
        jitter[kept] = np.random.default_rng(0).uniform(-JITTER, JITTER, kept.size)
        target = (target - self.center) / self.unit + jitter
        fitted, score = np.zeros((2, target.size))
        side = np.zeros(target.size, np.int8)
        weights = np.require(weights, float, ["C", "W"])
        self.rows = RowState(float(q), target, jitter, weights, fitted, side, score)
        self.terms = ColumnState(*np.zeros((len(ColumnState._fields), 0)))
        self.is_working, self.outlook = np.zeros(0, bool), Outlook.new(band=1e-3)
        if is_concave(setup.shape) and scale < NARROW_BEND * self.unit:
            self.rows.jitter[:] = 0.0
        self.end_alpha = np.nan
        self.view: View | None = None
        self._go_to_zero()

    def advance(
        self, block: Block, start: Start, alphas: Floats, tolerance: float
    ) -> Segment:
        """Solve each alpha from the one before, to rounding whatever `tolerance` is."""
        self._adopt(block)
        size = self.terms.coef.size
        is_null = size == 1 or (
            alphas[0] == NULL_ALPHA and bool(block.groups.l1_weight.all())
        )
        # The engine then needs no scores. A ridge's block may hold only components.
        is_final = block.complete and not (is_null or self.setup.is_ridge)
        out = _new_output(alphas.size, size, self.rows.side.size, is_final)
        out.coefs[0, 1:] = start.coef / self.unit
        if alphas[0] == self.end_alpha:
            # That solution only lacked some columns, and is much the better start.
            out.coefs[0] = self.terms.exact
        elif np.isnan(self.end_alpha) and start.coef.any() and not self.ridge:
            level = (start.intercept - self.center) / self.unit
            self._go_to_vertex(np.append(level, out.coefs[0, 1:]))
        self._follow(alphas, out)
        if self.view and self.view.active.size > LARGEST_KEPT_VIEW:
            self.view = None
        count = out.progress.done
        coefs, scores = out.coefs[1 : 1 + count] * self.unit, out.scores[:count]
        self.end_alpha = alphas[count - 1]
        if is_null:
            self._share_ties(scores)
        return Segment(
            intercepts=coefs[:, 0] + self.center,
            coefs=coefs[:, 1:],
            losses=np.maximum(out.losses[:count], 0.0) * self.unit,
            scores=None if is_final else scores,
            gradient=out.gradients[:count, 1:].copy() if is_final else None,
            totals=out.gradients[:count, 0].copy() if is_final else None,
            curvature=np.full((count, size - 1), 1.0 / self.scale),
        )

    def _adopt(self, block: Block) -> None:
        """Take on a block's new columns, and have every gradient computed afresh."""
        size = block.groups.width.size + 1
        self.is_working = np.zeros(size, bool)
        if size > self.terms.coef.size:
            self.columns = with_sparse_form(block.columns, self.rows.side.size)
            self.block = block
            self.ridge = self.unit / self.scale if block.groups.l2_weight.any() else 0.0
            table = np.zeros((len(ColumnState._fields), size))
            table[:, : self.terms.coef.size] = self.terms
            self.terms = ColumnState(*table)
            self.view = None

    def _follow(self, alphas: Floats, out: SimplexOutput) -> None:
        """Run the kernel to the end of a segment, inverting the basis when it asks."""
        block, progress, max_steps = self.block, out.progress, self.setup.max_iter
        budget, failures = WORK_LIMIT, np.zeros(alphas.size)
        if not block.complete:
            budget = min(
                budget, SPECULATION * self.rows.side.size * self.terms.coef.size
            )
        while True:
            checkpoint()
            self.view = self.view or self._new_view()
            state = SimplexState(
                self.rows, self.terms, self.basis, self.view,
                bool(self.setup.intercept), self.is_working, self.travel,
                self.moved, self.outlook,
            )  # fmt: skip
            done, steps = progress.done, progress.steps
            status = follow(
                state, self.columns, block.groups, alphas, self.ridge, self.shape,
                max_steps, float(budget), WORK_LIMIT, out,
            )  # fmt: skip
            if status == OPTIMAL:
                return
            if status == CROWDED:
                self._leap()
            elif status != PAUSED:
                self._invert()
            if status == STUCK and progress.done == done:
                failures[done] += progress.steps < steps + 10
                if failures[done] >= MAX_FAILURES:
                    progress.steps = max_steps

    def _leap(self) -> None:
        """Look for a better tangent, and do not look again until the fit has grown."""
        intercept, size = bool(self.setup.intercept), int(self.basis.size[COLUMN])
        coef = leap(self.columns, self.rows, self.terms, self.shape, intercept)
        if coef is not None:
            size, fitted = int(np.count_nonzero(coef)), np.empty(self.moved.size)
            product(self.columns, coef, fitted, False)
            self.moved[:] = np.minimum(np.abs(fitted - self.rows.fitted), FARTHEST)
            self.outlook.band = float(np.sqrt(self.rows.weights @ self.moved**2))
        self.outlook.crowd, self.outlook.leaps = size + CROWD, coef is not None

    def _invert(self) -> None:
        """Invert the basis afresh, for the present ridge and with room to grow."""
        old = self.basis
        width, height = old.size
        ridge = self.terms.l2[old.members[COLUMN, :width]]
        new = self._empty_basis(width)
        if width > height and not new.has_ridge:
            # Without its ridge, a point between kinks is no vertex.
            self._go_to_zero()
            return
        new.size[:], new.members[:, :width] = old.size, old.members[:, :width]
        values = np.empty((height, width))
        gather(self.columns, new.members[ROW], new.members[COLUMN], values)
        if width == height:
            corner = new.inverse[1, :width, :width] = np.linalg.inv(values).T
            if new.has_ridge:
                new.inverse[2, :width, :width] = -(corner * ridge) @ corner.T
            return
        system = np.diag(np.append(ridge, np.zeros(height)))
        system[width:, :width], system[:width, width:] = values, values.T
        inverse = np.linalg.inv(system)
        new.inverse[0, :width, :width] = inverse[:width, :width]
        new.inverse[1, :height, :width] = inverse[width:, :width]
        new.inverse[2, :height, :height] = inverse[width:, width:]

    def _empty_basis(self, size: int) -> SimplexBasis:
        """Replace the basis by an empty one, with room for more than `size`."""
        capacity = in_whole_lines(size + size // 2 + 57)
        self.basis = SimplexBasis(
            size=np.zeros(2, np.int64),
            members=np.zeros((2, capacity), np.int64),
            slots=np.arange(capacity),
            inverse=aligned(3, capacity, capacity),
            has_ridge=bool(self.terms.l2.any()),
        )
        self.view = None
        return self.basis

    def _go_to_vertex(self, coef: Floats) -> None:
        """Pin the rows that `coef` interpolates, or go to zero if they are no basis."""
        rows, (active,) = self.rows, coef.nonzero()
        basis, size = self._empty_basis(active.size), active.size
        basis.size[COLUMN], basis.members[COLUMN, :size] = size, active
        self.terms.coef[:], self.terms.sign[:] = coef, np.sign(coef)
        self._follow(np.empty(0), _new_output(0, 0, 0, False))  # It computes the fit.
        self.travel[:] = 0.0
        gaps = np.where(rows.weights > 0, np.abs(rows.target - rows.fitted), np.inf)
        (pinned,) = (gaps < VERTEX_ERROR).nonzero()
        pinned = pinned[gaps[pinned].argsort()[:size]]
        if pinned.size == size:
            basis.size[ROW], basis.members[ROW, :size] = size, pinned
            rows.side[pinned] = 0
            with suppress(np.linalg.LinAlgError):
                self._invert()
                if np.abs(self.basis.inverse[1]).max() < 1.0 / VERTEX_ERROR:
                    return
        self._go_to_zero()

    def _go_to_zero(self) -> None:
        rows = self.rows
        self._empty_basis(0)
        self.outlook.is_still = 0
        self.terms.coef[:] = self.terms.sign[:] = self.is_working[:] = 0
        is_below = rows.target < 0.0
        rows.side[:] = 1 - 2 * is_below.view(np.int8)
        np.subtract(rows.q, is_below, out=rows.score)
        rows.score[:] *= rows.weights

    def _share_ties(self, scores: Floats) -> None:
        """Score rows tied at the null fit alike, lest their order set `alpha_max`."""
        resid = self.rows.target - self.rows.jitter - self.terms.exact[0]
        tied = np.abs(resid) <= ROUNDING
        weights = self.rows.weights[tied]
        if weights.any():
            total = scores[0, tied].sum() if self.setup.intercept else 0.0
            scores[:, tied] = total * weights / weights.sum()

    def _new_view(self) -> View:
        """Make room for any view; pages that no view reaches cost no memory."""
        capacity, n_columns = self.basis.members.shape[1], self.terms.coef.size
        size = self.rows.side.size + capacity + 1
        mapped = self.rows.side.size if self.columns.data.size else 0
        freed, blocked, spare, ahead = aligned(4, 2, capacity)
        return View(
            size=np.zeros(2, np.int64),
            near=np.empty(self.nobs, np.int64),
            working=np.empty(n_columns, np.int64),
            place_of=np.zeros(mapped, np.int64),
            slot_of=np.zeros(mapped, np.int64),
            active=aligned(min(capacity, n_columns), in_whole_lines(self.nobs)),
            pinned=aligned(n_columns, capacity),
            is_loaded=np.zeros(n_columns, bool),
            is_scattered=np.empty(capacity, bool),
            unpinned=np.empty(n_columns),
            chosen=np.empty(n_columns, np.int64),
            across=np.empty(n_columns),
            resid=np.empty(size),
            origin=np.empty(size),
            side=np.empty(size),
            cost=np.empty(size),
            change=aligned(size),
            gap=np.empty(size),
            speed=np.empty(size),
            freed=freed,
            blocked=blocked,
            spare=spare,
            ahead=ahead,
            kinks=Kinks(np.empty(size), np.empty(size), np.empty(size, np.int64)),
        )


def _new_output(count: int, size: int, nobs: int, is_final: bool) -> SimplexOutput:
    return SimplexOutput(
        coefs=np.zeros((count + 1, size)),
        losses=np.empty(count),
        scores=np.empty((1 if is_final else count, nobs)),
        gradients=np.empty((count, size * is_final)),
        progress=SimplexProgress.new(),
    )
