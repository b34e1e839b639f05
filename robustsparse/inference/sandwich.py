"""The sandwich variance of linear estimates, for independent rows or for clusters.

Each estimate is a combination of a pool's columns times the working response. The
residuals are those of the base model, corrected for its leverage: for the default by
HC2, or halfway from CR2 (Bell and McCaffrey, 2002) to CR3; otherwise by HC3 or CR3.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from scipy.special import chdtrc, fdtrc

from robustsparse.arrays import Floats, Ints
from robustsparse.inference.core import Base
from robustsparse.inference.quadratic import Point, Pool, noise_length
from robustsparse.inference.stepwise import Regression
from robustsparse.losses.gaussian import GaussianLoss
from robustsparse.matrices import as_matrix
from robustsparse.matrices.tiling import strips
from robustsparse.path.problem import Problem
from robustsparse.penalties import Lasso

COV_TYPES = ("robust", "nonrobust", "HC3")
# Entries of the pool's columns that are worked on at once.
TILE = 2**18
# CR2 has 0.5 here, and is too small when many columns vary between few clusters. CR3
# has 1, and is then far too large.
CLUSTER_POWER = 0.75
# A row with this much leverage is fitted exactly, and its variance is unknown. So is
# a combination of one cluster's rows, such as their mean beside the cluster's dummy.
EXACT = 1 - 1e-8
UNKNOWN = 1e8
# Clusters whose rows have less leverage than this in all need no eigenvalues.
SLIGHT = 1e-2
# Rows with less leverage than this cannot carry an estimate, even in twos.
HEAVY = 0.1
# An estimate rests on two rows if its variance is this many times greater without them.
FRAGILE = 1e4


class Contrasts(NamedTuple):
    """Estimates: `weights` times the pool's columns, plus `levels` times the mean.

    The first `n_adjusted` allow for every member of the base model.
    """

    weights: Any  # Dense or sparse, with a row for each estimate.
    levels: Floats
    n_adjusted: int


class TermTest(NamedTuple):
    """The F test that all of a term's columns have no effect."""

    term: int
    statistic: float
    df_constraint: int
    df_denom: float
    pvalue: float


class Variance(NamedTuple):
    """What is known of the errors of some estimates.

    Attributes
    ----------
    classical, sandwich : ndarray
        Two covariance matrices, of which the first assumes one variance for all rows.
    unknown : ndarray
        A vast variance for what is fitted exactly in a row or a cluster, which keeps it
        out of joint tests.
    errors : ndarray
        The standard errors to report; NaN if an estimate rests on one or two rows.
    df, joint_df : ndarray
        The degrees of freedom for each estimate, and for each of the `sets` of them.
    sets : list of ndarray
        The estimates that each `joint_test` takes.
    cov_type : str
        Under the default, tests and correlations use both matrices.
    is_clustered : bool
        Whether joint tests need the correction for a covariance from few clusters.
    """

    classical: Floats
    sandwich: Floats
    unknown: Floats
    errors: Floats
    df: Floats
    joint_df: Floats
    sets: list[Ints]
    cov_type: str
    is_clustered: bool

    def correlation(self) -> Floats:
        """Return the estimates' correlations, by both covariances for the default."""
        cov = self.sandwich + self.classical * (self.cov_type == "robust")
        sds = np.sqrt(np.where(cov.diagonal() > 0, cov.diagonal(), np.nan))
        return cov / sds / sds[:, None]

    def covariances(self, rows: Ints | slice = slice(None)) -> Floats | None:
        """Return the two matrices of which a contrast takes the larger variance.

        They are the sandwich and the classical one, in units of `errors`. No single
        matrix has that variance for every contrast. Only the default has two.
        """
        if self.cov_type != "robust":
            return None
        pair = np.array([m[rows][:, rows] for m in (self.sandwich, self.classical)])
        sds, errors = np.sqrt(pair.diagonal(0, 1, 2).clip(0)), self.errors[rows]
        # An error that exceeds both comes from a floor under the classical one.
        units = np.array([errors, np.where(errors > sds[0], sds[1], errors)])
        units = np.where(units > 0, units, np.nan)
        return pair / units[:, None] / units[..., None]

    def single_test(self, term: int, estimates: Floats, row: int) -> TermTest:
        """Return the square of one estimate's t test."""
        square = float(estimates[row] / self.errors[row]) ** 2
        return _f_test(term, square, 1, self.df[row])

    def joint_test(self, term: int, estimates: Floats, which: int) -> TermTest:
        """Return the weaker of the classical and the sandwich F test of a set."""
        rows, df = self.sets[which], self.joint_df[which]
        if (size := rows.size) == 1:
            return self.single_test(term, estimates, rows[0])
        block = np.ix_(rows, rows)
        whitener = _whitener(self.classical[block])
        white = whitener @ estimates[rows]
        if np.linalg.eigvalsh(whitener @ self.unknown[block] @ whitener.T)[0] > 1:
            return _f_test(term, np.nan, size, np.nan)  # Nothing is left to test.
        sandwich = self.sandwich[block] + self.unknown[block]
        ratios, axes = np.linalg.eigh(whitener @ sandwich @ whitener.T)
        wald = np.sum((white @ axes) ** 2 / np.maximum(ratios, 1e-12))
        if self.cov_type == "robust":
            wald = min(wald, white @ white)
        if self.is_clustered:
            # Hotelling's correction, for a covariance from few clusters.
            wald, df = wald * (df - size + 1) / df, df - size + 1
        return _f_test(term, float(wald), size, df)


