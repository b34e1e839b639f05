"""Censored times: their ties, risk sets and concordance."""

import numpy as np

from robustsparse.arrays import Floats, Ints
from robustsparse.losses.cox.concordance import DIES, JOINS, LEAVES, concordance
from robustsparse.losses.cox.risk_sets import RiskSets
from robustsparse.matrices.column_stats import ROUNDING

# Times are often differences of larger numbers, and may have lost half their digits.
TIE_TOLERANCE = np.finfo(float).eps ** 0.5


def merge_near_ties(time: Floats, entry: Floats | None) -> tuple[Floats, Floats | None]:
    """Give times and entries that differ only by rounding the least of their values."""
    both = time if entry is None else np.append(time, entry)
    if time.min() <= 0:  # Zero has no size of its own to measure rounding by.
        noise = TIE_TOLERANCE * np.median(np.abs(time))
        if ((-noise <= time) & (time <= 0)).any():
            both = np.where(np.abs(both) <= noise, 0.0, both)
    distinct, place = np.unique(both, return_inverse=True)
    is_first = np.append(True, np.diff(distinct) > _slack(distinct)[1:])
    merged = distinct[is_first][is_first.cumsum() - 1][place]
    return merged[: time.size], None if entry is None else merged[time.size :]


def raise_to_ties(times: Floats, events: Floats) -> Floats:
    """Move each time that is short of a sorted event time only by rounding up to it."""
    reached = np.searchsorted(events - _slack(events), times, side="right")
    return np.maximum(times, np.append(-np.inf, events)[reached])


def _slack(ordered: Floats) -> Floats:
    """Return how far below each of the sorted times another one still ties with it."""
    # The span keeps clock times apart, which are huge beside their differences.
    size = np.abs(ordered)
    return TIE_TOLERANCE * np.minimum(size, ordered[-1] - ordered[0]) + ROUNDING * size


class SurvivalTimes:
    """Rows that are at risk over (entry, time], each within its stratum.

    Parameters
    ----------
    time, status : ndarray
        When each row leaves, and 1 if it then dies or 0 if it is censored.
    entry : ndarray, optional
        When each row enters, before its `time`.
    strata : ndarray, optional
        Codes from 0.
    efron : bool
        Whether tied deaths follow Efron's rule or Breslow's.
    """

    def __init__(
        self,
        time: Floats,
        status: Floats,
        *,
        entry: Floats | None = None,
        strata: Ints | None = None,
        efron: bool = False,
    ) -> None:
        self.time, self.status, self.efron = time, status, efron
        self.strata = np.zeros(time.size, np.int64) if strata is None else strata
        # One integer clock runs through the strata in turn. Tick 0 of each precedes
        # all its times.
        times, rank = np.unique(time, return_inverse=True)
        self._start = self.strata.astype(np.int64) * (times.size + 1)
        self._leaves = self._start + rank + 1
        self._enters = self._start
        if entry is not None:
            self._enters = self._start + np.searchsorted(times, entry, side="right")

    def risk_sets(self, weights: Floats) -> RiskSets:
        """Return the risk sets of the rows with positive weight."""
        rows = np.flatnonzero(weights)
        deaths = rows[self.status[rows] > 0]
        deaths = deaths[np.argsort(self._leaves[deaths], kind="stable")]
        is_first = np.ones(deaths.size, bool)
        times = self._leaves[deaths]
        is_first[1:] = times[1:] != times[:-1]
        ticks, slot = times[is_first], is_first.cumsum() - 1
        death_weight, tied_share = weights[deaths], np.ones(deaths.size)
        if self.efron:
            n_tied = np.bincount(slot)
            earlier = np.arange(deaths.size) - (np.cumsum(n_tied) - n_tied)[slot]
            tied_share -= earlier / n_tied[slot]
            death_weight = (np.bincount(slot, death_weight) / n_tied)[slot]

        origin, first, stop = (
            ticks.searchsorted(tick[rows], side="right")
            for tick in (self._start, self._enters, self._leaves)
        )
        stop -= self.status[rows] > 0
        survives = stop > first
        chains = _chains(*(a[survives] for a in (rows, origin, first, stop)))
        member_row, member_node, node_slot, node_continues = chains
        return RiskSets(
            member_row=member_row.astype(np.uint32),
            member_node=member_node.astype(np.uint32),
            node_slot=node_slot.astype(np.uint32),
            node_continues=node_continues,
            death_row=deaths.astype(np.uint32),
            death_slot=slot.astype(np.uint32),
            death_weight=death_weight,
            tied_share=tied_share,
        )

    def concordance(self, linear: Floats, weights: Floats) -> Floats:
        """Return Harrell's C for each row of `linear`, over pairs within a stratum.

        A pair counts by the product of its weights. Deaths at one time are not
        compared; a row censored at that time has outlived them.
        """
        rows = np.flatnonzero(weights)
        dead = self.status[rows] > 0
        deaths = rows[dead]
        # Backwards within a tick: late entrants leave, the censored join, the dying
        # are compared with those present, and then join them.
        moments = np.concatenate([
            4 * self._enters[rows] + 3,
            4 * self._leaves[rows] + 2 * ~dead,
            4 * self._leaves[deaths] + 1,
        ])  # fmt: skip
        order = np.argsort(-moments, kind="stable")
        actions = np.repeat([LEAVES, JOINS, DIES], [rows.size, rows.size, deaths.size])
        program = np.concatenate([rows, rows, deaths])[order], actions[order]
        ranks = (np.unique(scores, return_inverse=True)[1] for scores in linear)
        return np.array([concordance(*program, rank, weights) for rank in ranks])


def _chains(
    rows: Ints, origin: Ints, first: Ints, stop: Ints
) -> tuple[Ints, Ints, Ints, Floats]:
    """Cut each row's slots [first, stop) into chains, and number their nodes.

    Slots from `origin`, the stratum's first, are one chain. Any others run up and down
    from the roundest binary number among them, so that K slots have K log K nodes.
    """
    last = stop - 1
    low_bits = np.maximum(np.frexp(first ^ last)[1] - 1, 0)
    anchor = np.where(first == origin, first, last >> low_bits << low_bits)
    down = anchor > first
    rows = np.concatenate([rows, rows[down]])
    length = np.concatenate([stop - anchor, (anchor - first)[down]])
    chain = np.concatenate([2 * anchor, 2 * anchor[down] - 1])
    names = np.arange(chain.max(initial=0) + 1)
    sizes = np.zeros(names.size, np.int64)
    np.maximum.at(sizes, chain, length)
    starts = sizes.cumsum() - sizes
    depth = np.arange(sizes.sum()) - starts.repeat(sizes)
    direction = (1 - 2 * (names % 2)).repeat(sizes)
    node_slot = (names // 2).repeat(sizes) + direction * depth
    return rows, starts[chain] + length - 1, node_slot, (depth > 0).astype(float)
