"""One problem's way down the path: speculate on candidates, verify, roll back."""

import copy
import math
from dataclasses import replace
from typing import Any

import numpy as np

from robustsparse.arrays import Floats, Ints
from robustsparse.path.basis import Basis
from robustsparse.path.budgets import (
    SHORT_SEGMENT,
    WHOLE_GRID,
    count_candidates,
    longest_segment,
    needs_no_passes,
)
from robustsparse.path.candidates import Candidates, ColumnBatch
from robustsparse.path.contract import Segment, Setup, Start, Stepper
from robustsparse.path.descent.stepper import Products
from robustsparse.path.gradients import FullGradient
from robustsparse.path.grids import RIDGE_DEPTH, RIDGE_START, USUAL_DEPTH
from robustsparse.path.kkt import Violations, check_segment
from robustsparse.path.problem import Problem
from robustsparse.path.solutions import NULL_ALPHA, Recorder, Solutions, Stop
from robustsparse.path.steppers import make_gram_stepper, make_stepper
from robustsparse.path.store import ColumnStore

NO_SEGMENT = Segment(np.empty(0), np.empty((0, 0)), np.empty(0))
# Gradients below this share of the scores' size are rounding error.
ROUNDING = 1e-14
# However small alpha is, the tolerance follows it only this far.
FINEST_TOL = 1e-13
# Steppers get this share of the tolerance, so that rounding fails nothing they accept.
MARGIN = 0.9
# No candidate has an entry alpha below this share of a segment's last alpha.
FAR = 0.3
# A fold is only scored, so its violations may be this many times `tol` of the least
# threshold. By default that is 0.3%, a tenth of the finest step between alphas.
FOLD_SLACK = 300.0


