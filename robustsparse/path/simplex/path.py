"""The check loss along a stretch of alphas, each from the basis of the one before."""

from typing import NamedTuple

from robustsparse.arrays import Floats, Ints
from robustsparse.path.blocks import Block, Groups
from robustsparse.path.simplex.screening import (
    State,
    begin,
    improve,
    settle,
)
from robustsparse.path.simplex.state import OPTIMAL, PAUSED, STALE, Rows, Terms
from robustsparse.penalties.thresholds import Shape, derivative
from robustsparse.runtime.bundles import bundle
from robustsparse.runtime.jit import kernel, leaf

# Positions in `progress`: the alphas solved, the steps taken at the next one,
# its stage, and the multiplications so far.
DONE, STEPS, STAGE, WORK = range(4)
# The basis may be far from the start of a stretch. While it is RETURNING to the first
# tangent's optimum, no other tangent may be taken.
NEW, RETURNING, SOLVING = range(3)


@bundle
class SimplexOutput(NamedTuple):
    """Output, with a row per alpha; `coefs` has the start in a row before those."""

    coefs: Floats
    losses: Floats
    scores: Floats
    progress: Ints


@kernel
def follow(
    state: State,
    block: Block,
    alphas: Floats,
    ridge: float,
    shape: Shape,
    max_steps: int,
    budget: float,
    patience: float,
    out: SimplexOutput,
) -> int:
    """Solve alphas until none is left or `budget` is spent, and then return OPTIMAL.

    After any other status, call it again. It pauses after `patience` multiplications.
    `ridge` multiplies the penalty's l2 part.
    """
    progress, is_concave = out.progress, shape.concavity > 0.0
    pause = progress[WORK] + patience
    settle(block.columns, state, True)
    while progress[DONE] < alphas.size:
        index = progress[DONE]
        if progress[STAGE] == NEW:
            if progress[WORK] > budget:
                break
            alpha, last = alphas[index], out.coefs[index]
            _set_penalty(state.terms, block.groups, alpha, alpha * ridge, last, shape)
            begin(state)
            progress[STEPS] = 0
            progress[STAGE] = RETURNING if is_concave and index == 0 else SOLVING
            if ridge > 0.0:
                return STALE
        status = OPTIMAL
        if progress[STEPS] < max_steps:
            reweight = is_concave and progress[STAGE] == SOLVING
            status, steps, work = improve(
                block.columns, state, shape, reweight, progress[STEPS], max_steps
            )
            progress[STEPS] += steps
            progress[WORK] += work
        if status == OPTIMAL and progress[STAGE] == RETURNING:
            progress[STEPS], progress[STAGE] = 0, SOLVING
        elif status == OPTIMAL:
            out.losses[index] = _record(state.rows, out.scores[index])
            for j in range(state.terms.exact.size):
                out.coefs[index + 1, j] = state.terms.exact[j]
            progress[DONE], progress[STAGE] = index + 1, NEW
        elif status >= STALE:
            return status
        elif progress[WORK] > pause:
            return PAUSED
    return OPTIMAL


@leaf
def _set_penalty(
    terms: Terms, groups: Groups, l1: float, l2: float, coef: Floats, shape: Shape
) -> None:
    """Set the penalty's strengths, and replace its l1 part by the tangent at `coef`."""
    for j in range(1, coef.size):
        terms.l1[j] = l1 * groups.l1_weight[j - 1]
        terms.l2[j] = l2 * groups.l2_weight[j - 1]
        terms.slope[j] = derivative(abs(coef[j]), terms.l1[j], shape)


@leaf
def _record(rows: Rows, scores: Floats) -> float:
    """Fill `scores` with a subgradient, and return the loss."""
    loss = 0.0
    for i in range(scores.size):
        upper, score = rows.q * rows.weights[i], rows.score[i]
        lower = upper - rows.weights[i]
        scores[i] = upper if score > upper else (lower if score < lower else score)
        loss += (rows.target[i] - rows.jitter[i] - rows.fitted[i]) * scores[i]
    return loss
