"""Signals: sets of columns that share one effect, which the data cannot assign.

The sets are the credible sets of fine mapping, from a stepwise search and conditional
statistics (Yang et al., 2012; Maller et al., 2012).
"""

from typing import NamedTuple

import numpy as np

from robustsparse.arrays import Bools, Floats, Ints
from robustsparse.inference.stepwise import Regression

# A signal, or a column on its own, counts as found at this level.
LEVEL = 0.05
# A set widens to reach this one if it can, lest a clear effect look doubtful only
# because a near copy of its lead was left outside.
CLEAR = 0.001
# A set holds this share of the likelihood of all the columns that could be the one.
COVERAGE = 0.95
# Those are the columns whose correlation with the lead, given other leads, is above
# this.
PURITY = 0.5


class Signal(NamedTuple):
    """A set of the design's columns, and the test of its lead without the others.

    The lead is the first of the `members`. `stand_ins` are those among them that can
    replace it only together, and `aliased` says that they do so exactly.
    """

    members: Ints
    estimate: float
    error: float
    pvalue: float
    stand_ins: Ints
    aliased: bool


def credible_sets(
    leads: Regression, variances: Floats, eligible: Bools
) -> list[tuple[Ints, Ints]]:
    """Return the set of each member of `leads`, itself first, and all of its rivals.

    Both have the likeliest first. `variances` has the dispersion that applies to each
    member's test.
    """
    sets = []
    gains, correlations = leads.replacements()
    for lead, gain, correlation, variance in zip(
        leads.members, gains, correlations, variances, strict=True
    ):
        (rivals,) = (eligible & (np.abs(correlation) > PURITY)).nonzero()
        members = credible_set(int(lead), rivals, gain[rivals] / variance)
        sets.append((members, rivals[np.argsort(-gain[rivals], kind="stable")]))
    return sets


def credible_set(lead: int, rivals: Ints, gains: Floats) -> Ints:
    """Return a lead and its likeliest rivals, given their chi-squared statistics."""
    order = np.argsort(-gains, kind="stable")
    weights = np.exp((gains[order] - gains[order[:1]]) / 2)
    totals = weights.cumsum()
    last = np.count_nonzero(totals < COVERAGE * totals[-1:])
    chosen = rivals[order[weights >= weights[last : last + 1] * (1 - 1e-6)]]
    return np.append(lead, chosen[chosen != lead])


def widenings(members: Ints, rivals: Ints) -> list[Ints]:
    """Return a set with none of its other rivals, then 1, 2, 4 and so on, up to all."""
    rivals, counts = rivals[~np.isin(rivals, members)], [0]
    while counts[-1] < rivals.size:
        counts.append(max(2 * counts[-1], 1))
    return [np.append(members, rivals[:count]) for count in counts]


def narrowest(signal: Signal, tested: list[Signal]) -> list[Signal]:
    """Return the first of a signal's `widenings` that passes its test, if one does.

    Beside the other leads alone, a lead can borrow the effects of all the columns that
    the search left out. So it is `tested` beside every column outside each set. A set
    passes only if no wider one fails, so the tries need no correction.
    """
    pvalues = np.array([own.pvalue for own in tested])
    largest = np.fmax(np.fmax.accumulate(pvalues[::-1])[::-1], signal.pvalue)
    for level in (CLEAR, LEVEL):
        for own, pvalue in zip(tested, largest.tolist(), strict=True):
            if own.pvalue < level and pvalue < level:
                return [own._replace(pvalue=pvalue)]
    return []
