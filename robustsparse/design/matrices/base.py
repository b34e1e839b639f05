"""The operations through which solvers reach the predictors."""

from abc import ABC, abstractmethod
from typing import Any

import numpy as np
import scipy.sparse

from robustsparse.arrays import Bools, Floats, Ints


class Matrix(ABC):
    """A matrix X of predictors that is never copied or standardised as a whole.

    Z stands for (X - center) / scale, with constant columns all zero.
    """

    is_sparse = False
    source: Any
    shape: tuple[int, int]
    center: Floats
    scale: Floats
    constant: Bools
    finite: Bools
    n_filled: int = 0
    fingerprint: int
    passes: int = 0

    @abstractmethod
    def raw_columns(self, index: Ints) -> Floats:
        """Return X[:, index].T."""

    @abstractmethod
    def take_rows(self, rows: Ints | Bools) -> "Matrix":
        """Return the matrix of some rows, with its own center and scale."""

    @abstractmethod
    def changed(self) -> bool:
        """Tell whether X has been edited since it was surveyed."""

    @abstractmethod
    def correlate(self, vectors: Floats) -> Floats:
        """Return vectors @ Z."""

    def sparse_columns(self, index: Ints) -> scipy.sparse.csc_array:
        """Return X[:, index] / scale, not centred."""
        raise NotImplementedError

    def columns(self, index: Ints) -> Floats:
        """Return Z[:, index].T."""
        block = self.raw_columns(index)
        block -= self.center[index, None]
        block /= self.scale[index, None]
        block[self.constant[index]] = 0.0
        return block

    def moments(self, weights: Floats) -> tuple[Floats, Floats]:
        """Return the mean and SD of Z under each row of weights."""
        z = self.columns(np.arange(self.shape[1]))
        mean, sd = np.empty((2, len(weights), self.shape[1]))
        for k, w in enumerate(weights):
            first = z[:, np.argmax(w)]
            shifted = z - first[:, None]
            offset = shifted @ w
            mean[k] = first + offset
            sd[k] = np.sqrt((shifted - offset[:, None]) ** 2 @ w)
        return mean, sd

    def gram(
        self, extra: Floats, weights: Floats | None = None, labels: Ints | None = None
    ) -> Floats:
        """Return A' diag(weights) A for each label, where A is [Z, extra.T]."""
        a = np.vstack([self.columns(np.arange(self.shape[1])), extra])
        if weights is not None:
            a *= np.sqrt(weights)
        if labels is None:
            return (a @ a.T)[None]
        parts = (a[:, labels == label] for label in range(labels.max() + 1))
        return np.array([part @ part.T for part in parts])

    def multiply(self, coefs: Any) -> Floats:
        """Return coefs @ Z.T, reading only the columns used."""
        coefs = coefs.toarray() if scipy.sparse.issparse(coefs) else coefs
        used = np.flatnonzero(coefs.any(axis=0))
        return coefs[:, used] @ self.columns(used)
