"""Marginal false discovery rates (Breheny, 2019; Miller and Breheny, 2023).

They count as false only a column that is independent of the response, and so not one
that is correlated with a true effect. A group counts as one discovery, and so do the
coefficients of a column for several classes.
"""

from collections.abc import Iterator
from functools import partial

import numpy as np
from scipy.linalg import helmert
from scipy.special import chdtrc, ndtr, ndtri

from robustsparse.arrays import Floats, Ints
from robustsparse.inference.core import group_labels
from robustsparse.inference.design_effect import design_effect
from robustsparse.inference.quadratic import noise_length
from robustsparse.losses.base import Loss
from robustsparse.losses.multinomial import Multinomial
from robustsparse.matrices.tiling import strips
from robustsparse.path.basis import Basis, make_basis
from robustsparse.path.problem import Problem
from robustsparse.path.solutions import Solutions, predict_rows

# The normal density underflows beyond this.
FARTHEST = 39.0
BINS_PER_BANDWIDTH, MOST_BINS = 40, 2**16
BATCH = 2**22


def local_rates(
    problem: Problem,
    solution: Solutions,
    linear: Floats,
    gradient: Floats,
    robust: bool,
) -> Floats:
    """Return each column's local rate, or NaN if the penalty does not choose it.

    `gradient` is the score at `linear` times the matrix's standardised columns.
    """
    loss, basis = problem.loss, make_basis(problem)
    groups = _Groups(problem, basis)
    rates = np.full(gradient.shape[-1], np.nan)
    # This divisor is ncvreg's.
    df = loss.nobs - solution.sizes.nnz + 1
    if groups.ranks.size < 2 or df <= 0 or problem.is_ridge:
        return rates
    ((noise, curvature),) = _spreads(
        problem, basis, linear[None], np.array([df]), robust
    )
    if robust:
        noise *= np.sqrt(design_effect(problem, linear))
    if noise == 0:
        return rates
    totals = np.atleast_2d(loss.score(linear)).sum(axis=1)
    pulls = basis.gradient(np.array(gradient, ndmin=2), totals)[:, groups.columns]
    coefs = basis.from_matrix_scale(np.atleast_2d(solution.first_coefs()))[1]
    shares, axes = _score_axes(loss, linear)
    curvature = np.outer(shares, groups.mean(curvature)[groups.of])
    statistics = axes @ pulls + curvature * (axes @ coefs[:, groups.columns])
    statistics /= noise * np.sqrt(curvature)
    if groups.ranks.size < statistics.size:
        # A group's statistic has no sign, so it counts once with each.
        squares = np.bincount(groups.of, np.square(statistics).sum(axis=0))
        tails = chdtrc(groups.ranks * shares.size, squares)
        statistics = np.minimum(-ndtri(tails / 2), FARTHEST)
        ratios = _null_share(np.append(statistics, -statistics))[groups.of]
    else:
        ratios = _null_share(statistics[0])
    rates[groups.columns] = ratios
    return rates


