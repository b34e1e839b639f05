"""Harrell's concordance of risk scores with survival times, in O(n log n)."""

import numpy as np

from robustsparse.arrays import Floats, Ints
from robustsparse.runtime.jit import kernel, leaf

# What happens to a row as time runs backwards.
JOINS, DIES, LEAVES = range(3)


@kernel
def concordance(rows: Ints, actions: Ints, rank: Ints, weights: Floats) -> float:
    """Return the weighted share of (death, survivor) pairs that `rank` orders right.

    `rows` and `actions` list, latest first, when each row joins the survivors, dies
    and leaves. Tied ranks count half. The result is NaN where no pair is comparable.
    """
    tree = np.zeros(rank.size + 1)  # Fenwick's tree of the survivors' weights.
    agreeing = pairs = 0.0
    n_survivors = 0
    for k in range(rows.size):
        i = rows[k]
        if actions[k] != DIES:
            sign = 1 if actions[k] == JOINS else -1
            n_survivors += sign
            node = rank[i] + 1
            while node < tree.size:
                tree[node] += sign * weights[i]
                node += node & -node
        elif n_survivors:
            lower = _weight_below(tree, rank[i]) + _weight_below(tree, rank[i] + 1)
            agreeing += weights[i] * lower / 2.0
            pairs += weights[i] * _weight_below(tree, rank.size)
    return agreeing / pairs


@leaf
def _weight_below(tree: Floats, rank: int) -> float:
    total = 0.0
    while rank > 0:
        total += tree[rank]
        rank &= rank - 1
    return total
