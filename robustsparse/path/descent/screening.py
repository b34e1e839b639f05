"""Moving candidate columns from a block into a subproblem's working set."""

import math
from typing import NamedTuple

from robustsparse.arrays import Floats, Ints
from robustsparse.path.blocks import Block, Columns, add_column, correlate_each
from robustsparse.path.descent.subproblem import TIE, Subproblem
from robustsparse.path.panels import cross
from robustsparse.penalties.regularizer import (
    copy_column,
    excess_at_zero,
    is_blocked,
    norm,
)
from robustsparse.runtime.jit import bundle, leaf

# A gradient can move as far as the scores do, but seldom moves more than this share of
# it. The engine's check of every column catches the exceptions.
DRIFT = 0.2


@bundle
class Screen(NamedTuple):
    """Links slots with the block's columns, and remembers the others' gradients.

    `column` has a value per slot, the rest per column of the block. `slot` is -1
    outside the working set. `last` is a group's last gradient, less the drift until
    then; make it infinite to force a fresh look. `gradient` and `waiting` are scratch,
    but that `scan` leaves its violators in `waiting`.
    """

    column: Ints
    slot: Ints
    last: Floats
    gradient: Floats
    waiting: Ints


@leaf
def scan_limit(q: Subproblem) -> int:
    """Return how many violators one scan may bring into the working set."""
    return 8 + q.counts.entered // 4


@leaf
def scan(
    block: Block,
    screen: Screen,
    scores: Floats,
    total: float,
    travel: float,
    alpha: float,
    tolerance: float,
    limit: int,
    thorough: bool,
) -> int:
    """List up to `limit` violators outside the working set, worst first; count them.

    `total` is the sum of `scores`, and `travel` the summed weighted root mean square
    changes of the rows' unweighted scores so far. Unless `thorough`, groups that were
    far from entering at the last look are passed over.
    """
    groups, width = block.groups, block.groups.width
    _, slot, last, gradient, waiting = screen
    drift, count, look = DRIFT * travel, 0, False
    for j in range(width.size):
        if width[j] > 0:  # Otherwise it goes with its group's first column.
            reach = drift * math.sqrt(width[j]) if width[j] > 1 else drift
            is_near = excess_at_zero(groups, j, alpha, last[j] + reach) > 0.0
            look = (thorough | is_near) & (slot[j] < 0)
        waiting[count] = j
        count += look
    correlate_each(block.columns, waiting[:count], scores, total, gradient)

    # The violators and their excesses are sorted into the places already read.
    found, read = 0, 0
    while read < count:
        j = waiting[read]
        size, pull = norm(gradient, read, width[j]), gradient[read]
        read += width[j]
        last[j] = size - drift * math.sqrt(width[j])
        excess = excess_at_zero(groups, j, alpha, size)
        if excess > tolerance and not is_blocked(groups, j, 0.0, pull):
            place = found
            while place > 0 and gradient[place - 1] < excess - TIE * size:
                waiting[place], gradient[place] = (
                    waiting[place - 1],
                    gradient[place - 1],
                )
                place -= 1
            waiting[place], gradient[place] = j, excess
            found += found < limit
    return found


@leaf
def activate(q: Subproblem, block: Block, screen: Screen, first: int) -> bool:
    """Give slots to a group, with its gradient left to compute; tell if it fitted."""
    if q.counts.slots + block.groups.width[first] > q.coef.size:
        return False
    for j in range(first, first + block.groups.width[first]):
        slot = q.counts.slots
        screen.column[slot], screen.slot[j] = j, slot
        q.coef[slot] = 0.0
        copy_column(block.groups, j, q.groups, slot)
        q.counts.slots += 1
    return True


@leaf
def fill_gram(
    q: Subproblem, columns: Columns, column_of: Ints, weights: Floats, products: Floats
) -> None:
    """Fill the missing rows of the Gram matrix, as many at a time as `products` has."""
    while q.counts.filled < q.counts.slots:
        first = q.counts.filled
        stop = q.counts.filled = min(first + len(products), q.counts.slots)
        for slot in range(first, stop):
            product = products[slot - first]
            for i in range(weights.size):
                product[i] = 0.0
            constant = add_column(columns, column_of[slot], 1.0, product)
            for i in range(weights.size):
                product[i] = (product[i] + constant) * weights[i]
        cross(columns, column_of[:stop], products[: stop - first], q.gram[first:stop])
        for other in range(stop):
            for slot in range(max(first, other + 1), stop):
                q.gram[other, slot] = q.gram[slot, other]
