"""The check loss along a segment of alphas, each from the basis of the one before."""

from typing import NamedTuple

from robustsparse.arrays import Floats
from robustsparse.path.hybrid_columns import HybridColumns
from robustsparse.path.simplex.columns import correlate
from robustsparse.path.simplex.screening import SimplexState, begin, improve, settle
from robustsparse.path.simplex.state import (
    CROWDED,
    OPTIMAL,
    PAUSED,
    STALE,
    ColumnState,
)
from robustsparse.penalties.regularizer import Groups
from robustsparse.penalties.thresholds import Shape, derivative, is_concave
from robustsparse.runtime.jit import bundle, kernel, leaf
from robustsparse.runtime.scalars import Scalars

# The basis may be far from the start of a segment. While it is RETURNING to the first
# tangent's optimum, no other tangent may be taken.
NEW, RETURNING, SOLVING = range(3)


class SimplexProgress(Scalars):
    """How far the kernel has got."""

    done: int  # The alphas solved.
    steps: int  # Those taken at the next alpha.
    stage: int
    work: int  # The multiplications so far.


@bundle
class SimplexOutput(NamedTuple):
    """Output, with a row per alpha; `coefs` has the start in a row before those.

    `gradients` has columns only if it is wanted, and then `scores` has a single row.
    """

    coefs: Floats
    losses: Floats
    scores: Floats
    gradients: Floats
    progress: SimplexProgress


@kernel
def follow(
    state: SimplexState,
    columns: HybridColumns,
    groups: Groups,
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
    progress, concave = out.progress, is_concave(shape)
    pause = progress.work + patience
    settle(columns, state, True)
    while progress.done < alphas.size:
        index = progress.done
        if progress.stage == NEW:
            if progress.work > budget:
                break
            alpha, last = alphas[index], out.coefs[index]
            _set_penalty(state.terms, groups, alpha, alpha * ridge, last, shape)
            begin(state)
            progress.steps = 0
            progress.stage = RETURNING if concave and index == 0 else SOLVING
            if ridge > 0.0:
                return STALE
            if state.outlook.leaps and progress.stage == SOLVING:
                return CROWDED
        status = OPTIMAL
        if progress.steps < max_steps:
            reweight = concave and progress.stage == SOLVING
            status, steps, work = improve(
                columns, state, shape, reweight, progress.steps, max_steps
            )
            progress.steps += steps
            progress.work += work
        if status == OPTIMAL and progress.stage == RETURNING:
            progress.steps, progress.stage = 0, SOLVING
        elif status == OPTIMAL:
            _record(columns, state, index, out)
            progress.done, progress.stage = index + 1, NEW
        elif status == CROWDED or status >= STALE:
            return status
        elif progress.work > pause:
            return PAUSED
    return OPTIMAL


@leaf
def _set_penalty(
    terms: ColumnState, groups: Groups, l1: float, l2: float, coef: Floats, shape: Shape
) -> None:
    """Set the penalty's strengths, and replace its l1 part by the tangent at `coef`."""
    for j in range(1, coef.size):
        terms.l1[j] = l1 * groups.l1_weight[j - 1]
        terms.l2[j] = l2 * groups.l2_weight[j - 1]
        terms.slope[j] = derivative(abs(coef[j]), terms.l1[j], shape)


@leaf
def _record(
    columns: HybridColumns, state: SimplexState, index: int, out: SimplexOutput
) -> None:
    """Fill in a solution, with its loss and a subgradient."""
    rows, terms, gradient = state.rows, state.terms, out.gradients[index]
    for j in range(terms.exact.size):
        out.coefs[index + 1, j] = terms.exact[j]
    if state.outlook.is_still and index > 0 and gradient.size > 0:
        # Only the pinned rows' scores can have changed, and the state allows for those.
        out.losses[index] = out.losses[index - 1]
        for j in range(gradient.size):
            gradient[j] = terms.gradient[j]
        return
    scores, loss, total = out.scores[index % len(out.scores)], 0.0, 0.0
    for i in range(scores.size):
        upper, score = rows.q * rows.weights[i], rows.score[i]
        lower = upper - rows.weights[i]
        scores[i] = upper if score > upper else (lower if score < lower else score)
        loss += (rows.target[i] - rows.jitter[i] - rows.fitted[i]) * scores[i]
        total += scores[i]
    out.losses[index] = loss
    for j in range(gradient.size):
        gradient[j] = correlate(columns, j, scores, total)