def _f_test(term: int, wald: float, size: int, df: float) -> TermTest:
    if not df >= 1:
        return TermTest(term, np.nan, size, np.nan, np.nan)
    pvalue = fdtrc(size, df, wald / size) if np.isfinite(df) else chdtrc(size, wald)
    return TermTest(term, wald / size, size, float(df), float(pvalue))


def _whitener(cov: Floats) -> Floats:
    """Return W with ``W @ cov @ W.T = I``, less directions lost in rounding error."""
    sds = np.sqrt(cov.diagonal())
    values, axes = np.linalg.eigh(cov / sds / sds[:, None])
    return (axes / np.sqrt(np.where(values > 1e-14, values, np.inf))).T / sds


def least_squares_variance(
    columns: Floats,
    resid: Floats,
    combinations: Floats,
    *,
    classical_root: Floats,
    df: int,
    clusters: Ints | None,
    sets: list[Ints],
    cov_type: str,
) -> Variance:
    """Return the variance of ``combinations @ columns @ resid``, for a fit's residuals.

    The caller's classical covariance, with `df` degrees of freedom, replaces the usual.
    """
    (width, nobs), zeros = columns.shape, np.zeros(len(columns))
    loss = GaussianLoss(resid, np.full(nobs, 1 / nobs), np.zeros(nobs))
    matrix = as_matrix(columns.T)
    problem = Problem(matrix, loss, Lasso(), zeros, intercept=False, clusters=clusters)
    pool = Pool(problem, np.arange(width), columns, zeros)
    point = Point(0.0, zeros, np.zeros(nobs))
    fit = Regression(pool.expand(point), pool.index)
    factors = fit.quadratic.factors
    weights = (
        combinations * nobs * loss.score_scale / np.where(factors, factors, np.inf)
    )
    contrasts = Contrasts(weights, np.zeros(len(weights)), len(weights))
    found = variance(Base(pool, point, fit), contrasts, sets, cov_type)
    classical = classical_root.T @ classical_root
    found, errors = found._replace(classical=classical), np.sqrt(classical.diagonal())
    if cov_type == "robust":
        return found._replace(errors=np.maximum(found.errors, errors))
    if cov_type == "HC3":
        return found
    found.df[:] = found.joint_df[:] = df
    return found._replace(sandwich=classical, errors=errors)


