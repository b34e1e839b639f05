"""How rows share a random effect: through a kinship matrix K, or through clusters.

The rows' covariance is proportional to V = share K + (1 - share) / weights.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, ClassVar, NamedTuple

import numpy as np
import pandas as pd
from scipy.linalg import solve_triangular

from robustsparse.arrays import Bools, Floats, Ints
from robustsparse.exceptions import warn
from robustsparse.matrices import Matrix
from robustsparse.matrices.tiling import run, strips
from robustsparse.mixed.whitening import ClusterShrinkage, Shrinkage, Whitening
from robustsparse.records import lazy
from robustsparse.runtime.memory import require_room

# Given a share, the products of some vectors under the inverse of V, and log det V.
Profile = Callable[[float], tuple[Floats, float]]

# Negative eigenvalues of a kinship, as a share of its trace: those that rounding its
# entries could cause, and the most that an estimate of a covariance could have.
ROUNDED, MOST_NEGATIVE = 1e-4, 0.25
# The square matrices that an eigendecomposition holds at once.
SQUARES = 5
# A kinship is summed in panels of this many rows, from this many entries of columns.
PANEL, KINSHIP_BATCH = 512, 2**23
# Clusters of one mass are pooled, if there are no more different masses than this.
FEW_MASSES = 64


class Relatedness(ABC):
    """The structure of V, and the rotation of the rows after which it is simple.

    `roots` are those of the rows' weights, whose mean is one. `used` marks the rows
    that a fold trains on: its V is made of their rows and columns of K alone.
    """

    is_dear_to_rotate: ClassVar[bool]
    roots: Floats

    @abstractmethod
    def forward(self, vectors: Floats) -> Floats:
        """Return the rotated vectors."""

    @abstractmethod
    def backward(self, vectors: Floats) -> Floats:
        """Return the vectors, mapped by the transpose of `forward`."""

    @abstractmethod
    def whitening(self, share: float, used: Bools) -> Whitening:
        """Return the map that whitens rotated vectors, and drops the other rows."""

    @abstractmethod
    def profile(self, rotated: Floats, used: Bools) -> Profile:
        """Return what a likelihood needs of some vectors, for any share."""

    @abstractmethod
    def times(self, vectors: Floats) -> Floats:
        """Return vectors @ K."""

    @abstractmethod
    def effects(self, duals: Floats) -> Floats:
        """Return what new rows need, where the random part of the rows is duals @ K."""

    def links(self, used: Bools) -> bool:
        """Tell whether these rows may say anything about the others' random part."""
        return True

    def in_row_order(self, whitening: Whitening) -> Whitening:
        """Return a whitening of all rows in which each stays nearest to itself."""
        return whitening


class ClusterIntercepts(Relatedness):
    """K is one within a cluster, and zero between clusters. Rotating only weights."""

    is_dear_to_rotate = False

    def __init__(self, codes: Ints, labels: pd.Index, roots: Floats) -> None:
        self.codes, self.labels, self.roots = codes, labels, roots

    def forward(self, vectors: Floats) -> Floats:
        """Return the rotated vectors."""
        return vectors * self.roots

    backward = forward

    def whitening(self, share: float, used: Bools) -> Whitening:
        """Return the map that whitens rotated vectors, and drops the other rows."""
        masses, means = self._means(used)
        kept = np.sqrt((1 - share) / (share * masses + 1 - share))
        return Whitening(used / np.sqrt(1 - share), means._replace(shares=1 - kept))

    def profile(self, rotated: Floats, used: Bools) -> Profile:
        """Return what a likelihood needs of some vectors, for any share."""
        masses, means = self._means(used)
        between, within = means.parts(rotated), np.multiply(rotated, used, order="C")
        means.apply(within)
        within, nobs = within @ within.T, np.count_nonzero(used)
        distinct, kind, counts = np.unique(
            masses, return_inverse=True, return_counts=True
        )
        pooled = None
        if distinct.size <= FEW_MASSES:
            parts = (between[:, kind == k] for k in range(distinct.size))
            pooled = np.array([part @ part.T for part in parts])

        def evaluate(share: float) -> tuple[Floats, float]:
            variances = share * distinct + 1 - share
            if pooled is None:
                gram = (between / variances[kind]) @ between.T
            else:
                gram = np.tensordot(1 / variances, pooled, 1)
            log_det = counts @ np.log(variances) + (nobs - kind.size) * np.log1p(-share)
            return gram + within / (1 - share), float(log_det)

        return evaluate

    def times(self, vectors: Floats) -> Floats:
        """Return vectors @ K."""
        return self.effects(vectors)[:, self.codes]

    def effects(self, duals: Floats) -> Floats:
        """Return each cluster's intercept."""
        return np.array([np.bincount(self.codes, d, len(self.labels)) for d in duals])

    def links(self, used: Bools) -> bool:
        """Tell whether any cluster has some of these rows and some others."""
        return bool(np.bincount(self.codes, used)[self.codes[~used]].any())

    def _means(self, used: Bools) -> tuple[Floats, ClusterShrinkage]:
        """Return each cluster's total weight, and the map that takes out its mean."""
        masses: Any = np.bincount(self.codes, used * self.roots**2, len(self.labels))
        units = used * self.roots / np.sqrt(np.where(masses, masses, 1.0))[self.codes]
        return masses, ClusterShrinkage(self.codes, units, np.ones(masses.size))


