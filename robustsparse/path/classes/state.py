"""The state of the multinomial solver, and the operations that read the rows.

Arrays have a row for each class. Those that follow the block's columns have one entry
more, the last, for the intercept. A list of `slots` holds whole groups, and ends with
the intercept too.
"""

import math
from typing import NamedTuple

from robustsparse.arrays import Bools, Floats, Ints
from robustsparse.linalg.elementary import exp, log
from robustsparse.linalg.vectors import add_multiple
from robustsparse.path.blocks import PANEL, Columns, add_columns, correlate_each
from robustsparse.path.panels import measure, total
from robustsparse.penalties.regularizer import Groups, is_blocked
from robustsparse.runtime.jit import bundle, leaf, scalar
from robustsparse.runtime.scalars import Scalars

# The diagonal only scales steps, and stays positive as probabilities reach 0 or 1.
LEAST_CURVATURE = 1e-4
# The entries of the columns that stay in cache while every class uses them.
CACHED = 2**12
# After this many slow steps, an alpha is finished without the stored Hessian.
MOST_SLOW_STEPS = 3


class ClassProgress(Scalars):
    """The numbers by which the solver steers."""

    loss: float
    least_loss: float  # Under it, a fit is saturated.
    is_ridge: int  # 1 if the penalty is a pure ridge, which ignores the curvature.
    steps: int  # At this alpha; negative before it is begun.
    last_alpha: float
    last_fall: float  # In log alpha, from `previous` to the last solution; else 0.
    damping: float
    relaxation: float
    work: float  # Multiplications since the kernel was called.
    slow_steps: int  # Those at this alpha that the stored Hessian served badly.
    wasted_work: float  # What a new Hessian might have saved.
    hessian_price: float  # The work of forming one; infinite if it is too large.


@bundle
class ClassRows(NamedTuple):
    """The response, and the loss's derivatives at the last point evaluated."""

    response: Floats
    weights: Floats
    has_intercept: bool
    linear: Floats  # Also scratch, once the loss is known.
    mean: Floats
    score: Floats
    working: Floats  # The diagonal of each row's Hessian, floored.
    scratch: Floats  # Two values per row.


@bundle
class ClassState(NamedTuple):
    """All that the kernel needs to carry on after it has returned."""

    columns: Columns
    groups: Groups
    rows: ClassRows
    coef: Floats
    previous: Floats  # The solution before the last.
    gradient: Floats
    diagonal: Floats  # Of the Hessian.
    hessian: Floats  # That of an earlier point, one class after another; or empty.
    is_watched: Bools  # Whether each evaluation finds a column's gradient.
    # The next have a value at each group's first column.
    length: Floats
    curvature: Floats
    held: Floats  # The slope and the ridge of the convex penalty that is being solved.
    wanted: Floats  # Those of the true penalty, at the present fit.
    last_gap: Floats
    slots: Ints  # Scratch.
    packed: Floats  # Scratch, by class and slot.
    image: Floats  # Scratch, by column of `hessian`.
    links: Floats  # Scratch, by pair of classes and slot.
    graph: Floats  # Scratch, by class and class.
    progress: ClassProgress


@scalar
def inner(left: Floats, right: Floats, first: int, width: int) -> float:
    """Return the inner product of a group's parts of two arrays."""
    result = 0.0
    for j in range(first, first + width):
        for k in range(left.shape[0]):
            result += left[k, j] * right[k, j]
    return result


@scalar
def length_of(values: Floats, first: int, width: int) -> float:
    """Return the length of a group's part of an array."""
    return math.sqrt(inner(values, values, first, width))


@scalar
def unblocked(state: ClassState, k: int, j: int, pull: float) -> float:
    """Return a pull on a coefficient, or zero if a bound takes it."""
    return 0.0 if is_blocked(state.groups, j, state.coef[k, j], pull) else pull


@scalar
def net_pull(state: ClassState, first: int, stiffness: float) -> float:
    """Return the length of a group's gradient, less its bounds' and a spring's pull."""
    coef, square = state.coef, 0.0
    for j in range(first, first + state.groups.width[first]):
        for k in range(coef.shape[0]):
            pull = unblocked(state, k, j, state.gradient[k, j] - stiffness * coef[k, j])
            square += pull * pull
    return math.sqrt(square)


