"""Checking a stretch of solutions against every column."""

from typing import NamedTuple

import numpy as np

from robustsparse.arrays import Bools, Floats, Ints
from robustsparse.path.audit import MISSED, PENALTY, WORST, WORST_IN_UNITS, audit
from robustsparse.path.basis import Basis
from robustsparse.path.candidates import Candidates
from robustsparse.path.stepping import Setup, Stretch

ALL_ONES = np.empty((0, 0))


class Probe:
    """Finds every column's gradient along a stretch from one product with the matrix.

    `vectors` are the scores, each divided by its alpha's ratio to the last. Products
    with them all face the last alpha's threshold, so a column's largest tells whether
    it needs a closer look. Most never get one.
    """

    def __init__(
        self, basis: Basis, scores: Floats, alphas: Floats, weights: Floats | None
    ) -> None:
        """Take the rows' `weights` if there is an intercept."""
        self.basis, self.centered = basis, weights is not None
        if weights is not None:
            # Centred scores meet Z as they would meet the centred columns.
            scores = scores - scores.sum(axis=1, keepdims=True) * weights
        self.last_alpha = alphas[-1]
        # Too small a ratio only makes more columns suspect.
        ratios = np.maximum(alphas / (max(alphas[-1], alphas[0] / 1e3) or 1.0), 1.0)
        self.unit = float(np.abs(scores).max()) or 1.0
        self.units = self.unit * ratios[:, None]
        self.vectors = scores / self.units

    @property
    def may_be_rough(self) -> bool:
        """Whether each column's gradient is just a multiple of its product."""
        return self.centered and self.basis.leader is None

    def receive(self, products: np.ndarray, error: float) -> None:
        """Take the products of `vectors` with Z, and a bound on their errors."""
        self.values, self.error, self.factor = products, error, self.basis.factor
        if not self.may_be_rough:
            totals = None if self.centered else self.vectors.sum(axis=1)
            self.values = self.basis.gradient(products, totals)
            self.factor = np.ones(self.factor.size)

    def suspects(self) -> Bools:
        """Mark the columns whose gradient may pass their threshold at some alpha."""
        peaks = self._at_most(self.basis.peaks(self.values))
        return peaks * self.unit > self.last_alpha * self.basis.l1_weight

    def peaks(self, first: int) -> Floats:
        """Return each column's largest gradient from one solution on, at its alpha."""
        return self._at_most(self.basis.peaks(self.values[first:])) * self.units[first]

    def gradient(self, index: Ints) -> Floats:
        """Return some columns' gradients, to within the error."""
        return self.values.take(index, axis=1) * self.factor[index] * self.units

    def sizes(self, index: Ints) -> Floats:
        """Return the most that the gradients of some columns' groups can measure."""
        return self._at_most(self.basis.norms(self.values, index), index) * self.units

    def _at_most(self, sizes: np.ndarray, index: Ints | slice = slice(None)) -> Floats:
        """Add the error to the sizes of some columns' products, and rescale them."""
        return np.add(sizes, self.error, dtype=float) * self.factor[index]


class Verdict(NamedTuple):
    """A value per solution. Violations are those of standardised columns.

    `missed` is the largest among zero groups that another try could let in, `worst`
    the largest of all, and `worst_in_units` that on the scale that is penalised.
    `coefs` are on the `columns`, and all others are zero.
    """

    columns: Ints
    coefs: Floats
    penalty: Floats
    missed: Floats
    worst: Floats
    worst_in_units: Floats


def judge(
    stretch: Stretch,
    probe: Probe | None,
    alphas: Floats,
    candidates: Candidates,
    setup: Setup,
) -> Verdict:
    """Judge solutions by their gradient on all columns, or else by the stretch's."""
    basis, index = candidates.basis, candidates.index
    gradient, coefs, curvature = stretch.gradient, stretch.coefs, stretch.curvature
    outside = index[:0]
    if probe is not None and stretch.scores is not None:
        doubtful = probe.suspects()
        doubtful[index[(coefs != 0).any(axis=0)]] = True
        doubtful = basis.whole_groups(doubtful)
        (outside,) = (doubtful & ~candidates.held).nonzero()
        (places,) = doubtful[index].nonzero()
        index, coefs = index[places], coefs.take(places, axis=1)
        curvature = None if curvature is None else curvature.take(places, axis=1)
        if probe.error > 0 and places.size:
            gradient = stretch.scores @ candidates.block.columns.dense[places].T
        else:
            gradient = probe.gradient(index)
    table = np.zeros((4, alphas.size))
    audit(
        basis.groups(index),
        basis.units[index],
        np.ascontiguousarray(gradient),
        np.ascontiguousarray(coefs),
        ALL_ONES if curvature is None else np.ascontiguousarray(curvature),
        alphas,
        setup.shape,
        table,
    )
    penalty, missed = table[PENALTY], table[MISSED]
    worst, in_units = table[WORST], table[WORST_IN_UNITS]
    missed[0] = 0.0  # For the first alpha the stepper has already seen the whole block.

    if probe is not None and outside.size:
        excess = probe.sizes(outside) - alphas[:, None] * basis.l1_weight[outside]
        missed = np.maximum(missed, excess.max(axis=1))
        worst = np.maximum(worst, missed)
        in_units = np.maximum(in_units, (excess * basis.units[outside]).max(axis=1))
    if setup.intercept and stretch.scores is not None:
        totals = np.abs(stretch.scores.sum(axis=1))
        worst = np.maximum(worst, totals)
        in_units = np.maximum(in_units, totals * min(1.0, basis.largest_unit))
    return Verdict(index, coefs, penalty, missed, worst, in_units)
