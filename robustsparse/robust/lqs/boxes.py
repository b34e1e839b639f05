"""Branch and bound on the slopes, to decide if q rows fit within a target.

A fit is a point v of d + 1 homogeneous coordinates, the last of which is not negative,
and an intercept a for each level of one factor. Row i is within a target t when
|v @ lines[:, i] - a| <= t v[d].

Over a box of points, a row's product is `values` give or take `widths`, so the row
allows an interval of intercepts. The most intervals that overlap bound a level's
inliers, and the levels' counts add. The intercepts that can still reach q become the
box's new range, so those need almost no branching.

Each box on the stack owns a run of a shared pool, which lists the rows that it has not
decided, level by level.
"""

from typing import NamedTuple

import numpy as np

from robustsparse.arrays import Floats, Ints
from robustsparse.proofs.statuses import EXHAUSTED, FOUND, OPEN, STALLED
from robustsparse.proofs.sweep import REACH, SAFETY, SMALLEST_SIDE
from robustsparse.robust.lqs.chebyshev import NEGLIGIBLE, ROUNDING
from robustsparse.robust.lqs.overlaps import BINS, count_at_ends, count_in_bins
from robustsparse.runtime.jit import bundle, inlined, kernel, leaf

# The rows that vote on the side to halve.
VOTERS = 8
# The steps that a box counts for, each of its rows, and the bins of one level.
BOX_STEPS = 400
ROW_STEPS = 2
BIN_STEPS = 80
# A level is counted pair by pair if it has this few rows, or if it has at most
# `SOME_ROWS` and bins would be wider than a row's uncertainty.
FEW_ROWS = 8
SOME_ROWS = 64
# A range of intercepts may be halved once it is this many times a row's uncertainty.
WIDE_RANGE = 24
# The counting is repeated on narrower ranges if it came within this many rows.
NEAR_MISS = 3
# A survey draws from Lehmer's generator, always from the same seed.
MULTIPLIER, MODULUS = 48_271, 2**31 - 1


@bundle
class Slab(NamedTuple):
    """The question put to the boxes. Rows are sorted by their `levels`.

    A clash is a set of rows that no fit has all within the target. `clashing` lists
    some that share no row, and `clash_edges` has where each starts and the last ends.
    `enough` lies a little above the target, so that the halving ends.
    """

    lines: Floats
    levels: Ints
    has_intercept: bool
    keep: int
    clashing: Ints
    clash_edges: Ints
    target: float
    enough: float


@bundle
class Stack(NamedTuple):
    """The boxes still to be searched, and the pool of their undecided rows."""

    boxes: Floats  # the axes of the point, and then the intercepts
    edges: Ints  # where each level's rows start in the pool, and the last one's end
    inside: Ints  # by level, the rows within the target all over the box
    most: Ints  # by level, the most rows that any one intercept has
    rows: Ints
    values: Floats
    widths: Floats


@bundle
class Half(NamedTuple):
    """Scratch for half of a box, with the parent's rows in their order."""

    box: Floats
    most: Ints
    values: Floats
    widths: Floats
    guess: Floats  # the half's centre, with the most promising intercepts
    counts: Ints  # by level, the rows in each cell of intercepts
    cells: Floats  # by level, the left and the right ends of those cells
    n_cells: Ints
    steps: Ints  # one number: the steps of counting since it was last cleared


@bundle
class Survey(NamedTuple):
    """A sample of the boxes, whose weighted steps estimate those of a whole search.

    Most of the work can lie in a small region round the best fit, so the strata are by
    volume and by ring of distance from it. A stratum gives about `size` boxes each time
    that its total grows by a factor of e. An infinite size keeps every box.
    """

    size: float
    weights: Floats  # by place on the stack, the boxes that it stands for
    totals: Floats  # by halving of the volume and by ring, the boxes so far