def variance(
    base: Base, contrasts: Contrasts, sets: list[Ints], cov_type: str
) -> Variance:
    """Return the variance of the estimates; `sets` lists those to be tested jointly."""
    problem, quadratic = base.pool.problem, base.fit.quadratic
    loss, weights = problem.loss, contrasts.weights
    unscaled = weights @ (weights @ quadratic.gram).T
    unscaled += np.outer(contrasts.levels, contrasts.levels / quadratic.mass)
    dispersion = quadratic.least_dispersion
    if not (loss.has_unit_dispersion and cov_type == "nonrobust"):
        score, curvature = base.pool.derivatives(base.point)
        noise = noise_length(loss, score, curvature)
        if loss.is_likelihood and cov_type == "nonrobust":  # Pearson's, as is usual.
            noise = np.hypot.reduce(score / np.sqrt(np.maximum(curvature, 1e-300)))
        dispersion = max(dispersion, noise**2 / max(base.fit.df, 1))
    classical = dispersion * unscaled
    df = np.full(
        len(classical), np.inf if loss.has_unit_dispersion else max(base.fit.df, 1.0)
    )
    joint_df = np.full(len(sets), df[0])
    if cov_type == "nonrobust":
        errors, rest = np.sqrt(classical.diagonal()), (sets, cov_type, False)
        return Variance(
            classical, classical, 0 * classical, errors, df, joint_df, *rest
        )
    meat = _Meat(base, contrasts, unscaled, sets, cov_type)
    sandwich, inflation = meat.total + dispersion * meat.exact, meat.inflation()
    inflation[contrasts.n_adjusted :] = 1.0
    variances = sandwich.diagonal()
    alone = meat.exact.diagonal() > unscaled.diagonal() / UNKNOWN
    alone[contrasts.n_adjusted :] = False
    if cov_type == "robust":
        floor = classical.diagonal() * np.maximum(inflation / 2, 1)
        floor = np.maximum(floor, quadratic.least_dispersion * meat.modelled)
        variances = np.where(inflation < FRAGILE, np.maximum(variances, floor), np.nan)
    else:
        rounding = (
            quadratic.least_dispersion
            * unscaled.diagonal()
            * (not loss.has_unit_dispersion)
        )
        variances = np.where(alone, np.nan, np.maximum(variances, rounding))
    if cov_type == "robust" and (kish := loss.weights @ loss.unit_weights) > 1 + 1e-9:
        # Uneven weights leave the variance to be estimated from fewer rows.
        df[:] = joint_df[:] = max(base.fit.df / kish, 1)
    if (
        cov_type == "robust"
        and problem.clusters is None
        and not loss.has_unit_dispersion
    ):
        # A floor guards rows, so their degrees of freedom rise faster than clusters'.
        # As Satterthwaite has it, the part of a variance that it adds is known.
        few = meat.cluster_df()[0]
        part = sandwich.diagonal()
        estimated = np.divide(
            part, variances, out=np.ones_like(part), where=variances > 0
        )
        df = np.clip(few * (few + 1) / 3 / np.clip(estimated, 0.5, 1) ** 2, 1, df)
    if problem.clusters is not None:
        df[:] = joint_df[:] = min(np.unique(problem.clusters).size - 1, df[0])
        if cov_type == "robust":
            df, joint_df = map(np.minimum, (df, joint_df), meat.cluster_df())
        # No residual tells how much a cluster's own effect varies, so however small
        # its part in an estimate looks, it could be the largest.
        variances = np.where((df >= 1) & ~alone, variances, np.nan)
    unknown = UNKNOWN * dispersion * meat.exact
    errors, rest = np.sqrt(variances), (sets, cov_type, problem.clusters is not None)
    return Variance(classical, sandwich, unknown, errors, df, joint_df, *rest)