@scalar
def panel_width(state: ClassState) -> int:
    """Return how many columns to use for every class before going on."""
    if state.columns.dense.shape[0] == 0:
        return state.slots.size
    return PANEL * max(CACHED // PANEL // state.rows.weights.size, 1)


@leaf
def predict(state: ClassState, slots: Ints, values: Floats) -> None:
    """Overwrite `linear` with the slots' columns times their `values`."""
    linear, last, step = state.rows.linear, slots.size - 1, panel_width(state)
    for k in range(linear.shape[0]):
        row, level = linear[k], values[k, last]
        for i in range(row.size):
            row[i] = level
    for a in range(0, last, step):
        b = min(a + step, last)
        for k in range(linear.shape[0]):
            row = linear[k]
            shift = add_columns(state.columns, slots[a:b], values[k, a:b], row)
            if shift != 0.0:
                for i in range(row.size):
                    row[i] += shift
    state.progress.work += linear.size * (slots.size + 20)


@leaf
def correlate(state: ClassState, slots: Ints, vectors: Floats, out: Floats) -> None:
    """Fill `out` with the products of the slots' columns and each class's vector."""
    last, step = slots.size - 1, panel_width(state)
    for k in range(vectors.shape[0]):
        out[k, last] = total(vectors[k])
    for a in range(0, last, step):
        b = min(a + step, last)
        for k in range(vectors.shape[0]):
            chosen = slots[a:b]
            correlate_each(state.columns, chosen, vectors[k], out[k, last], out[k, a:b])
    for k in range(vectors.shape[0]):
        out[k, last] *= state.rows.has_intercept
    state.progress.work += vectors.size * slots.size


@leaf
def list_watched(state: ClassState, watched: bool) -> int:
    """Fill the slots with the columns that are watched, or are not; count them."""
    slots, count = state.slots, 0
    for j in range(slots.size):
        slots[count] = j
        count += state.is_watched[j] == watched or j == slots.size - 1
    return count


@leaf
def evaluate(state: ClassState) -> None:
    """Find the loss at the coefficients, and its derivatives in each row."""
    coef, slots, count = state.coef, state.slots, 0
    for j in range(slots.size):
        if j == slots.size - 1 or (state.is_watched[j] and inner(coef, coef, j, 1) > 0):
            for k in range(coef.shape[0]):
                state.packed[k, count] = coef[k, j]
            slots[count] = j
            count += 1
    predict(state, slots[:count], state.packed)

    response, weights, _, linear, mean, score, working, scratch = state.rows
    top, sums, loss = scratch[0], scratch[1], 0.0
    for i in range(top.size):
        top[i], sums[i] = linear[0, i], 0.0
    for k in range(1, linear.shape[0]):
        for i in range(top.size):
            top[i] = linear[k, i] if linear[k, i] > top[i] else top[i]
    for k in range(linear.shape[0]):
        logits, odds = linear[k], mean[k]
        for i in range(top.size):
            odds[i] = exp(logits[i] - top[i])
            sums[i] += odds[i]
            loss += weights[i] * (top[i] - logits[i]) * (response[i] == k)
    for i in range(top.size):
        loss += weights[i] * log(sums[i])
        sums[i] = 1.0 / sums[i]
    for k in range(linear.shape[0]):
        means, scores, curvatures = mean[k], score[k], working[k]
        for i in range(top.size):
            means[i] *= sums[i]
        for i in range(top.size):
            scores[i] = weights[i] * ((response[i] == k) - means[i])
            variance = means[i] * (1.0 - means[i])
            floored = variance if variance > LEAST_CURVATURE else LEAST_CURVATURE
            curvatures[i] = weights[i] * floored
    state.progress.loss = loss


@leaf
def differentiate(state: ClassState) -> None:
    """Find the gradient and the diagonal of the watched columns, after `evaluate`."""
    rows, slots, step = state.rows, state.slots, panel_width(state)
    last = list_watched(state, True) - 1
    products, squares = state.packed[0], state.packed[1]
    for a in range(0, last, step):
        chosen = slots[a : min(a + step, last)]
        for k in range(rows.score.shape[0]):
            score, working = rows.score[k], rows.working[k]
            measure(state.columns, chosen, score, working, products, squares)
            for slot in range(chosen.size):
                state.gradient[k, chosen[slot]] = products[slot]
                state.diagonal[k, chosen[slot]] = squares[slot]
    for k in range(rows.score.shape[0]):
        state.gradient[k, slots[last]] = total(rows.score[k]) * rows.has_intercept
        state.diagonal[k, slots[last]] = total(rows.working[k])


@leaf
def scan(state: ClassState) -> None:
    """Find the gradient of the columns that are not watched, after `evaluate`."""
    count = list_watched(state, False)
    correlate(state, state.slots[:count], state.rows.score, state.packed)
    for k in range(state.packed.shape[0]):
        for slot in range(count):
            state.gradient[k, state.slots[slot]] = state.packed[k, slot]


@scalar
def trusts_hessian(state: ClassState) -> bool:
    """Tell whether a stored Hessian stands for the true one."""
    return (state.hessian.size > 0) & (state.progress.slow_steps < MOST_SLOW_STEPS)


@leaf
def multiply_stored(
    state: ClassState, slots: Ints, values: Floats, out: Floats
) -> None:
    """Do `multiply_hessian` with the stored matrix, which reads no rows."""
    image, size = state.image, state.slots.size
    for j in range(image.size):
        image[j] = 0.0
    for k in range(values.shape[0]):
        for slot in range(slots.size):
            row = state.hessian[k * size + slots[slot]]
            add_multiple(values[k, slot], row, image, image.size)
    for k in range(values.shape[0]):
        for slot in range(slots.size):
            out[k, slot] = image[k * size + slots[slot]]
    state.progress.work += image.size * values.shape[0] * slots.size


@leaf
def multiply_hessian(
    state: ClassState, slots: Ints, values: Floats, out: Floats
) -> None:
    """Fill `out` with the loss's Hessian in the slots, times their `values`."""
    if trusts_hessian(state):
        multiply_stored(state, slots, values, out)
        return
    predict(state, slots, values)
    rows = state.rows
    state.progress.wasted_work += 2.0 * rows.linear.size * (slots.size + 10)
    center, weights = rows.scratch[0], rows.weights
    for i in range(center.size):
        center[i] = 0.0
    for k in range(values.shape[0]):
        moves, means = rows.linear[k], rows.mean[k]
        for i in range(center.size):
            center[i] += means[i] * moves[i]
    for k in range(values.shape[0]):
        moves, means = rows.linear[k], rows.mean[k]
        for i in range(center.size):
            moves[i] = weights[i] * means[i] * (moves[i] - center[i])
    correlate(state, slots, rows.linear, out)