class Decomposition(NamedTuple):
    """The eigenvalues of the weighted K, and its eigenvectors as columns."""

    values: Floats
    axes: Floats


class Kinship(Relatedness):
    """Any K, which is decomposed once for the full data and for all folds.

    To leave rows out is to give each a coefficient of its own. So a fold is the full
    data with their directions projected out, which equals whitening by its own K.
    """

    is_dear_to_rotate = True

    @abstractmethod
    def matrix(self) -> Floats:
        """Return a copy of K, with a mean of one on its diagonal."""

    @lazy
    def spectrum(self) -> Decomposition:
        """The decomposition, with any negative eigenvalues at zero."""
        weighted = self.matrix()
        weighted *= self.roots
        weighted *= self.roots[:, None]
        values, axes = np.linalg.eigh(weighted)
        _check_negative(values)
        floor = values.size * np.finfo(float).eps * values[-1]
        return Decomposition(np.where(values > floor, values, 0.0), axes)

    def forward(self, vectors: Floats) -> Floats:
        """Return the rotated vectors."""
        return (vectors * self.roots) @ self.spectrum.axes

    def backward(self, vectors: Floats) -> Floats:
        """Return the vectors, mapped by the transpose of `forward`."""
        return (vectors @ self.spectrum.axes.T) * self.roots

    def whitening(self, share: float, used: Bools) -> Whitening:
        """Return the map that whitens rotated vectors, and drops the other rows."""
        scale = self._precisions(share) ** 0.5
        if used.all():
            return Whitening(scale)
        held = self.spectrum.axes[~used] * scale
        root = np.linalg.cholesky(held @ held.T)
        return Whitening(scale, Shrinkage(solve_triangular(root, held, lower=True), 1))

    def in_row_order(self, whitening: Whitening) -> Whitening:
        """Return a whitening of all rows in which each stays nearest to itself."""
        return Whitening(whitening.scale, axes=self.spectrum.axes)

    def profile(self, rotated: Floats, used: Bools) -> Profile:
        """Return what a likelihood needs of some vectors, for any share."""
        (values, axes), n_held = self.spectrum, np.count_nonzero(~used)
        held = axes[~used]
        if 4 * n_held > used.size:  # Then it costs less to decompose what is left.
            left = axes[used]
            weighted = left * np.sqrt(values)
            values, own = np.linalg.eigh(weighted @ weighted.T)
            rotated, held = rotated @ left.T @ own, own[:0]

        def evaluate(share: float) -> tuple[Floats, float]:
            scale = (share * values + 1 - share) ** -0.5
            vectors, dropped = rotated * scale, held * scale
            root = np.linalg.cholesky(dropped @ dropped.T)
            lost = np.linalg.solve(root, dropped @ vectors.T)
            log_det = 2 * (np.log(root.diagonal()).sum() - np.log(scale).sum())
            return vectors @ vectors.T - lost.T @ lost, float(log_det)

        return evaluate

    def times(self, vectors: Floats) -> Floats:
        """Return vectors @ K."""
        return self._scaled(vectors, self.spectrum.values) / self.roots

    def _scaled(self, duals: Floats, factors: Floats | Bools) -> Floats:
        axes = self.spectrum.axes
        return (((duals / self.roots) @ axes) * factors) @ axes.T

    def _precisions(self, share: float) -> Floats:
        return 1 / (share * self.spectrum.values + 1 - share)


