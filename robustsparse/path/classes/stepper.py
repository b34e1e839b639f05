"""The stepper for the multinomial loss."""

import math

import numpy as np
from scipy.linalg import helmert

from robustsparse.arrays import Floats
from robustsparse.losses.multinomial import Multinomial
from robustsparse.losses.smooth import SATURATED_SHARE, as_floats
from robustsparse.path.blocks import Block
from robustsparse.path.classes.iterations import (
    FINISHED,
    NEEDS_HESSIAN,
    PAUSED,
    SATURATED,
    ClassOutput,
    follow,
)
from robustsparse.path.classes.newton import LEAST_DAMPING, NewtonSystem
from robustsparse.path.classes.state import ClassProgress, ClassRows, ClassState
from robustsparse.path.contract import Segment, Setup, Start
from robustsparse.path.solutions import NULL_ALPHA, Stop
from robustsparse.penalties.regularizer import Groups
from robustsparse.penalties.thresholds import is_concave
from robustsparse.runtime.parallel import checkpoint

# Newton steps at one alpha. A fit that needs more has stalled.
MOST_STEPS = 1000
# A convex penalty keeps the fit finite, so it may go on until this share of the null
# deviance is left.
CONVEX_SHARE = 0.001
# A Hessian may be formed for so many coefficients, if each has so many rows.
LARGEST_HESSIAN, ROWS_PER_COEFFICIENT = 1000, 4
NO_HESSIAN = np.empty((0, 0))
# The Python that forms one costs about as much as this many multiplications.
CALL_COST = 3e6


def with_intercept(groups: Groups) -> Groups:
    """Return some groups, and after them the intercept as one with no penalty."""
    intercept = 1, 0.0, 0.0, -np.inf, np.inf
    return Groups._make(map(np.append, groups, intercept))