class _Meat:
    """Sums over rows or clusters of what each adds to the estimates."""

    def __init__(
        self,
        base: Base,
        contrasts: Contrasts,
        unscaled: Floats,
        sets: list[Ints],
        cov_type: str,
    ) -> None:
        pool, point, fit = base
        loss, clusters, mass = (
            pool.problem.loss,
            pool.problem.clusters,
            fit.quadratic.mass,
        )
        self.total, self.exact = np.zeros((2, *unscaled.shape))
        self._norms = np.maximum(unscaled.diagonal(), np.finfo(float).tiny)
        self._heavy: list[tuple[Floats, ...]] = []
        self._sets = [(s, _whitener(unscaled[s[:, None], s])) for s in sets]
        self._spread, self._joint_spread = np.zeros(len(unscaled)), np.zeros(len(sets))

        score, curvature = pool.derivatives(point)
        roots = np.sqrt(np.maximum(curvature, np.finfo(float).tiny))
        counts, resid = np.maximum(loss.counts, 1), score / roots
        whitener = np.zeros((fit.members.size + 1, pool.index.size))
        whitener[1:, fit.members] = fit.inverse_root().T
        power = 0.5 if clusters is None else CLUSTER_POWER
        power = power if cov_type == "robust" else float(loss.has_intercept)
        self.modelled = np.zeros(len(unscaled))
        ratios = loss.variance_ratios(point.linear, max(fit.df, 1))
        coupled = uncoupled = None
        if not loss.has_intercept:  # Each row is compared with its risk sets.
            columns = pool.rows(fit.quadratic)
            centered = pool.curved(point, columns) / roots**2
            coupled = (
                centered,
                loss.score_residuals(point.linear, columns) / loss.score_scale,
            )
            if clusters is not None:
                uncoupled = _uncoupled(fit, contrasts, columns, roots)
        for units in _units(clusters, score.size, pool.index.size):
            rows = _flat(units)
            columns = coupled[0][:, rows] if coupled else pool.rows(fit.quadratic, rows)
            basis = whitener @ columns
            basis[0] = 1 / np.sqrt(mass)
            basis *= roots[rows]
            directions = contrasts.weights @ columns
            directions += (contrasts.levels / mass)[:, None]
            directions *= roots[rows]
            leverage = np.einsum("ji,ji->i", basis, basis) / counts[rows]
            self._note_heavy(leverage, counts[rows], basis, directions)
            if ratios is not None:
                self.modelled += directions**2 @ ratios[rows]
            if clusters is None:
                adjusted = resid[rows] * _correction(leverage, power)
                exact = leverage > EXACT
                lost = directions[:, exact] / np.sqrt(counts[rows][exact])
                shares = np.square(directions) / self._norms[:, None]
                self._spread += np.square(shares, out=shares) @ (1 / counts[rows])
            else:
                shape = -1, *units.shape
                blocks = basis.reshape(shape), directions.reshape(shape)
                adjusted, lost = _cluster_resid(*blocks, resid[units], power)
                if uncoupled:
                    plain = uncoupled[0][:, units], uncoupled[1][:, units]
                    lost = _cluster_resid(*plain, resid[units], power)[1]
                self._note_shares(blocks[1])
            if lost.size:
                self.exact += lost @ lost.T
            if coupled:
                parts = directions * (adjusted - resid[rows])
                parts += contrasts.weights @ coupled[1][:, rows]
            else:
                parts = np.multiply(directions, adjusted, out=directions)
            if clusters is not None:
                parts = parts.reshape(shape).sum(axis=2)
            elif loss.freq_weights is not None:
                parts /= np.sqrt(counts[rows])
            self.total += parts @ parts.T

    def inflation(self) -> Floats:
        """Return how much each variance would grow without its two weightiest rows."""
        leverage, counts, basis, directions = (
            np.concatenate(parts, axis=-1) for parts in zip(*self._heavy, strict=True)
        )
        # A row that stands for several can be both of them; two empty ones pad the
        # list.
        twice = np.arange(leverage.size).repeat(np.minimum(counts, 2).astype(np.int64))
        left = np.pad(
            np.maximum(1 - leverage[twice], 1 - EXACT), (0, 2), constant_values=1
        )
        basis, directions = (
            np.pad(x[:, twice], [(0, 0), (0, 2)]) for x in (basis, directions)
        )
        a, b = (directions**2 / left).argpartition(-2, axis=1)[:, -2:].T
        d_a, d_b = (directions[np.arange(a.size), k] for k in (a, b))
        cross = np.einsum("ji,ji->i", basis[:, a], basis[:, b])
        determinant = np.maximum(
            left[a] * left[b] - cross**2, (1 - EXACT) * left[a] * left[b]
        )
        added = d_a**2 * left[b] + 2 * d_a * d_b * cross + d_b**2 * left[a]
        return 1 + added / determinant / self._norms

    def cluster_df(self) -> tuple[Floats, Floats]:
        """Return the effective number of clusters, less one, for estimates and sets."""
        sizes = np.array([s.size for s, _ in self._sets])
        single = 1 / np.maximum(self._spread, 1e-100)
        return single - 1, sizes * (sizes + 1) / np.maximum(
            self._joint_spread, 1e-100
        ) - 1

    def _note_heavy(
        self, leverage: Floats, counts: Floats, basis: Floats, directions: Floats
    ) -> None:
        (heavy,) = (leverage > HEAVY).nonzero()
        root = np.sqrt(counts[heavy])
        basis, directions = basis[:, heavy] / root, directions[:, heavy] / root
        self._heavy.append((leverage[heavy], counts[heavy], basis, directions))

    def _note_shares(self, directions: Floats) -> None:
        """Add up the squared shares of the information that some clusters hold."""
        shares = np.einsum("jgi,jgi->jg", directions, directions) / self._norms[:, None]
        self._spread += np.vecdot(shares, shares)
        for k, (members, whitener) in enumerate(self._sets):
            white = whitener @ directions[members].transpose(1, 0, 2)
            blocks = white @ white.transpose(0, 2, 1)
            self._joint_spread[k] += np.sum(blocks**2) + np.sum(
                np.trace(blocks, 0, 1, 2) ** 2
            )