class GivenKinship(Kinship):
    """The user's K; `labels` are those of the rows as given, if they had any."""

    def __init__(self, values: Floats, labels: pd.Index | None, roots: Floats) -> None:
        self.values, self.labels, self.roots = values, labels, roots

    @property
    def unit(self) -> float:
        """The mean of the diagonal."""
        return float(self.values.diagonal().mean())

    def matrix(self) -> Floats:
        """Return a copy of K, with a mean of one on its diagonal."""
        return self.values / self.unit

    def effects(self, duals: Floats) -> Floats:
        """Return the multiplier of each fitted row's kinship with a new one."""
        return self._scaled(duals, self.spectrum.values > 0) * self.roots / self.unit


class ColumnKinship(Kinship):
    """K is the sum of the products of some centred columns (VanRaden, 2008).

    The random part is then a small effect of each of those columns. They are also
    standardised, unless they share a unit by being counts of alleles.
    """

    def __init__(self, columns: Matrix, index: Ints, roots: Floats) -> None:
        self.columns, self.index, self.roots = columns, index, roots

    @lazy
    def shares(self) -> Floats:
        """Each column's share of the variance of the random effect."""
        mean, sd = self.columns.center[self.index], self.columns.scale[self.index]
        # Values from 0 to 2 cannot vary by more than this.
        most = np.sqrt(mean.clip(0, 2) * (2 - mean.clip(0, 2)))
        variances = sd**2 if (sd <= most * (1 + 1e-9)).all() else np.ones(sd.size)
        return variances / variances.sum()

    def matrix(self) -> Floats:
        """Return K, which has a mean of one on its diagonal."""
        n = self.roots.size
        total, panels = np.zeros((n, n)), strips(n, PANEL)
        pairs = [(a, b) for k, a in enumerate(panels) for b in panels[: k + 1]]
        for part in strips(self.index.size, KINSHIP_BATCH // n):
            block = self.columns.columns(self.index[part])
            block *= np.sqrt(self.shares[part, None])

            def add(pair: tuple[slice, slice], block: Floats = block) -> None:
                total[pair] += block[:, pair[0]].T @ block[:, pair[1]]

            run(add, pairs, n * block.size)
        for a, b in pairs:
            total[b, a] = total[a, b].T
        return total

    def effects(self, duals: Floats) -> Floats:
        """Return each column's slope in the random part, which is zero at the means."""
        slopes, index = np.zeros((len(duals), self.columns.shape[1])), self.index
        products = self.columns.require_unchanged().correlate(duals)[:, index]
        slopes[:, index] = products * self.shares / self.columns.scale[index]
        return slopes


def require_room_for_kinship(nobs: int) -> None:
    """Raise if a kinship of so many rows could not be decomposed."""
    remedy = "Use fewer samples, or pass clusters for a random intercept."
    require_room(nobs, nobs, "Decomposing the kinship", 8 * SQUARES, remedy)


def _check_negative(values: Floats) -> None:
    negative = -values[values < 0].sum()
    if negative > MOST_NEGATIVE * values.sum():
        raise ValueError(
            "kinship is far from a covariance matrix: its eigenvalues run from "
            f"{values[0]:.3g} to {values[-1]:.3g}. It must hold similarities, and not "
            "distances."
        )
    if negative > ROUNDED * values.sum():
        warn(
            f"kinship has negative eigenvalues, down to {values[0]:.3g} where their "
            "mean is 1. They are taken as zero."
        )