class ClassStepper:
    """Finds the fixed points of the penalised multinomial loss.

    Its segments have the classes along their second axis, and always a `gradient`.
    """

    def __init__(self, loss: Multinomial, setup: Setup) -> None:
        self.loss, self.setup, nobs = loss, setup, loss.weights.size
        linear, mean, score, working = np.empty((4, loss.n_classes, nobs))
        self.rows = ClassRows(
            as_floats(loss.response),
            as_floats(loss.weights),
            bool(setup.intercept),
            linear,
            mean,
            score,
            working,
            np.empty((2, nobs)),
        )
        logs = np.log(np.maximum(loss.indicators @ loss.weights, 1e-12))
        self.origin = (logs - logs.mean()) * setup.intercept
        self.share = SATURATED_SHARE if is_concave(setup.shape) else CONVEX_SHARE
        self.null_loss = loss.null_value()
        # The last segment's alphas and coefficients, the intercepts last.
        self.alphas, self.coefs = np.empty(0), np.empty(0)
        self.hessian, self.wasted_work = NO_HESSIAN, 0.0

    def advance(
        self, block: Block, start: Start, alphas: Floats, tolerance: float
    ) -> Segment:
        """Solve the first few alphas."""
        state = self._new_state(block, start, alphas[0])
        # A ridge keeps every coefficient finite, however good the fit is.
        if not (self.setup.is_ridge and 0 < alphas[-1] < NULL_ALPHA):
            state.progress.least_loss = self.share * self.null_loss
        (n_classes, size), count = state.coef.shape, alphas.size
        slots, width = np.zeros((2, size), np.int64)
        by_slot = slots, width, np.zeros(size, bool), np.zeros(size)
        system = NewtonSystem._make([*by_slot, *np.zeros((8, n_classes, size))])
        nobs = 0 if block.complete else self.rows.weights.size
        out = ClassOutput(
            coefs=np.empty((count, n_classes, size)),
            gradient=np.empty((count, n_classes, size)),
            curvature=np.empty((count, size)),
            losses=np.empty(count),
            scores=np.empty((count, n_classes, nobs)),
        )
        done, status, limit = 0, PAUSED, min(self.setup.max_iter, MOST_STEPS)
        while status in (PAUSED, NEEDS_HESSIAN):
            checkpoint()
            done, status = follow(
                state, system, alphas, done, self.setup.shape, tolerance, limit, out
            )
            if status == NEEDS_HESSIAN:
                state = state._replace(hessian=self._form_hessian(state))
                state.progress.wasted_work = state.progress.slow_steps = 0
        self.hessian, self.wasted_work = state.hessian, state.progress.wasted_work
        coefs, gradient, curvature, losses, scores = (part[:done] for part in out)
        self.alphas, self.coefs = alphas[:done], coefs
        return Segment(
            coefs[..., -1],
            coefs[..., :-1],
            losses,
            None if block.complete else scores,
            gradient,
            curvature,
            None if status == FINISHED else self._stop(status, alphas[done]),
        )

    def _form_hessian(self, state: ClassState) -> Floats:
        """Return the loss's Hessian at the state's coefficients."""
        ones = np.full(self.rows.weights.size, float(self.setup.intercept))
        columns = np.vstack([state.columns.dense, ones])
        hessian = self.loss.hessian(state.coef @ columns, columns)
        to_contrasts = np.kron(helmert(self.loss.n_classes), np.eye(len(columns)))
        return to_contrasts.T @ hessian @ to_contrasts

    def _hessian_price(self, block: Block) -> float:
        """Return the work of `_form_hessian`, or infinity if it would not pay."""
        nobs = self.rows.weights.size
        size = self.loss.n_classes * (block.groups.width.size + 1)
        largest = min(LARGEST_HESSIAN, nobs / ROWS_PER_COEFFICIENT)
        if size > largest or not block.columns.dense.size:
            return np.inf
        return CALL_COST + size * (size / 4 + 40) * (nobs + 4 * size)

    def _stop(self, status: int, alpha: float) -> Stop:
        if status == SATURATED:
            event = (
                "the classes are separated, or nearly: the deviance fell under "
                f"{100 * self.share:g}% of the null deviance"
            )
            return Stop.at(alpha, "saturated", event)
        advice = "; a larger gamma or a ridge part steadies the fit"
        return Stop.at(alpha, "no_fixed_point", "no fixed point was found", advice)

    def _new_state(self, block: Block, start: Start, alpha: float) -> ClassState:
        """Return the state at `start`, with the solution before it if that is known."""
        groups = with_intercept(block.groups)
        size, is_null = groups.width.size, not np.any(start.intercept)
        coef, previous, gradient, diagonal, packed = np.zeros(
            (5, self.origin.size, size)
        )
        coef[:, :-1] = start.coef
        coef[:, -1] = self.origin if is_null and not coef.any() else start.intercept
        progress = ClassProgress.new(
            is_ridge=self.setup.is_ridge,
            steps=-1,
            damping=LEAST_DAMPING,
            wasted_work=self.wasted_work,
            hessian_price=self._hessian_price(block),
        )
        if last := np.count_nonzero(self.alphas > alpha):
            progress.last_alpha = self.alphas[last - 1]
        if last > 1:
            before = self.coefs[last - 2]
            previous[:, : before.shape[1] - 1] = before[:, :-1]
            previous[:, -1] = before[:, -1]
            progress.last_fall = np.log(self.alphas[last - 2] / progress.last_alpha)
        return ClassState(
            columns=block.columns,
            groups=groups,
            rows=self.rows,
            coef=coef,
            previous=previous,
            gradient=gradient,
            diagonal=diagonal,
            hessian=self.hessian if len(self.hessian) == coef.size else NO_HESSIAN,
            is_watched=coef.any(axis=0),
            length=np.zeros(size),
            curvature=np.ones(size),
            held=np.zeros((2, size)),
            wanted=np.zeros((2, size)),
            last_gap=np.zeros(size),
            slots=np.zeros(size, np.int64),
            packed=packed,
            image=np.zeros(coef.size),
            links=np.zeros((math.comb(len(coef), 2), size)),
            graph=np.zeros((len(coef), len(coef))),
            progress=progress,
        )
