"""The optimality (KKT) conditions, checked on every column and for every loss."""

from typing import NamedTuple

import numpy as np

from robustsparse.arrays import Bools, Floats, Ints
from robustsparse.path.basis import Basis
from robustsparse.path.candidates import Candidates
from robustsparse.path.contract import Segment, Setup
from robustsparse.penalties.regularizer import (
    Groups,
    Regularizer,
    cost,
    excess_at_zero,
    norm,
    violation,
)
from robustsparse.penalties.thresholds import Shape
from robustsparse.runtime.jit import kernel


class FullGradient:
    """Finds every column's gradient along a segment from one product with the matrix.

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
        groups, every = self.basis.groups(), slice(None)
        return excess_at_zero(groups, every, self.last_alpha, peaks * self.unit) > 0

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


class Violations(NamedTuple):
    """A value per solution. Violations are those of standardised columns."""

    penalty: Floats
    missed: Floats  # The largest among zero groups, which another try could let in.
    worst: Floats  # The largest of all.
    worst_in_units: Floats  # Likewise, on the scale that is penalised.


def measure_violations(
    groups: Groups,
    shape: Shape,
    units: Floats,
    alphas: Floats,
    gradients: Floats,
    coefs: Floats,
    curvatures: Floats | None = None,
) -> Violations:
    """Check solutions, a row for each alpha, on columns whose scales are `units`."""
    curvatures = np.empty((0, 0)) if curvatures is None else curvatures
    gradients, coefs, curvatures = map(
        np.ascontiguousarray, (gradients, coefs, curvatures)
    )
    out = np.zeros((4, alphas.size))
    _measure(groups, shape, units, alphas.copy(), gradients, coefs, curvatures, out)
    return Violations(*out)


@kernel
def _measure(
    groups: Groups,
    shape: Shape,
    units: Floats,
    alphas: Floats,
    gradients: Floats,
    coefs: Floats,
    curvatures: Floats,
    out: Floats,
) -> None:
    costs, missed, worst, in_units = out[0], out[1], out[2], out[3]
    for i in range(alphas.size):
        penalty = Regularizer(groups, alphas[i], shape)
        gradient, coef = gradients[i], coefs[i]
        for j in range(coef.size):
            if groups.width[j] == 0:
                continue
            size = norm(coef, j, groups.width[j])
            v = curvatures[i, j] if curvatures.shape[0] > 0 and size != 0.0 else 1.0
            excess = violation(penalty, j, gradient, coef, v)
            if size != 0.0:
                costs[i] += cost(penalty, j, size, v)
            elif excess > missed[i]:
                missed[i] = excess
            # A NaN must come through, and stay.
            if excess > worst[i] or excess != excess:
                worst[i] = excess
            if excess * units[j] > in_units[i] or excess != excess:
                in_units[i] = excess * units[j]


def check_segment(
    segment: Segment,
    full: FullGradient | None,
    alphas: Floats,
    candidates: Candidates,
    setup: Setup,
) -> tuple[Violations, Ints, Floats]:
    """Check solutions by their gradient on all columns, or else by the segment's own.

    Also returns some columns and their coefficients; all others are zero.
    """
    basis, index = candidates.basis, candidates.index
    gradient, coefs, curvature = segment.gradient, segment.coefs, segment.curvature
    outside = index[:0]
    if full is not None and segment.scores is not None:
        doubtful = full.suspects()
        doubtful[index[(coefs != 0).any(axis=0)]] = True
        doubtful = basis.whole_groups(doubtful)
        (outside,) = (doubtful & ~candidates.held).nonzero()
        (places,) = doubtful[index].nonzero()
        index, coefs = index[places], coefs.take(places, axis=1)
        curvature = None if curvature is None else curvature.take(places, axis=1)
        if full.error > 0 and places.size:
            gradient = segment.scores @ candidates.block.columns.dense[places].T
        else:
            gradient = full.gradient(index)
    assert gradient is not None
    groups, units = basis.groups(index), basis.units[index]
    penalty, missed, worst, in_units = measure_violations(
        groups, setup.shape, units, alphas, gradient, coefs, curvature
    )
    missed[0] = 0.0  # For the first alpha the stepper has already seen the whole block.

    if full is not None and outside.size:
        sizes = full.sizes(outside)
        excess = excess_at_zero(basis.groups(), outside, alphas[:, None], sizes)
        missed = np.maximum(missed, excess.max(axis=1))
        worst = np.maximum(worst, missed)
        in_units = np.maximum(in_units, (excess * basis.units[outside]).max(axis=1))
    if setup.intercept and segment.scores is not None:
        totals = np.abs(segment.scores.sum(axis=1))
        worst = np.maximum(worst, totals)
        in_units = np.maximum(in_units, totals * min(1.0, basis.largest_unit))
    return Violations(penalty, missed, worst, in_units), index, coefs