class PathFollower:
    """Follows one problem's path, a round at a time, so that many can share a pass.

    A round reads the columns of `request` for `speculate`, gives `full_gradient` its
    products, and calls `verify`. The first round fits the unpenalised columns, which
    finds `alpha_max`. A column's entry alpha is that at which its gradient would let
    it in.

    Given the `products` of all columns, it never needs a row. Otherwise it reads its
    candidates from a `store` that it shares, or without one keeps a copy of its own.
    """

    def __init__(
        self,
        problem: Problem,
        basis: Basis,
        tol: float,
        max_iter: int,
        max_selected: int | None,
        products: Products | None = None,
        store: ColumnStore | None = None,
    ) -> None:
        self.problem, self.basis, self.loss = problem, basis, problem.loss
        self.tol, self.max_selected = tol, max_selected
        self._thresholds = np.where(basis.gauge > 0, basis.gauge, np.inf)
        slack = 0.0
        if problem.parent is not None and not problem.is_ridge and basis.gauge.any():
            slack = min(FOLD_SLACK * tol, 0.01) * float(self._thresholds.min())
        shape, intercept = problem.penalty.shape, problem.intercept
        self.setup = Setup(shape, intercept, int(max_iter), problem.is_ridge, slack)
        self.score_scale = float(problem.loss.score_scale)
        self.needs_rows, self.store = products is None, store
        self._holds_all = store is not None and needs_no_passes(problem.matrix)
        self.candidates = Candidates(
            basis, store, None if products is None else products.index
        )
        self.stepper: Stepper | None = None
        if products is not None:
            self.stepper = make_gram_stepper(
                products, self.candidates.block, self.setup
            )
        self.intercept: Any = 0.0
        self.coef = np.zeros((*self.loss.predictor_shape, basis.usable.size))
        self.entry_alphas: Floats | None = None
        self.full_gradient: FullGradient | None = None
        self.segment = NO_SEGMENT
        self.advanced = False  # Whether the last segment had a solution accepted.
        self.share_with(1)

        self.alpha_max = self.kkt_unit = self.tolerance_unit = np.nan
        self.pending = np.array([NULL_ALPHA])
        self.recorder = Recorder(self.coef.shape)
        self.stop: Stop | None = None

    @property
    def busy(self) -> bool:
        """Whether there are alphas left to solve."""
        return self.pending.size > 0 and self.stop is None

    @property
    def has_begun(self) -> bool:
        """Whether the first round has found `alpha_max`."""
        return not math.isnan(self.alpha_max)

    @property
    def tolerance(self) -> float:
        """The violation allowed to a standardised column."""
        if not self.has_begun:
            return 1e-10 * self.score_scale
        tol, usual = self.tol, RIDGE_DEPTH if self.setup.is_ridge else USUAL_DEPTH
        if self.pending[-1] > 0 and self.next_alphas[-1] < usual * self.alpha_max:
            # Past the usual grid, a share of alpha_max would come to exceed alpha.
            depth = self.next_alphas[-1] / (usual * self.alpha_max)
            tol = max(tol * depth, min(tol, FINEST_TOL))
        return max(tol * self.tolerance_unit, ROUNDING * self.score_scale)

    @property
    def next_alphas(self) -> Floats:
        """The alphas to solve before the next pass over the matrix."""
        if not self.needs_rows and self.max_selected is None:
            return self.pending
        return self.pending[: self.length]

    def share_with(self, count: int) -> None:
        """Keep to the memory that is due to one of `count` followers in step."""
        matrix = self.problem.matrix
        self.n_candidates = count_candidates(matrix, count, bool(self.store))
        self.length = self.longest = longest_segment(matrix, count)
        if self._holds_all:  # A segment then keeps no scores.
            self.length = self.longest = WHOLE_GRID

    def fork(self, start: Solutions, tol: float, alpha: float) -> "PathFollower":
        """Return a new follower from one solution, bound for `alpha`."""
        follower, coef = copy.copy(self), np.zeros(self.coef.shape)
        coef.flat[start.coefs.indices] = start.coefs.data
        constant, follower.coef = self.basis.from_matrix_scale(coef)
        level = start.intercepts[0] + constant
        follower.intercept = level if self.problem.intercept else 0.0
        follower.tol, follower.max_selected = tol, None
        follower.stop = follower.entry_alphas = None
        follower.recorder, follower.loss = Recorder(coef.shape), self.problem.loss
        # With no penalty, the fit is the plain one of all rows.
        follower._set_aside([pair for pair in start.set_aside if pair[1] >= alpha > 0])
        follower.setup = self.setup._replace(slack=0.0)
        if self.needs_rows:
            # A solver that only solves may be kept for long, and must not keep columns.
            if self.store and not self.advanced:
                follower.store = ColumnStore(self.problem.matrix)
            follower.candidates = Candidates(self.basis, follower.store)
            follower.drop_stepper()
        return follower

    def unload(self) -> None:
        """Let go of the candidates; the next request asks for those it needs."""
        self.candidates.release()
        self.candidates = Candidates(self.basis, self.store)
        self.drop_stepper()

    def drop_stepper(self) -> None:
        """Let go of the stepper's vectors and matrices; the next segment makes more."""
        self.stepper, self.segment = None, NO_SEGMENT

    def solutions(self, skip: int = 0) -> Solutions:
        """Return the accepted solutions, but for the first `skip`."""
        return self.recorder.solutions(skip, self.alpha_max, self.stop)

    def request(self) -> Ints:
        """Return the columns that the next segment needs and the block lacks."""
        if self.candidates.block.complete:
            return self.candidates.index[:0]
        basis, candidates = self.basis, self.candidates
        is_active = _is_active(self.coef, 1)
        most = self.n_candidates + np.count_nonzero(is_active[candidates.index])
        # Stale candidates go only after progress, so that rolling back always ends.
        if self.advanced and candidates.index.size > 3 * most:
            self.unload()
        held, entries = self.candidates.held, self.entry_alphas
        wanted = np.zeros(held.size, bool)
        can_hold_all = entries is not None and most >= held.size
        if self._holds_all or can_hold_all or (self.setup.is_ridge and self.has_begun):
            wanted[:] = True
        elif entries is not None:
            entries = entries if self.advanced else np.where(held, 0.0, entries)
            wanted = entries > FAR * self.next_alphas[-1]
            if np.count_nonzero(wanted) > most:
                wanted = entries >= np.partition(entries.compress(wanted), -most)[-most]
        if self.candidates.index.size == 0:
            wanted |= basis.whole_groups(is_active) | (basis.gauge == 0)
        return basis.arrange((wanted & ~held).nonzero()[0])

    def speculate(self, index: Ints, source: ColumnBatch | ColumnStore) -> None:
        """Solve a segment, and prepare its `full_gradient` if that needs a pass."""
        if index.size:
            self.candidates.add(index, source)
        if self.stepper is None:
            self.stepper = make_stepper(self.loss, self.setup)
        start = Start(self.intercept, self.coef.take(self.candidates.index, axis=-1))
        alphas = self.next_alphas.copy()
        self.segment = segment = self.stepper.advance(
            self.candidates.block, start, alphas, MARGIN * self.tolerance
        )
        self._prepare_gradient(segment, alphas[: len(segment.coefs)])

    def _prepare_gradient(self, segment: Segment, alphas: Floats) -> None:
        scores, block = segment.scores, self.candidates.block
        is_known = segment.gradient is not None and block.complete
        if scores is None or is_known or len(scores) == 0:
            return
        if block.complete and block.columns.dense.size and not self.store:
            self.segment = replace(segment, gradient=scores @ block.columns.dense.T)
        else:
            weights = self.problem.loss.weights if self.problem.intercept else None
            self.full_gradient = FullGradient(self.basis, scores, alphas, weights)

    def verify(self) -> int:
        """Accept solutions up to the first that missed a column; count them."""
        segment, full = self.segment, self.full_gradient
        self.full_gradient = None
        alphas = self.pending[: len(segment.coefs)].copy()
        if alphas.size == 0 and not self.has_begun:
            self.stop = segment.stop
            if self.problem.parent is None:  # Tuning can do without a fold.
                raise ValueError(f"there is no fit: {self.stop}")
            return 0
        if alphas.size == 0:
            self._follow_up(segment)
            return 0
        if not self.has_begun:
            self._begin(segment, full)
            return 0

        found = self._check(segment, full, alphas)
        allowed = self._allowed(segment, alphas)
        failed = found.missed > allowed
        count = int(failed.argmax()) if failed.any() else alphas.size
        if full and not self.candidates.block.complete:
            self._note_entry_alphas(full.peaks(min(count, alphas.size - 1)))
        # Where one segment has failed early, the next is likely to.
        length = 3 * self.length // 2 if count == alphas.size else 6 * count // 5
        self.length = min(max(length, SHORT_SEGMENT), self.longest)
        count = self._accept(segment, alphas[:count], found, allowed)
        if count == alphas.size:
            self._follow_up(segment)
        return count

    def _allowed(self, segment: Segment, alphas: Floats) -> Floats | float:
        """Return the violation allowed to each of a segment's solutions."""
        tolerance = self.tolerance
        if not segment.is_rough:
            return tolerance
        return self.setup.tolerances(alphas, MARGIN * tolerance) / MARGIN

    def _check(
        self, segment: Segment, full: FullGradient | None, alphas: Floats
    ) -> Violations:
        return check_segment(segment, full, alphas, self.candidates, self.setup)

    def _null_gradient(self, null: Segment) -> Floats | None:
        return null.gradient

    def _follow_up(self, segment: Segment) -> None:
        """Act on what the stepper met after its last solution."""
        self.stop = segment.stop
        if segment.wild is not None:
            alpha = float(self.pending[0])
            self._set_aside([(row, alpha) for row in segment.wild.tolist()])
            self.stepper = None

    def _set_aside(self, pairs: list[tuple[int, float]]) -> None:
        """Take the weight off some rows, each given with the alpha that needs it."""
        if pairs:
            weights = self.loss.weights.copy()
            weights[[row for row, _ in pairs]] = 0.0
            self.loss = self.loss.reweighted(weights)
            self.recorder.set_aside += pairs

    def _begin(self, null: Segment, full: FullGradient | None) -> None:
        """Find `alpha_max` and the tolerance's unit from the unpenalised fit."""
        basis, index = self.basis, self.candidates.index
        if full is None:
            gradient = np.zeros((1, basis.usable.size))
            gradient[:, index] = self._null_gradient(null)
            entry_alphas = self._note_entry_alphas(basis.norms(gradient)[0])
        else:
            entry_alphas = self._note_entry_alphas(full.peaks(0))
        strongest = float((entry_alphas * basis.gauge).max(initial=0.0))
        if strongest > 1e3 * ROUNDING * self.score_scale:
            self.alpha_max = self.kkt_unit = float(entry_alphas.max())
            if self.setup.is_ridge:
                self.alpha_max = self._ridge_start(null)
        else:
            self.alpha_max = 0.0
            self.kkt_unit = strongest = self.score_scale
        self.tolerance_unit = min(self.kkt_unit / basis.largest_unit, strongest)
        self.intercept, self.coef[..., index] = null.intercepts[0], null.coefs[0]
        self.pending, self.stop = self.pending[:0], null.stop

    def _ridge_start(self, null: Segment) -> float:
        """Return an alpha at which a ridge leaves next to nothing of any column."""
        loss, weights = self.loss, self.basis.l2_weight[self.basis.usable]
        linear = np.add.outer(null.intercepts[0], np.zeros(loss.weights.size))
        mass = loss.working_weights(linear).sum() if loss.is_likelihood else 1.0
        return float(mass * np.sum(1 / weights[weights > 0]) / RIDGE_START)

    def _note_entry_alphas(self, peaks: Floats) -> Floats:
        self.entry_alphas = peaks / self._thresholds
        return self.entry_alphas

    def _accept(
        self,
        segment: Segment,
        alphas: Floats,
        found: Violations,
        allowed: Floats | float,
    ) -> int:
        """Record the solutions at a segment's first `alphas`, and count them."""
        count, coefs, index = alphas.size, segment.coefs, self.candidates.index
        used = self.candidates.whole_groups(_is_active(coefs[:count], 2).any(axis=0))
        columns = index.take(used)
        constants, coefs = self.basis.to_matrix_scale(
            coefs.take(used, axis=-1), columns
        )
        if self.max_selected is not None:
            crowded = _is_active(coefs[:count], 2).sum(axis=1) > self.max_selected
            if crowded.any():
                count = int(crowded.argmax())
                self.stop = Stop.too_many(alphas[count], self.max_selected)
        self.advanced = count > 0
        if self.advanced:
            kkt = found.worst_in_units / self.kkt_unit
            if self.setup.is_ridge:  # A column in huge units must not excuse the rest.
                kkt = found.worst / self.tolerance_unit
            converged = (kkt <= self.tol) | (found.worst <= allowed)
            intercepts, losses = segment.intercepts + constants, segment.losses
            fields = [intercepts, losses, losses + found.penalty, kkt, converged]
            self.recorder.add(
                [self.pending[: len(losses)], *fields], coefs[:count], columns
            )
            self.intercept = segment.intercepts[count - 1]
            self.coef[..., self.candidates.index] = segment.coefs[count - 1]
            self.pending = self.pending[count:]
        return count


def _is_active(coefs: Floats, ndim: int) -> Any:
    """Mark the non-zero columns, in `ndim` dimensions; any more are the classes'."""
    return (coefs != 0).any(axis=-2) if coefs.ndim > ndim else coefs != 0