@leaf
def is_sampled(survey: Survey, top: int, box: Floats, d: int, uniform: float) -> bool:
    """Tell whether to search a box, which then stands for those passed over."""
    if survey.size == np.inf:
        return True
    square, volume, (depths, rings) = 1e-9, 1.0, survey.totals.shape
    for j in range(d + 1):
        square += (j < d) * box[0, j] * box[0, j]
        volume *= box[1, j] / REACH if box[1, j] else 1.0
    ring = min(max(int(rings / 2 + 2 * np.log2(square)), 0), rings - 1)
    totals = survey.totals[min(int(0.5 - np.log2(volume + 1e-300)), depths - 1)]
    weight = survey.weights[top]
    totals[ring] += weight
    survey.weights[top] = max(weight, totals[ring] / survey.size)
    return bool(uniform * survey.weights[top] < weight)


@leaf
def lacks_rank(slab: Slab, stack: Stack, top: int, free: Floats) -> tuple[bool, int]:
    """Tell whether a box's undecided rows leave a slope undetermined.

    Also returns the steps spent on rows that add no rank, as most do among dummies.
    Overwrites `free`, (d + 1, d), with directions that the rows do not feel.
    """
    lines, edges = slab.lines, stack.edges[top]
    d = left = lines.shape[0] - 1
    for k in range(d):
        for j in range(d):
            free[k, j] = j == k
    reach, steps = free[d], 0
    for i in range(edges[0], edges[-1]):
        row, pivot, length = stack.rows[i], 0, 0.0
        first = stack.rows[edges[slab.levels[row]]]  # It determines the intercept.
        for k in range(left):
            reach[k] = 0.0
            for j in range(d):
                change = lines[j, row] - slab.has_intercept * lines[j, first]
                reach[k] += free[k, j] * change
                length += abs(free[k, j] * change)
            pivot = k if abs(reach[k]) > abs(reach[pivot]) else pivot
        if abs(reach[pivot]) > NEGLIGIBLE + ROUNDING * length:
            left -= 1
            if left == 0:
                return False, steps
            for j in range(d):
                direction = free[pivot, j] / reach[pivot]
                for k in range(left + 1):
                    free[k, j] -= reach[k] * direction
                free[pivot, j] = free[left, j]
        else:
            steps += left * d
    return True, steps


@leaf
def is_split(stack: Stack, top: int, level: int) -> bool:
    """Tell whether no one intercept can have all the rows that a level has left."""
    size = stack.edges[top, level + 1] - stack.edges[top, level]
    return bool(stack.inside[top, level] + size > stack.most[top, level])


@leaf
def is_counted(slab: Slab, stack: Stack, top: int, row: int) -> bool:
    """Tell whether a row is sure to be among those that its level's count holds."""
    box, d, level = stack.boxes[top], slab.lines.shape[0] - 1, slab.levels[row]
    if is_split(stack, top, level):
        return False
    value, width = -box[0, d + 1 + level], box[1, d + 1 + level]
    for j in range(d + 1):
        value += box[0, j] * slab.lines[j, row]
        width += box[1, j] * abs(slab.lines[j, row])
    return bool(abs(value) - width <= slab.target * (box[0, d] + box[1, d]))


@leaf
def needs_clash(slab: Slab, stack: Stack, top: int) -> bool:
    """Tell whether a box has under q rows, once each clash in it has cost one."""
    edges, spare = slab.clash_edges, -slab.keep
    for most in stack.most[top]:
        spare += most
    for clash in range(edges.size - 1):
        if not 0 <= spare < edges.size - 1 - clash:
            break
        i = edges[clash]
        while i < edges[clash + 1] and is_counted(slab, stack, top, slab.clashing[i]):
            i += 1
        spare -= i == edges[clash + 1]
    return spare < 0


