"""Signals: sets of columns that share one effect, which the data cannot assign.

The sets are the credible sets of fine mapping, from a stepwise search and conditional
statistics (Yang et al., 2012; Maller et al., 2012).
"""

from typing import NamedTuple

import numpy as np

from robustsparse.arrays import Bools, Floats, Ints
from robustsparse.inference.stepwise import Regression

# A set holds this share of the likelihood of all the columns that could be the one.
COVERAGE = 0.95
# Those are the columns whose correlation with the lead, given other leads, is above
# this.
PURITY = 0.5


class Signal(NamedTuple):
    """A set of the design's columns, and the test of its lead beside the other leads.

    The lead is the first of the `members`. `stand_ins` are those among them that can
    replace it only together, and `aliased` says that they do so exactly.
    """

    members: Ints
    estimate: float
    error: float
    pvalue: float
    stand_ins: Ints
    aliased: bool


def credible_sets(leads: Regression, variances: Floats, eligible: Bools) -> list[Ints]:
    """Return the set of each member of `leads`, itself first and then the likeliest.

    `variances` has the dispersion that applies to each member's test.
    """
    sets = []
    gains, correlations = leads.replacements()
    for lead, gain, correlation, variance in zip(
        leads.members, gains, correlations, variances, strict=True
    ):
        (rivals,) = (eligible & (np.abs(correlation) > PURITY)).nonzero()
        sets.append(credible_set(int(lead), rivals, gain[rivals] / variance))
    return sets


def credible_set(lead: int, rivals: Ints, gains: Floats) -> Ints:
    """Return a lead and its likeliest rivals, given their chi-squared statistics."""
    order = np.argsort(-gains, kind="stable")
    weights = np.exp((gains[order] - gains[order[:1]]) / 2)
    totals = weights.cumsum()
    last = np.count_nonzero(totals < COVERAGE * totals[-1:])
    chosen = rivals[order[weights >= weights[last : last + 1] * (1 - 1e-6)]]
    return np.append(lead, chosen[chosen != lead])
