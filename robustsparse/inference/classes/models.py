"""Unpenalised multinomial fits of a few columns, and the variance of their estimates.

Coefficients have a row for each of some orthonormal contrasts of the classes. No result
depends on which, since nothing here prefers a direction among them.
"""

from dataclasses import dataclass
from typing import Self, cast

import numpy as np
from scipy.linalg import helmert

from robustsparse.arrays import Bools, Floats, Ints
from robustsparse.inference.quadratic import uncentering
from robustsparse.inference.refit import MOST_HALVINGS, PRIOR_SD
from robustsparse.inference.sandwich import Variance, least_squares_variance
from robustsparse.inference.separation import NO_INFORMATION, RUNAWAY_STEP
from robustsparse.losses.multinomial import Multinomial
from robustsparse.path.problem import Problem
from robustsparse.records import lazy
from robustsparse.runtime.memory import require_room

# Newton's method has arrived once no linear predictor moves by this much. If it has
# not after so many steps, some rows are separated.
ARRIVED, MOST_STEPS = 1e-5, 25
# Less curvature than this in a row is rounding error.
FLAT = 1e-15


@dataclass(frozen=True, eq=False)
class ClassModel:
    """The log-likelihood of some standardised `columns`, a row for each."""

    loss: Multinomial
    columns: Floats

    @classmethod
    def spanning(cls, problem: Problem, *blocks: Floats) -> Self:
        """Return the model of an orthonormal basis of some columns and any ones."""
        loss = cast(Multinomial, problem.loss)
        ones = np.ones((int(problem.intercept), loss.weights.size))
        columns = np.vstack([ones, *blocks])
        return cls(loss, orthonormalizer(columns, loss.weights) @ columns)

    @lazy
    def contrasts(self) -> Floats:
        """A row for each contrast, and a column for each class."""
        return helmert(self.loss.n_classes)

    def linear(self, coefs: Floats) -> Floats:
        """Return the linear predictors."""
        return self.contrasts.T @ coefs @ self.columns

    def score(self, linear: Floats) -> Floats:
        """Return the gradient of the log-likelihood."""
        by_class = self.loss.score(linear) @ self.columns.T
        return self.loss.nobs * self.contrasts @ by_class

    def information(self, linear: Floats) -> Floats:
        """Return minus its Hessian, in the flattened coefficients."""
        return self.loss.nobs * self.loss.hessian(linear, self.columns)

    def inverse_root(self, linear: Floats) -> Floats:
        """Return R such that R R' inverts the information."""
        values, axes = np.linalg.eigh(self.information(linear))
        return axes / np.sqrt(np.maximum(values, FLAT * self.loss.nobs))

    def row_roots(self, linear: Floats) -> Floats:
        """Return R by contrast, class and row; R R' is a row's information."""
        mean, loss = self.loss.mean(linear), self.loss
        centered = self.contrasts[..., None] - (self.contrasts @ mean)[:, None]
        return centered * np.sqrt(mean * loss.weights * loss.nobs)

    def moves(self, directions: Floats, rows: Ints | slice = slice(None)) -> Floats:
        """Return how each column of `directions` moves each contrast in each row."""
        shape = len(self.contrasts), len(self.columns), directions.shape[1]
        return directions.reshape(shape).swapaxes(1, 2) @ self.columns[:, rows]

    def maximize(self, start: Floats | None = None) -> tuple[Floats, bool]:
        """Return the maximum by damped Newton steps, and whether they arrived.

        Without a `start`, it is under a weak prior, which keeps it finite.
        """
        precision = (start is None) / PRIOR_SD**2
        shape = len(self.contrasts), len(self.columns)
        coefs = np.zeros(shape) if start is None else start
        linear, ridge = self.linear(coefs), precision + FLAT * self.loss.nobs
        merit = self.loss.llf(linear) - precision * np.sum(coefs**2) / 2
        for _ in range(MOST_STEPS):
            matrix = self.information(linear) + ridge * np.eye(coefs.size)
            pull = self.score(linear) - precision * coefs
            step = np.linalg.solve(matrix, pull.ravel()).reshape(shape).astype(float)
            move = self.linear(step)
            if np.abs(move).max() < ARRIVED:
                return coefs + step, True
            for _ in range(MOST_HALVINGS):
                prior = precision * np.sum((coefs + step) ** 2) / 2
                tried = self.loss.llf(linear + move) - prior
                if tried >= merit - 1e-13 * abs(merit):
                    coefs, linear, merit = coefs + step, linear + move, tried
                    break
                step, move = step / 2, move / 2
        return coefs, False

    def runaway(self, linear: Floats) -> Bools:
        """Tell which columns have no finite estimate, at a fit that has converged."""
        # An orthonormal basis keeps mere collinearity from looking like a flat loss.
        basis = orthonormalizer(self.columns, self.loss.weights)
        model = ClassModel(self.loss, basis @ self.columns)
        curvatures, axes = np.linalg.eigh(model.information(linear))
        directions = axes.T.reshape(curvatures.size, -1, len(basis))
        reach = np.array([np.abs(model.linear(d)).max() for d in directions])
        flat = curvatures < NO_INFORMATION * reach**2
        pulls = np.abs(model.score(linear).ravel() @ axes)
        flat |= pulls * reach > RUNAWAY_STEP * curvatures
        shares = np.linalg.norm(directions[flat] @ basis, axis=1) / reach[flat, None]
        return (shares * np.ptp(self.columns, axis=1) > 0.01).any(axis=0)

    def variance(
        self,
        linear: Floats,
        root: Floats,
        combinations: Floats,
        sets: list[Ints],
        clusters: Ints | None,
        cov_type: str,
    ) -> Variance:
        """Return the variance of combinations of the coefficients.

        `root` is the `inverse_root` at `linear`. To first order the fit is least
        squares, in which an observation is a cluster with a row for each class.
        """
        loss, spread = self.loss, combinations @ root
        classical = spread @ spread.T
        plain = Variance(
            classical=classical,
            sandwich=classical,
            unknown=0 * classical,
            errors=np.sqrt(classical.diagonal()),
            df=np.full(len(spread), np.inf),
            joint_df=np.full(len(sets), np.inf),
            sets=sets,
            cov_type=cov_type,
            is_clustered=False,
        )
        if cov_type == "nonrobust":
            return plain
        height = loss.nobs if clusters is None else clusters.size
        remedy = 'Use cov_type="nonrobust".'
        require_room(height * loss.n_classes, len(root), "The table", remedy=remedy)
        rows, weights = np.arange(loss.weights.size), loss.weights * loss.nobs
        if clusters is None:
            rows, weights = rows.repeat(loss.counts.astype(np.int64)), loss.unit_weights
        mean = np.maximum(loss.mean(linear)[:, rows], 1e-100)
        roots = np.sqrt(mean * weights[rows])
        centered = self.contrasts[..., None] - (self.contrasts @ mean)[:, None]
        columns = (centered * roots)[:, None] * self.columns[:, None, rows]
        labels = np.arange(rows.size) if clusters is None else clusters
        found = least_squares_variance(
            columns.reshape(len(root), -1),
            (roots * (loss.indicators[:, rows] / mean - 1)).ravel(),
            spread @ root.T,
            classical_root=spread.T,
            df=loss.nobs,
            clusters=np.tile(labels, loss.n_classes),
            sets=sets,
            cov_type=cov_type,
        )
        floor = classical.diagonal() * (cov_type == "robust")
        errors = np.sqrt(np.maximum(found.sandwich.diagonal(), floor))
        if clusters is None:  # As for two classes, the statistics are then normal.
            return plain._replace(sandwich=found.sandwich, errors=errors)
        return found._replace(errors=np.where(np.isnan(found.errors), np.nan, errors))


def read_columns(problem: Problem, index: Ints) -> Floats:
    """Return some standardised columns, which are centred if there is an intercept."""
    return problem.matrix.columns(index) + uncentering(problem, index)[:, None]


def orthonormalizer(columns: Floats, weights: Floats) -> Floats:
    """Return what combines some columns into an orthonormal basis of their span."""
    squares, axes = np.linalg.eigh((columns * weights) @ columns.T)
    independent = squares > 1e-10 * squares.max(initial=0)
    return (axes[:, independent] / np.sqrt(squares[independent])).T
