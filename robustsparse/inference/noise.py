"""The spread of the errors, from a sparse median regression that needs no tuning.

The check loss's gradient at the truth does not depend on the errors' scale, so an alpha
that keeps noise out is known beforehand, also for more columns than rows.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import ndtri

from robustsparse.arrays import Floats
from robustsparse.linalg.medians import NORMAL_MAD, weighted_quantile
from robustsparse.losses.quantile import (
    INTERPOLATED,
    ROUNDING,
    QuantileLoss,
    hall_sheather,
)
from robustsparse.matrices import Matrix
from robustsparse.path.engine import PathSolver
from robustsparse.path.problem import Problem
from robustsparse.penalties import MCP
from robustsparse.records import lazy

# Some noise is let in, since a missed effect inflates the scale far more than a false
# one deflates it. This many columns are expected on each side.
FALSE_ENTRIES = 3
MAX_ROUNDS = 5
# The fit uses a sample of this many rows, and as many more for each column; the errors
# that this adds are a small part of any residual. Every row's residual is then used.
SAMPLE, SAMPLE_PER_COLUMN = 4000, 50


@dataclass(frozen=True, eq=False)
class NoiseData:
    """What the median regression needs; `target` is the response less any offset."""

    matrix: Matrix
    target: Floats
    weights: Floats
    penalty_weights: Floats  # 0, 1 or infinite.
    intercept: bool
    freq_weights: Floats | None = None


class Noise:
    """Weighted residuals, less the `n_fitted` that a median regression interpolates.

    Residuals up to `rounding` count as zero. The scale is at most `ceiling` if most do.
    """

    def __init__(
        self,
        resid: Floats,
        weights: Floats,
        counts: Floats,
        n_fitted: int,
        rounding: float,
        ceiling: float,
    ) -> None:
        order = np.argsort(np.abs(resid))
        spared = np.cumsum(counts[order]) - min(n_fitted, counts.sum() - 1)
        order, spared = order[spared > 0], spared[spared > 0]
        self.resid, self.counts = resid[order], np.minimum(counts[order], spared)
        self.weights = weights[order] * (self.counts / counts[order])
        sizes = np.abs(self.resid)
        self.scale = self._quantile(sizes, slice(None), 0.5) / NORMAL_MAD
        misses = sizes > rounding
        self.is_degenerate = bool(misses.any() and self.scale <= rounding)
        if self.is_degenerate:
            typical = self._quantile(sizes, misses, 0.5)
            self.scale = min(typical * self.weights[misses].sum() / NORMAL_MAD, ceiling)
        elif not misses.any():
            self.scale = ceiling if ceiling < np.inf else 1.0

    def sparsity(self, q: float) -> float:
        """Return one over the density at the q-th quantile.

        It is a difference quotient of quantiles, with Hall and Sheather's bandwidth.
        Ties would make it zero, so it is at least a fifth of a normal density's.
        """
        z = ndtri(q)
        height = np.exp(-z * z / 2) / np.sqrt(2 * np.pi)
        window = hall_sheather(q, self.counts.sum())
        below, above = min(window, q / 2), min(window, (1 - q) / 2)
        order = np.argsort(self.resid)

        def rise(share: float) -> float:
            high = self._quantile(self.resid, order, q + share * above)
            return high - self._quantile(self.resid, order, q - share * below)

        # The window may reach a cluster of outliers that its middle half is clear of.
        quotient = min(rise(1.0), 4.0 * rise(0.5)) / (below + above)
        return float(max(quotient, self.scale / height / 5))

    def _quantile(self, values: Floats, order: Any, share: float) -> float:
        """Return a quantile of the values that `order` picks, in ascending order."""
        parts = values[order], self.weights[order], self.counts[order]
        return weighted_quantile(*parts, share)


@dataclass(frozen=True, eq=False)
class Sparsity:
    """The errors' sparsity at quantile `q`, from a pilot fitted on first use."""

    data: NoiseData
    q: float

    @lazy
    def value(self) -> float:
        """One over the density."""
        self.data.matrix.require_unchanged()
        return estimate_noise(self.data).sparsity(self.q)


def estimate_noise(data: NoiseData) -> Noise:
    """Fit the median by MCP, at the scale of the last fit, until that stops falling."""
    matrix, target, penalized = data.matrix, data.target, data.penalty_weights > 0
    weights, intercept = data.weights / data.weights.sum(), data.intercept
    order = np.argsort(target)
    counts = np.ones(target.size) if data.freq_weights is None else data.freq_weights
    median = weighted_quantile(target[order], weights[order], counts[order], 0.5)
    center = median if intercept else 0.0
    target = target - center
    rounding = ROUNDING * abs(center)
    noise = Noise(target, weights, counts, 0, rounding, np.inf)
    rounding += INTERPOLATED * noise.scale

    usable = ~matrix.constant & (data.penalty_weights < np.inf)
    size = max(int(np.count_nonzero(penalized & usable)), 1)
    fitting = _sample(weights, SAMPLE + SAMPLE_PER_COLUMN * int(usable.sum()))
    z = -ndtri(min(FALSE_ENTRIES / size, 0.5))
    alpha = abs(z) * np.sqrt(fitting @ (fitting / counts)) / 2
    most = int(np.count_nonzero(~penalized & usable)) + max(int(counts.sum()) // 3, 1)
    for _ in range(MAX_ROUNDS):
        # A normal density's height is about 1 / (2.5 SD).
        sparsity = 2.5 * float(noise.scale)
        loss = QuantileLoss(target, fitting, np.zeros(target.size), 0.5, sparsity)
        problem = Problem(
            matrix, loss, MCP(), data.penalty_weights, intercept=intercept
        )
        solver = PathSolver([problem], max_selected=most, n_jobs=1)
        solver.advance(np.linspace(max(solver.alpha_max, alpha), alpha, 6))
        (solutions,) = solver.paths()
        end = solutions.at(solutions.alphas.size - 1)
        fitted = end.intercepts[0] + matrix.multiply(end.coefs)[0]
        last, n_fitted = noise.scale, int(solutions.n_selected[-1]) + intercept
        noise = Noise(target - fitted, weights, counts, n_fitted, rounding, last)
        # With many rows, the penalty's bias is too small to be worth another round.
        if noise.scale > 0.8 * last or alpha * last < 0.05 * noise.scale:
            break
    return noise


def _sample(weights: Floats, size: int) -> Floats:
    """Return the weights of a fixed random sample of rows, or of all if few."""
    if weights.size <= size:
        return weights
    sampled = weights * (np.random.default_rng(0).permutation(weights.size) < size)
    return sampled / sampled.sum()