def _uncoupled(
    fit: Regression, contrasts: Contrasts, columns: Floats, roots: Floats
) -> tuple[Floats, Floats]:
    """Return the basis and the directions of least squares with an intercept.

    Comparing rows with their risk sets spreads a cluster's dummy over other clusters,
    which hides that the model fits that cluster's own effect.
    """
    basis, root = np.linalg.qr(np.vstack([roots, columns[fit.members] * roots]).T)
    loadings = contrasts.weights @ fit.quadratic.gram[:, fit.members]
    return basis.T, loadings @ np.linalg.inv(root)[1:] @ basis.T


def _units(clusters: Ints | None, nobs: int, width: int) -> Iterator[Any]:
    """Yield runs of rows, or arrays with a line for each cluster of one size."""
    step = max(TILE // max(width, 1), 1024)
    if clusters is None:
        yield from strips(nobs, step)
        return
    sizes = np.bincount(clusters)[clusters]
    order = np.lexsort((clusters, sizes))
    for rows in np.split(order, np.flatnonzero(np.diff(sizes[order])) + 1):
        lines = rows.reshape(-1, size := sizes[rows[0]])
        yield from (lines[part] for part in strips(len(lines), step // size))


def _flat(units: Any) -> Any:
    return units if isinstance(units, slice) else units.ravel()


def _correction(leverage: Floats, power: float) -> Floats:
    """Return what undoes a fit's shrinking of residuals; 0 where it leaves none."""
    return (leverage <= EXACT) * np.maximum(1 - leverage, 1 - EXACT) ** -power


def _cluster_resid(
    basis: Floats, directions: Floats, resid: Floats, power: float
) -> tuple[Floats, Floats]:
    """Multiply each cluster's residuals by a power of its block of I - H.

    Also return the directions' parts along each axis where that block leaves none.
    """
    if np.einsum("jgi,jgi->g", basis, basis).max() < SLIGHT:
        # Two terms of the binomial series are then exact to six digits.
        adjusted = term = resid
        for factor in (power, (power + 1) / 2):
            products = np.einsum("jgi,gi->jg", basis, term)
            term = factor * np.einsum("jgi,jg->gi", basis, products)
            adjusted = adjusted + term
        return adjusted.ravel(), np.zeros((len(directions), 0))
    axes = basis.transpose(1, 2, 0)
    if axes.shape[1] <= axes.shape[2]:
        leverage, axes = np.linalg.eigh(axes @ axes.transpose(0, 2, 1))
    else:
        leverage, turn = np.linalg.eigh(axes.transpose(0, 2, 1) @ axes)
        axes = axes @ turn / np.sqrt(np.maximum(leverage, 1e-14))[:, None]
    moves = (_correction(leverage, power) - 1) * np.einsum("gik,gi->gk", axes, resid)
    cluster, axis = (leverage > EXACT).nonzero()
    lost = np.einsum("jgi,gi->jg", directions[:, cluster], axes[cluster, :, axis])
    return (resid + np.einsum("gik,gk->gi", axes, moves)).ravel(), lost