@leaf
def choose_side(slab: Slab, stack: Stack, top: int, votes: Floats) -> tuple[int, float]:
    """Return the axis that adds most to the undecided rows' widths, and a usual width.

    It is an intercept only if counting has failed to narrow one that matters.
    """
    lines, radii, edges = slab.lines, stack.boxes[top, 1], stack.edges[top]
    d, girth, usual, voters = lines.shape[0] - 1, 0.0, 0.0, 0
    for j in range(d + 1):
        votes[j] = 0.0
        girth += radii[j]
    for i in range(edges[0], edges[-1], 1 + (edges[-1] - edges[0]) // VOTERS):
        row = np.uint64(stack.rows[i])
        # A row that only its intercept leaves undecided has little say.
        floor = radii[d + 1 + slab.levels[row]] / 4 + slab.target * radii[d] + 1e-200
        weight = 1.0 / (stack.widths[i] + floor)
        for j in range(d + 1):
            votes[j] += abs(lines[j, row]) * weight
        votes[d] += slab.target * weight
        usual, voters = usual + min(stack.widths[i], girth), voters + 1
    usual = usual / voters if voters else girth
    chosen, best = d, 0.0
    for j in range(d + 1):
        if (votes[j] + (voters == 0)) * radii[j] > best:
            chosen, best = j, (votes[j] + (voters == 0)) * radii[j]

    widest, is_unbounded = WIDE_RANGE * usual, stack.boxes[top, 0, d] == radii[d]
    for level in range(edges.size - 1):
        if radii[d + 1 + level] > widest:
            matters = is_unbounded
            for row in slab.clashing:
                matters |= slab.levels[row] == level
            size = edges[level + 1] - edges[level]
            if size > SOME_ROWS or (matters and is_split(stack, top, level)):
                chosen, widest = d + 1 + level, radii[d + 1 + level]
    return chosen, usual


@leaf
def narrow(slab: Slab, stack: Stack, top: int, half: Half, usual: float) -> int:
    """Count each level's overlaps, and shrink its range of intercepts.

    Returns the rows that the half has to spare; it is empty if that is negative.
    """
    box, edges, d = half.box, stack.edges[top], slab.lines.shape[0] - 1
    outer, spare = slab.target * (box[0, d] + box[1, d]), -slab.keep
    for level in range(half.most.size):
        start, end = edges[level] - edges[0], edges[level + 1] - edges[0]
        values, widths = half.values[start:end], half.widths[start:end]
        center, radius = box[0, d + 1 + level], box[1, d + 1 + level]
        counts, cells = half.counts[level], half.cells[level]
        is_coarse = radius > BINS / 2 * usual
        if end - start <= (SOME_ROWS if is_coarse else FEW_ROWS):
            size = count_at_ends(values, widths, outer, center, radius, counts, cells)
            half.steps[0] += (values.size + 2) * (values.size + 24) // 4
        else:
            size = count_in_bins(values, widths, outer, center, radius, counts, cells)
            half.steps[0] += BIN_STEPS + values.size // 2
        fullest, most = 0, 0
        for k in range(size):
            if counts[k] > most:
                fullest, most = k, counts[k]
        half.n_cells[level] = size
        half.most[level] = stack.inside[top, level] + most
        left, right = cells[0, fullest], cells[1, fullest]
        half.guess[d + 1 + level] = left + min((right - left) / 2, usual)
        spare += half.most[level]
    if spare < 0:
        return spare

    for level in range(half.most.size):
        # Some optimum has full rank, and so an inlier in every level.
        least = max(half.most[level] - spare, 1) - stack.inside[top, level]
        counts, cells = half.counts[level], half.cells[level]
        low, high = np.inf, -np.inf
        for k in range(half.n_cells[level]):
            if counts[k] >= least:
                low, high = min(low, cells[0, k]), max(high, cells[1, k])
        if low > high:
            return -1
        radius = (high - low) / 2 + 1e-15 * (abs(low) + abs(high))
        if radius < box[1, d + 1 + level]:
            box[0, d + 1 + level], box[1, d + 1 + level] = (low + high) / 2, radius
    return spare


@leaf
def examine_half(
    slab: Slab,
    stack: Stack,
    top: int,
    half: Half,
    axis: int,
    shift: float,
    usual: float,
    slopes: Floats,
) -> int:
    """Fill in one half of a box, and return the rows that it has to spare."""
    box, start = stack.boxes[top], np.uint64(stack.edges[top, 0])
    for j in range(box.shape[1]):
        half.guess[j] = half.box[0, j] = box[0, j] + (j == axis) * shift
        half.box[1, j] = box[1, j] - (j == axis) * abs(shift)
    values, widths, radius = half.values, half.widths, abs(shift)
    half.steps[0] = 0
    for i in range(np.uint64(stack.edges[top, -1] - stack.edges[top, 0])):
        values[i] = stack.values[start + i] + shift * slopes[i]
        widths[i] = stack.widths[start + i] - radius * abs(slopes[i])
    spare = narrow(slab, stack, top, half, usual)
    if 0 <= spare < NEAR_MISS:
        spare = narrow(slab, stack, top, half, usual)
    return spare


@leaf
def guess_is_enough(slab: Slab, stack: Stack, top: int, half: Half) -> bool:
    """Tell whether the half's guess has q rows within the level that is enough."""
    edges, d = stack.edges[top], slab.lines.shape[0] - 1
    limit, count = slab.enough * half.guess[d], 0
    for level in range(half.most.size):
        values = half.values[edges[level] - edges[0] : edges[level + 1] - edges[0]]
        intercept = half.guess[d + 1 + level]
        count += stack.inside[top, level]
        for i in range(values.size):
            count += abs(values[i] - intercept) <= limit
    return count >= slab.keep


@leaf
def push_half(slab: Slab, stack: Stack, parent: int, child: int, half: Half) -> None:
    """Write half of a box at `child`, which is the box's own place or the next."""
    box, d = half.box, slab.lines.shape[0] - 1
    for j in range(box.shape[1]):
        stack.boxes[child, 0, j], stack.boxes[child, 1, j] = box[0, j], box[1, j]
    source, first = np.uint64(stack.edges[parent, 0]), np.uint64(0)
    end = source if child == parent else np.uint64(stack.edges[parent, -1])
    rows, values, widths = stack.rows, stack.values, stack.widths
    stack.edges[child, 0] = end
    for level in range(half.most.size):
        center, radius = box[0, d + 1 + level], box[1, d + 1 + level]
        outer = slab.target * (box[0, d] + box[1, d]) + radius
        inner = slab.target * (box[0, d] - box[1, d]) - radius
        last = np.uint64(stack.edges[parent, level + 1]) - source
        inside = stack.inside[parent, level]
        for i in range(first, last):
            value, width = half.values[i], half.widths[i]
            rows[end], values[end], widths[end] = rows[source + i], value, width
            sure = abs(value - center) + width < inner
            inside += sure
            end += np.uint64((abs(value - center) - width <= outer) > sure)
        first, stack.edges[child, level + 1] = last, end
        stack.inside[child, level], stack.most[child, level] = inside, half.most[level]


@leaf
def plant(slab: Slab, stack: Stack, box: Floats) -> None:
    """Make this box the only one on the stack, with every row undecided."""
    lines, nobs = slab.lines, slab.levels.size
    for j in range(box.shape[1]):
        stack.boxes[0, 0, j], stack.boxes[0, 1, j] = box[0, j], box[1, j]
    stack.edges[0, 0] = 0
    for i in range(nobs):
        stack.rows[i], stack.values[i], stack.widths[i] = i, 0.0, 0.0
        stack.edges[0, slab.levels[i] + 1] = i + 1
    for level in range(stack.most.shape[1]):
        stack.inside[0, level] = 0
        stack.most[0, level] = stack.edges[0, level + 1] - stack.edges[0, level]
    for j in range(lines.shape[0]):
        center, radius = box[0, j], box[1, j] + SAFETY * (abs(box[0, j]) + box[1, j])
        for i in range(nobs):
            stack.values[i] += center * lines[j, i]
            stack.widths[i] += radius * abs(lines[j, i])


@inlined
def new_half(axes: int, n_levels: int, nobs: int) -> Half:
    """Allocate the scratch for half of a box."""
    return Half(
        np.empty((2, axes)),
        np.empty(n_levels, np.int64),
        np.empty(nobs),
        np.empty(nobs),
        np.empty(axes),
        np.empty((n_levels, SOME_ROWS + 1), np.int64),
        np.empty((n_levels, 2, SOME_ROWS + 1)),
        np.empty(n_levels, np.int64),
        np.empty(1, np.int64),
    )


@kernel
def search_boxes(
    slab: Slab, stack: Stack, survey: Survey, hand: Floats, budget: int, point: Floats
) -> tuple[int, int, int, int, float]:
    """Halve the boxes of `hand` that `survey` samples, from the last.

    Stops after about `budget` steps. Returns the outcome, the numbers of boxes left in
    `hand` and on the stack, the steps taken, and those that they stand for. `FOUND`
    overwrites `point` with a better fit.
    """
    lines, axes, n_levels = slab.lines, hand.shape[2], stack.most.shape[1]
    d, nobs = lines.shape[0] - 1, lines.shape[1]
    slopes, votes, free = np.empty(nobs), np.empty(d + 1), np.empty((d + 1, d))
    below, above = new_half(axes, n_levels, nobs), new_half(axes, n_levels, nobs)
    waiting, top, steps, estimate, draw = len(hand), -1, 0, 0.0, 1
    while top >= 0 or waiting:
        if top < 0:
            waiting, top, steps = waiting - 1, 0, steps + lines.size // 2
            plant(slab, stack, hand[waiting])
            survey.weights[0] = 1.0
        start, end = stack.edges[top, 0], stack.edges[top, -1]
        if top + 1 == len(stack.boxes) or 2 * end - start > stack.rows.size:
            return OPEN, waiting, top + 1, steps, estimate
        draw = draw * MULTIPLIER % MODULUS
        if not is_sampled(survey, top, stack.boxes[top], d, draw / MODULUS):
            top -= 1
            continue
        before, steps = steps, steps + BOX_STEPS + ROW_STEPS * (end - start)
        # Without these two tests, dummies would leave endless thin strings of boxes:
        # along a flat optimum, and out to infinity. Some optimum has full rank.
        is_idle = needs_clash(slab, stack, top)
        if not is_idle and stack.boxes[top, 0, d] == stack.boxes[top, 1, d]:
            is_idle, spent = lacks_rank(slab, stack, top, free)
            steps += spent
        if is_idle:
            top -= 1
            continue
        axis, usual = choose_side(slab, stack, top, votes)
        radius = stack.boxes[top, 1, axis] / 2
        line, feels = lines[min(axis, d)], 1.0 if axis <= d else 0.0
        for i in range(np.uint64(end - start)):
            slopes[i] = feels * line[np.uint64(stack.rows[np.uint64(start) + i])]

        low = examine_half(slab, stack, top, below, axis, -radius, usual, slopes)
        high = examine_half(slab, stack, top, above, axis, radius, usual, slopes)
        steps += below.steps[0] + above.steps[0]
        estimate += survey.weights[top] * (steps - before)
        better, worse = (below, above) if low > high else (above, below)
        halves = (low >= 0) + (high >= 0)
        if halves and guess_is_enough(slab, stack, top, better):
            for j in range(axes):
                point[j] = better.guess[j]
            return FOUND, waiting, top + 1, steps, estimate
        if halves and radius < SMALLEST_SIDE:
            return STALLED, waiting, top + 1, steps, estimate
        # The more promising half goes on top, and the box's own place is filled last.
        for place in range(halves - 1, -1, -1):
            push_half(slab, stack, top, top + place, better)
            survey.weights[top + place], better = survey.weights[top], worse
        top += halves - 1
        if steps >= budget:
            return OPEN, waiting, top + 1, steps, estimate
    return EXHAUSTED, 0, 0, steps, estimate
