"""Linear maps that make correlated rows independent, without a matrix of their own."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from robustsparse.arrays import Floats, Ints
from robustsparse.runtime.jit import kernel


class Shrinkage(NamedTuple):
    """Takes `share` of a vector's part along the orthonormal rows of `basis`.

    A share of 1 is a projection, and a share of 2 a reflection.
    """

    basis: Floats
    share: float

    def apply(self, vectors: Floats) -> None:
        """Shrink vectors in place."""
        vectors -= (self.share * (vectors @ self.basis.T)) @ self.basis

    def removed(self, vectors: Floats) -> Floats:
        """Return what each vector's sum of squares would lose."""
        parts = vectors @ self.basis.T
        return self.share * (2 - self.share) * np.vecdot(parts, parts)


class ClusterShrinkage(NamedTuple):
    """A `Shrinkage` with a direction and a share for each cluster.

    `units` holds all those directions, since no two of them share a row.
    """

    codes: Ints
    units: Floats
    shares: Floats

    def apply(self, vectors: Floats) -> None:
        """Shrink vectors in place."""
        _take_parts(vectors, self.codes, self.units, self.parts(vectors) * self.shares)

    def removed(self, vectors: Floats) -> Floats:
        """Return what each vector's sum of squares would lose."""
        return self.parts(vectors) ** 2 @ (self.shares * (2 - self.shares))

    def parts(self, vectors: Floats) -> Floats:
        """Return each vector's product with each cluster's direction."""
        parts = np.zeros((len(vectors), self.shares.size))
        _add_parts(np.ascontiguousarray(vectors), self.codes, self.units, parts)
        return parts


@kernel
def _add_parts(vectors: Floats, codes: Ints, units: Floats, parts: Floats) -> None:
    for k in range(vectors.shape[0]):
        for i in range(codes.size):
            parts[k, codes[i]] += units[i] * vectors[k, i]


@kernel
def _take_parts(vectors: Floats, codes: Ints, units: Floats, parts: Floats) -> None:
    for k in range(vectors.shape[0]):
        for i in range(codes.size):
            vectors[k, i] -= units[i] * parts[k, codes[i]]


@dataclass(frozen=True, eq=False)
class Whitening:
    """Scales a vector, shrinks it, turns it to other `axes`, and reflects it.

    The last two steps keep lengths. They choose among equivalent whitenings.
    """

    scale: Floats
    shrinkage: Shrinkage | ClusterShrinkage | None = None
    axes: Floats | None = None
    reflections: tuple[Shrinkage, ...] = ()

    def forward(self, vectors: Floats) -> Floats:
        """Return the whitened vectors."""
        vectors = np.multiply(vectors, self.scale, order="C")
        if self.shrinkage is not None:
            self.shrinkage.apply(vectors)
        if self.axes is not None:
            vectors = vectors @ self.axes.T
        for reflection in self.reflections:
            reflection.apply(vectors)
        return vectors

    def backward(self, vectors: Floats) -> Floats:
        """Return the vectors, mapped by the transpose of `forward`."""
        vectors = np.array(vectors, order="C")
        for reflection in reversed(self.reflections):
            reflection.apply(vectors)
        if self.axes is not None:
            vectors = vectors @ self.axes
        if self.shrinkage is not None:
            self.shrinkage.apply(vectors)
        return np.multiply(vectors, self.scale, out=vectors)

    def squares(self, vectors: Floats) -> tuple[Floats, Floats]:
        """Return each scaled vector's sum of squares, and what shrinking takes."""
        scaled = vectors * self.scale
        whole = np.vecdot(scaled, scaled)
        return whole, self.shrinkage.removed(scaled) if self.shrinkage else 0 * whole

    def keeping_constant(self, ones: Floats) -> tuple["Whitening", float]:
        """Return the nearest whitening that maps `ones` to a constant, and that value.

        The whitened rows then have an ordinary intercept.
        """
        (image,), even = self.forward(ones[None]), np.full(ones.size, ones.size**-0.5)
        length = float(np.linalg.norm(image))
        between = image / length + even
        between /= np.linalg.norm(between) or 1.0
        reflections = Shrinkage(between[None], 2.0), Shrinkage(even[None], 2.0)
        return replace(self, reflections=reflections), length * float(even[0])
