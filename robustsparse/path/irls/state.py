"""The state of the IRLS solver, and the operations that read the rows."""

import math
from typing import NamedTuple

from robustsparse.arrays import Floats, Ints
from robustsparse.losses.derivatives import Derivatives, Response
from robustsparse.losses.registry import derivatives
from robustsparse.path.blocks import Block
from robustsparse.path.descent.newton import forget_factor
from robustsparse.path.descent.screening import Screen, activate, scan, scan_limit
from robustsparse.path.descent.subproblem import Subproblem
from robustsparse.path.irls.anderson import COEF, CURVATURE, GRADIENT, History
from robustsparse.path.irls.surrogate import Surrogate, set_feedback
from robustsparse.path.panels import combine, mean_curvature, measure, total
from robustsparse.penalties.regularizer import Regularizer
from robustsparse.runtime.jit import bundle, leaf
from robustsparse.runtime.scalars import Scalars

# What `widen` did about the violators.
TOOK_ALL, TOOK_SOME, LACKS_ROOM = range(3)


class IRLSProgress(Scalars):
    """The numbers by which the solver steers."""

    loss: float  # At the newest point.
    n_points: int  # In the history; 0 asks for a fresh start.
    steps: int  # At this alpha.
    last_alpha: float
    hessian_age: int  # In steps; a negative age asks for a new Hessian.
    wasted_work: float  # What a new Hessian might have saved.
    drift: float  # How far the coefficients have moved since the Hessian was taken.
    travel: float  # How far the scores have moved.
    least_loss: float  # Under it, a fit is saturated.
    saturated_steps: int  # In a row.
    crowd: float  # The limits of `is_chasing`: a number of columns, and a distance.
    stride: float


@bundle
class IRLSState(NamedTuple):
    """All that the kernel needs to carry on after it has returned."""

    q: Subproblem
    screen: Screen
    surrogate: Surrogate
    history: History
    at: Derivatives  # The last point evaluated.
    linear: Floats
    last_fit: Floats  # The last solution's `linear`, if the fit may chase; else empty.
    scanned: Floats  # The scores when the columns outside were last looked at.
    chosen: Ints  # Scratch, per slot.
    values: Floats  # Scratch, per slot.
    progress: IRLSProgress


@leaf
def predict(state: IRLSState, block: Block, point: Floats) -> None:
    """Overwrite `state.linear` with a point's linear predictor."""
    count = 0
    for slot in range(state.q.counts.slots):
        if point[COEF, 1 + slot] != 0.0:
            state.chosen[count] = state.screen.column[slot]
            state.values[count] = point[COEF, 1 + slot]
            count += 1
    chosen = state.chosen[:count]
    combine(block.columns, chosen, state.values, point[COEF, 0], state.linear)


@leaf
def differentiate(
    state: IRLSState, block: Block, response: Response, point: Floats, first: int
) -> None:
    """Fill a point's gradient and curvature from slot `first` on, from `state.at`."""
    q, weights = state.q, state.at.working
    size, curvature = q.counts.slots, point[CURVATURE, 1:]
    if response.traits.least_curvature > 0.0:
        floored, row_weights = state.linear, response.weights
        for i in range(weights.size):
            least = response.traits.least_curvature * row_weights[i]
            floored[i] = weights[i] if weights[i] > least else least
        weights = floored
    chosen, gradient = state.screen.column[first:size], point[GRADIENT, 1 + first :]
    measure(block.columns, chosen, state.at.score, weights, gradient, curvature[first:])
    for slot in range(first, size):
        width = q.groups.width[slot]
        _, mean = mean_curvature(curvature, slot, width)
        for j in range(slot, slot + width):
            curvature[j] = mean if response.rescales_penalty else 1.0


@leaf
def evaluate(
    state: IRLSState, block: Block, response: Response, point: Floats
) -> float:
    """Return the loss at a point's coefficients, and fill in the rest of it."""
    predict(state, block, point)
    loss = derivatives(response, state.linear, state.at)
    point[GRADIENT, 0] = total(state.at.score) if state.surrogate.has_intercept else 0.0
    differentiate(state, block, response, point, 0)
    return loss


@leaf
def renew_hessian(
    state: IRLSState,
    block: Block,
    response: Response,
    point: Floats,
    penalty: Regularizer,
) -> None:
    """Take the Hessian at a point from now on; its rows are left to fill."""
    predict(state, block, point)
    derivatives(response, state.linear, state.surrogate.at)
    state.surrogate.diagonal.mass = total(state.surrogate.at.working)
    set_feedback(state.q, state.surrogate, response, point, penalty)
    forget_factor(state.q)
    state.q.counts.filled = state.progress.hessian_age = 0
    state.progress.wasted_work = state.progress.drift = 0.0


@leaf
def widen(
    state: IRLSState,
    block: Block,
    response: Response,
    alpha: float,
    tolerance: float,
    thorough: bool,
) -> int:
    """Activate the worst violators outside the working set, and say how that went.

    The newest point must be the last that was evaluated.
    """
    q, screen, history, score = state.q, state.screen, state.history, state.at.score
    first = q.counts.slots
    if first == block.groups.width.size:
        return TOOK_ALL
    moved, weights, scanned = 0.0, response.weights, state.scanned
    for i in range(score.size):
        change = (score[i] - scanned[i]) * (1.0 / tolerance)
        moved += change * change / (weights[i] + 1e-300)
        scanned[i] = score[i]
    state.progress.travel += tolerance * math.sqrt(moved)
    travel, limit = state.progress.travel, scan_limit(q)
    found = scan(
        block, screen, score, total(score), travel, alpha, tolerance, limit, thorough
    )
    placed = 0
    while placed < found and activate(q, block, screen, screen.waiting[placed]):
        placed += 1
    if placed > 0:
        point = history.points[history.ages[0]]
        differentiate(state, block, response, point, first)
        for older in history.points:
            for j in range(1 + first, 1 + q.counts.slots):
                older[COEF, j], older[GRADIENT, j] = 0.0, point[GRADIENT, j]
                older[CURVATURE, j] = point[CURVATURE, j]
    if placed < found:
        return LACKS_ROOM
    return TOOK_SOME if found == limit else TOOK_ALL


@leaf
def is_saturated(state: IRLSState) -> bool:
    """Tell whether the fit has passed its least loss, or the risks near underflow."""
    saturated = state.progress.loss < state.progress.least_loss
    at_risk = state.at.at_risk
    # Risks this far apart may be an outlier's doing, unless the model is also large.
    least_risk = 1e-30 if 10 * state.q.counts.entered > at_risk.size else 1e-100
    for risk in at_risk:
        saturated |= risk < least_risk
    return saturated


@leaf
def keep_as_last_fit(state: IRLSState) -> None:
    """Measure strides from the point that was last evaluated."""
    for i in range(state.last_fit.size):
        state.last_fit[i] = state.linear[i]


@leaf
def is_chasing(state: IRLSState, response: Response) -> bool:
    """Tell whether a crowded fit has taken a long stride towards a far response."""
    stride, last_fit, strode = state.progress.stride, state.last_fit, False
    for i in range(last_fit.size):
        gap, move = response.endog[i] - last_fit[i], state.linear[i] - last_fit[i]
        towards = move if gap > 0.0 else -move
        strode |= towards > stride and abs(gap) > 2 * stride and response.weights[i] > 0
    if not strode:
        return False
    selected = 0
    for j in range(state.q.counts.slots):
        selected += state.q.coef[j] != 0.0 and state.q.groups.l1_weight[j] > 0.0
    return selected > state.progress.crowd
