"""NumPy arrays as predictors."""

import zlib

import numpy as np

from robustsparse.arrays import Bools, Floats, Ints
from robustsparse.design.matrices.base import Matrix


class DenseMatrix(Matrix):
    """An array in memory."""

    def __init__(self, source: np.ndarray) -> None:
        self.source, self.shape = source, source.shape
        x = np.asarray(source, dtype=float)
        with np.errstate(all="ignore"):
            self.finite = np.isfinite(x).all(axis=0)
            self.center = x.mean(axis=0)
            spread = np.ptp(x, axis=0)
            self.constant = spread <= 1e-15 * np.abs(x).max(axis=0)
            self.scale = ((x - self.center) / spread).std(axis=0) * spread
        self.scale[self.constant] = 1.0
        self.fingerprint = zlib.crc32(source.tobytes())

    def changed(self) -> bool:
        """Tell whether X has been edited since it was surveyed."""
        return self.fingerprint != zlib.crc32(self.source.tobytes())

    def raw_columns(self, index: Ints) -> Floats:
        """Return X[:, index].T."""
        return np.array(self.source.T[index], dtype=float, order="C")

    def take_rows(self, rows: Ints | Bools) -> Matrix:
        """Return the matrix of some rows."""
        return DenseMatrix(self.source[rows])

    def correlate(self, vectors: Floats) -> Floats:
        """Return vectors @ Z."""
        self.passes += 1
        return vectors @ self.columns(np.arange(self.shape[1])).T
