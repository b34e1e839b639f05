"""Every column's gradient along a segment, from one product with the matrix."""

import numpy as np

from robustsparse.arrays import Bools, Floats
from robustsparse.path.basis import Basis
from robustsparse.records import lazy
from robustsparse.runtime.jit import kernel, leaf


class FullGradient:
    """Finds the columns that a segment's solutions may have missed.

    `vectors` are the scores, each divided by its alpha's ratio to the last. Products
    with them all face the last alpha's threshold, so a column's largest tells whether
    it needs a closer look. Most never get one.
    """

    def __init__(
        self, basis: Basis, scores: Floats, alphas: Floats, weights: Floats | None
    ) -> None:
        """Take the rows' `weights` if there is an intercept."""
        self.basis, self.centered = basis, weights is not None
        self.vectors, self.units = np.empty(scores.shape), np.empty(alphas.size)
        weights = np.empty(0) if weights is None else np.array(weights)
        _rescale(
            np.ascontiguousarray(scores), weights, alphas, self.vectors, self.units
        )

    @property
    def may_be_rough(self) -> bool:
        """Whether each column's gradient is just a multiple of its product."""
        return self.centered and self.basis.leader is None

    def receive(self, products: np.ndarray, error: float) -> None:
        """Take the products of `vectors` with Z, and a bound on their errors."""
        self.values, self.error, self.factor = products, float(error), self.basis.factor
        if not self.may_be_rough:
            totals = None if self.centered else self.vectors.sum(axis=1)
            self.values = self.basis.gradient(products, totals)
            self.factor = np.ones(self.factor.size)

    def check(self, alphas: Floats, held: Bools, found: Floats) -> Bools:
        """Raise the rows of a table of `Violations` to those of the columns not held.

        Returns marks on the columns that may pass their threshold at some alpha.
        """
        basis, suspects = self.basis, np.empty(held.size, bool)
        _check(
            *(self._sizes, self.error, self.factor, self.units, alphas),
            *(basis.l1_weight, basis.units, held, suspects, found),
            np.empty(held.size, self._sizes.dtype),
        )
        return suspects

    def peaks(self, first: int) -> Floats:
        """Return each column's largest gradient from one solution on, at its alpha."""
        largest = np.abs(self._sizes[first:]).max(axis=0)
        return (
            np.add(largest, self.error, dtype=float) * self.factor * self.units[first]
        )

    @lazy
    def _sizes(self) -> np.ndarray:
        """The products, or the lengths of their groups'; signs do not count."""
        basis = self.basis
        sizes = self.values if basis.is_simple else basis.norms(self.values)
        return np.ascontiguousarray(sizes)


@kernel
def _rescale(
    scores: Floats, weights: Floats, alphas: Floats, vectors: Floats, units: Floats
) -> None:
    """Fill `vectors` with the scores over their `units`, so that none exceeds one."""
    unit, least = 0.0, max(alphas[-1], alphas[0] / 1e3)
    for k in range(alphas.size):
        score, vector, total = scores[k], vectors[k], 0.0
        for i in range(score.size):
            vector[i] = score[i]
            total += score[i]
        # Centred scores meet Z as they would meet the centred columns.
        for i in range(weights.size):
            vector[i] -= total * weights[i]
        for i in range(score.size):
            unit = abs(vector[i]) if abs(vector[i]) > unit else unit
    for k in range(alphas.size):
        # Too small a ratio only makes more columns suspect.
        ratio = max(alphas[k] / least, 1.0) if least > 0.0 else 1.0
        units[k] = ratio * (unit if unit > 0.0 else 1.0)
        for i in range(scores.shape[1]):
            vectors[k, i] /= units[k]


@kernel
def _check(
    sizes: np.ndarray,
    error: float,
    factor: Floats,
    units: Floats,
    alphas: Floats,
    l1_weight: Floats,
    column_units: Floats,
    held: Bools,
    suspects: Bools,
    found: Floats,
    peaks: np.ndarray,
) -> None:
    for j in range(peaks.size):
        peaks[j] = 0.0
    for row in sizes:
        for j in range(peaks.size):
            peaks[j] = peaks[j] if abs(row[j]) <= peaks[j] else abs(row[j])
    for j in range(peaks.size):
        largest = (peaks[j] + error) * factor[j] * units[-1]
        suspects[j] = largest > alphas[-1] * l1_weight[j]
    for j in range(peaks.size):
        for k in range(alphas.size if suspects[j] and not held[j] else 0):
            size = (abs(sizes[k, j]) + error) * factor[j] * units[k]
            note_violation(
                found, k, size - alphas[k] * l1_weight[j], column_units[j], True
            )


@leaf
def note_violation(
    found: Floats, k: int, excess: float, unit: float, is_zero: bool
) -> None:
    """Enter a group's violation at solution k in a table of `Violations`."""
    missed, worst, in_units = found[1], found[2], found[3]
    if is_zero and excess > missed[k]:
        missed[k] = excess
    # A NaN must come through, and stay.
    if excess > worst[k] or excess != excess:
        worst[k] = excess
    if excess * unit > in_units[k] or excess != excess:
        in_units[k] = excess * unit
