"""Held-out probabilities beside what happened, in groups of similar rows."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.special import ndtri

from robustsparse.arrays import Floats, Ints
from robustsparse.inference.hazards import LifeTable

ROWS_PER_GROUP, MOST_GROUPS, FEWEST_GROUPS = 25, 10, 3


class HeldOut(NamedTuple):
    """Probabilities for rows that their fold did not see; a row can have several.

    `counts` are the observations that each stands for, and `weights` their weight.
    """

    rows: Ints
    probabilities: Floats
    counts: Floats
    weights: Floats

    def take(self, marks: np.ndarray) -> "HeldOut":
        """Return some of the predictions."""
        return HeldOut(*(part[marks] for part in self))

    @property
    def effective_size(self) -> float:
        """The number of equal observations that would be as precise (Kish, 1965)."""
        return float(self.weights.sum() ** 2 / (self.weights**2 / self.counts).sum())


# Returns a group's observed share, and the binomial sample that is as precise.
Observer = Callable[[HeldOut], tuple[float, float]]


def calibrate(
    held: HeldOut, observe: Observer, n_groups: int | None, alpha: float
) -> Floats:
    """Return each group's size, mean prediction, observed share and its interval.

    The groups are about equal in size, but equal predictions stay together. The
    intervals are Wilson's.
    """
    total, z = held.counts.sum(), -ndtri(alpha / 2)
    if n_groups is None:
        n_groups = int(np.clip(total // ROWS_PER_GROUP, FEWEST_GROUPS, MOST_GROUPS))
    place = np.unique(held.probabilities, return_inverse=True)[1]
    counts = np.bincount(place, held.counts)
    codes = ((counts.cumsum() - counts / 2) * n_groups // total)[place]
    rows = []
    for group in (held.take(codes == code) for code in np.unique(codes)):
        share, size = observe(group)
        middle = (size * share + z * z / 2) / (size + z * z)
        margin = z * np.sqrt(size * share * (1 - share) + z * z / 4) / (size + z * z)
        mean = np.average(group.probabilities, weights=group.weights)
        rows.append([group.counts.sum(), mean, share, middle - margin, middle + margin])
    return np.array(rows)


def share_of_events(events: Floats, group: HeldOut) -> tuple[float, float]:
    """Observe a group, given 1 for each row with the event and 0 for the others."""
    share = np.average(events[group.rows], weights=group.weights)
    return float(share), group.effective_size


def risk_by(
    horizon: float, time: Floats, status: Floats, entry: Floats | None, group: HeldOut
) -> tuple[float, float]:
    """Observe a group's risk by Kaplan and Meier's estimate; NaN if none is followed.

    The size is the one that gives Greenwood's variance.
    """
    rows, size = group.rows, group.effective_size
    weights = group.weights * size / group.weights.sum()
    entered = None if entry is None else entry[rows]
    table = LifeTable.of_rows(time[rows], status[rows], entered, weights)
    passed = int(np.searchsorted(table.times, horizon, side="right"))
    survival = float(np.append(1.0, table.survival())[passed])
    if survival < 1e-12:
        return 1.0, float(table.deaths[:passed].sum())
    if table.times[-1] < horizon:
        return np.nan, np.nan
    if survival == 1:
        return 0.0, float(table.at_risk[min(passed, table.times.size - 1)])
    dying = table.deaths[:passed] > 0
    deaths, at_risk = table.deaths[:passed][dying], table.at_risk[:passed][dying]
    greenwood = np.sum(deaths / (at_risk * (at_risk - deaths)))
    return 1 - survival, float((1 - survival) / (survival * greenwood))
