"""Sums over the risk sets of a Cox model, without subtraction.

The distinct event times of each stratum are numbered as *slots*. A row survives an
interval of slots, and may die in the next. Running sums that add a row when it leaves
and subtract it when it enters lose every digit once risks differ by e^35, so each
interval is instead cut into at most two *chains*: runs of slots that start at a shared
anchor. A *node* is a chain up to some length.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from robustsparse.arrays import Floats
from robustsparse.runtime.jit import bundle, kernel, leaf

# Unsigned, so that indexing needs no test for a negative value.
Positions = NDArray[np.uint32]


@bundle
class RiskSets(NamedTuple):
    """Who is at risk at each death. The partial likelihood has a term per death."""

    member_row: Positions  # This row survives all the slots of ...
    member_node: Positions  # ... this node.
    node_slot: Positions  # The slot that a node adds to the one before it.
    node_continues: Floats  # 0 where a node starts a new chain, else 1.
    death_row: Positions
    death_slot: Positions
    death_weight: Floats  # The weight of the death's term.
    tied_share: Floats  # How much of the slot's dying rows is at risk in that term.


def new_scratch(sets: RiskSets) -> Floats:
    """Allocate the scratch space that the sums need."""
    return np.empty(sets.node_slot.size + 2 * sets.death_row.size)


@leaf
def sum_over_rows(sets: RiskSets, rows: Floats, terms: Floats, scratch: Floats) -> None:
    """Overwrite `terms` with the sum of `rows` over each death's risk set."""
    n_nodes, n_deaths = sets.node_slot.size, sets.death_row.size
    surviving, dying = scratch[n_nodes:], scratch[n_nodes + n_deaths :]
    for k in range(scratch.size):
        scratch[k] = 0.0
    for k in range(sets.member_row.size):
        scratch[sets.member_node[k]] += rows[sets.member_row[k]]
    running = 0.0
    for node in range(n_nodes - 1, -1, -1):
        running += scratch[node]
        surviving[sets.node_slot[node]] += running
        running *= sets.node_continues[node]
    for k in range(n_deaths):
        dying[sets.death_slot[k]] += rows[sets.death_row[k]]
    for k in range(n_deaths):
        slot = sets.death_slot[k]
        terms[k] = surviving[slot] + sets.tied_share[k] * dying[slot]


@leaf
def sum_over_terms(
    sets: RiskSets, terms: Floats, rows: Floats, scratch: Floats
) -> None:
    """Overwrite `rows` with the sum of `terms` over the risk sets that hold each."""
    n_nodes, n_deaths = sets.node_slot.size, sets.death_row.size
    surviving, dying = scratch[n_nodes:], scratch[n_nodes + n_deaths :]
    for k in range(2 * n_deaths):
        surviving[k] = 0.0
    for k in range(n_deaths):
        surviving[sets.death_slot[k]] += terms[k]
        dying[sets.death_slot[k]] += sets.tied_share[k] * terms[k]
    running = 0.0
    for node in range(n_nodes):
        running = running * sets.node_continues[node] + surviving[sets.node_slot[node]]
        scratch[node] = running
    for i in range(rows.size):
        rows[i] = 0.0
    for k in range(sets.member_row.size):
        rows[sets.member_row[k]] += scratch[sets.member_node[k]]
    for k in range(n_deaths):
        rows[sets.death_row[k]] += dying[sets.death_slot[k]]


@kernel
def risk_set_sums(sets: RiskSets, rows: Floats, terms: Floats, scratch: Floats) -> None:
    """Apply `sum_over_rows` to each row of `rows`, overwriting that row of `terms`."""
    for j in range(rows.shape[0]):
        sum_over_rows(sets, rows[j], terms[j], scratch)