def path_rates(
    problem: Problem, solutions: Solutions, robust: bool
) -> tuple[Floats, Floats]:
    """Return each alpha's expected number of false selections, and their share."""
    loss, basis = problem.loss, make_basis(problem)
    groups = _Groups(problem, basis)
    if problem.is_ridge:  # It keeps every column, whatever the evidence.
        kept = np.full(solutions.alphas.size, float(groups.ranks.size))
        return kept, np.sign(kept)
    df = loss.nobs - solutions.n_selected - problem.intercept
    weights = groups.mean(basis.l1_weight)
    (kinds, ranks), counts = np.unique(
        [weights, groups.ranks], axis=1, return_counts=True
    )
    group_of = np.full(basis.usable.size, -1)
    group_of[groups.columns] = groups.of
    expected, selected = np.empty((2, df.size))
    alphas = solutions.alphas
    if problem.first_stage:  # Its weights favour the noise that it let in.
        alphas = np.full(df.size, problem.first_stage.alpha)
    for batch in strips(df.size, max(BATCH // max(problem.matrix.shape), 8)):
        linear = predict_rows(
            problem.matrix, solutions.intercepts[batch], solutions.coefs[batch]
        )
        spreads = _spreads(problem, basis, linear, np.maximum(df[batch], 1), robust)
        if batch.start == 0:
            effect = design_effect(problem, linear[0]) if robust else 1.0
        for step, (noise, curvature) in enumerate(spreads, batch.start):
            chosen = group_of[
                solutions.sizes.indices[slice(*solutions.sizes.indptr[step:][:2])]
            ]
            selected[step] = np.unique(chosen[chosen >= 0]).size
            reach = alphas[step] / noise / np.sqrt(effect) if noise else np.inf
            if np.ndim(curvature):
                sizes = reach * weights / np.sqrt(groups.mean(curvature))
                shares = _score_axes(loss, linear[step - batch.start])[0]
                expected[step] = _tails(*_as_round(groups.ranks, sizes, shares)).sum()
            else:
                expected[step] = _tails(ranks, reach * kinds / curvature**0.5) @ counts
    # With no residuals left to judge by, every selection may be false.
    expected = np.where(df > 0, np.minimum(expected, selected), selected)
    return expected, expected / np.maximum(selected, 1)


class _Groups:
    """The penalised `columns`, the group that each is `of`, and the groups' `ranks`."""

    def __init__(self, problem: Problem, basis: Basis) -> None:
        self.columns = np.flatnonzero((problem.penalty_weights > 0) & basis.usable)
        self.of: Ints = np.arange(self.columns.size)
        self.ranks: Floats = np.ones(self.columns.size)
        if basis.rotation is not None:
            labels = group_labels(problem)[self.columns]
            self.of = np.unique(labels, return_inverse=True)[1]
            real = abs(basis.rotation).sum(axis=0)[self.columns] > 0
            self.ranks = np.bincount(self.of, real).astype(float)

    def mean(self, values: Floats | float) -> Floats:
        """Return each group's mean of a value for every column."""
        if np.ndim(values) == 0:
            return np.full(self.ranks.size, values)
        return np.bincount(self.of, np.take(values, self.columns)) / np.bincount(
            self.of
        )


def _spreads(
    problem: Problem, basis: Basis, linears: Floats, df: Ints, robust: bool
) -> Iterator[tuple[float, Floats | float]]:
    """Yield each fit's noise and curvature; a score has the SD noise √curvature."""
    loss = problem.loss
    weights = np.array([loss.curvature(linear) for linear in linears])
    masses = weights.sum(axis=1)
    lengths = map(partial(noise_length, loss), map(loss.score, linears), weights)
    noises = np.fromiter(lengths, float) / np.sqrt(df)
    if not loss.is_likelihood:  # Its curvature is the same for every row.
        yield from zip(noises, masses, strict=True)
        return
    means, sds = problem.matrix.moments(weights / masses[:, None])
    for noise, mass, mean, sd in zip(noises, masses, means, sds, strict=True):
        curvature = mass * (np.hypot(sd, mean - basis.shift) * basis.factor) ** 2
        if loss.has_unit_dispersion:
            noise = max(loss.nobs**-0.5, noise * (robust and loss.can_overdisperse))
        yield noise, np.maximum(curvature, np.finfo(float).tiny)


def _score_axes(loss: Loss, linear: Floats) -> tuple[Floats, Floats]:
    """Return a null score's principal variances over their mean, and their axes."""
    if not isinstance(loss, Multinomial):
        return np.ones(1), np.ones((1, 1))
    ones = np.ones((1, loss.weights.size))
    variances, axes = np.linalg.eigh(loss.hessian(linear, ones))
    variances = np.maximum(variances, 1e-15)
    return variances / variances.mean(), axes.T @ helmert(loss.n_classes)


def _as_round(ranks: Floats, lengths: Floats, shares: Floats) -> tuple[Floats, Floats]:
    """Return standard vectors' ranks and lengths, for those with unequal variances.

    Their squared lengths have the same first three moments (Pearson, 1959).
    """
    first, second, third = (np.sum(shares**power) for power in (1, 2, 3))
    squares = np.minimum(lengths, 1e100) ** 2 - ranks * (first - second**2 / third)
    return ranks * second**3 / third**2, np.sqrt(squares.clip(0) * second / third)


def _tails(ranks: Floats, lengths: Floats) -> Floats:
    """Return the chance that a standard normal vector is longer than each length."""
    if ranks.max(initial=1) == 1:
        return 2 * ndtr(-lengths)
    return chdtrc(ranks, np.minimum(lengths, 1e100) ** 2)


def _null_share(statistics: Floats) -> Floats:
    """Return the normal density over the statistics' own kernel density, up to 1.

    No mixture of unit normals is denser than one of them at its peak, so neither is the
    estimate. Statistics that crowd round zero, as near separation, are no discoveries.
    """
    statistics = np.clip(statistics, -1e100, 1e100)
    lower, upper = np.quantile(statistics, [0.25, 0.75])
    sd = statistics.std(ddof=1)
    spread = min(sd, (upper - lower) / 1.34) or sd or 1.0
    bandwidth = 0.9 * spread * statistics.size**-0.2
    # Statistics beyond this have no share, and add nothing to the others' density.
    reach = FARTHEST + 6 * bandwidth
    near = np.clip(statistics, -reach, reach)
    step = max(bandwidth / BINS_PER_BANDWIDTH, np.ptp(near) / MOST_BINS)
    places = (near - near.min()) / step
    bins = places.astype(np.int64)
    shares, size = places - bins, bins.max() + 2
    counts = np.bincount(bins, 1 - shares, size) + np.bincount(bins + 1, shares, size)
    half = int(6 * bandwidth / step) + 1
    kernel = np.exp(-0.5 * (np.arange(-half, half + 1) * step / bandwidth) ** 2)
    sums = np.convolve(counts, kernel)[half:-half]
    density = (sums[bins] * (1 - shares) + sums[bins + 1] * shares) / bandwidth
    return np.minimum(
        np.exp(-0.5 * near**2) * np.maximum(statistics.size / density, 1), 1.0
    )
