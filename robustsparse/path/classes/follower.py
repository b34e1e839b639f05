"""The check of a path whose columns have a coefficient for each class."""

from dataclasses import replace

import numpy as np

from robustsparse.arrays import Floats, Ints
from robustsparse.matrices.tiling import strips
from robustsparse.path.basis import Basis
from robustsparse.path.classes.stepper import with_intercept
from robustsparse.path.contract import Segment
from robustsparse.path.follower import PathFollower
from robustsparse.path.gradients import FullGradient
from robustsparse.path.kkt import Violations, measure_violations
from robustsparse.path.solutions import Solutions
from robustsparse.penalties.regularizer import Groups

# The copies that a check makes of this many coefficients stay in cache.
CHECKED_AT_ONCE = 2**17


def _lengths(
    basis: Basis, gradients: Floats, index: Ints | slice = slice(None)
) -> Floats:
    """Return the length of what could move each column from zero.

    It is negative where the column may only fall, as the basis expects.
    """
    rises, falls = basis.lower[index] == 0, basis.upper[index] == 0
    if rises.any() or falls.any():
        gradients = gradients * ~(rises & (gradients < 0) | falls & (gradients > 0))
    lengths = np.sqrt(np.einsum("akj,akj->aj", gradients, gradients))
    return np.negative(lengths, out=lengths, where=falls)


class ClassGradient(FullGradient):
    """Knows each column's gradient by its length over the classes."""

    def __init__(
        self, basis: Basis, scores: Floats, alphas: Floats, weights: Floats | None
    ) -> None:
        _, self.n_classes, nobs = scores.shape
        alphas = alphas.repeat(self.n_classes)
        super().__init__(basis, scores.reshape(-1, nobs), alphas, weights)

    def receive(self, products: np.ndarray, error: float) -> None:
        """Take the products of `vectors` with Z, and a bound on their errors."""
        super().receive(products, error * np.sqrt(self.n_classes))
        values = self.values.reshape(-1, self.n_classes, products.shape[1])
        self.values = _lengths(self.basis, values)
        if error:  # The sum rounds too.
            self.values *= 1 + self.n_classes * np.finfo(values.dtype).eps
        self.units = self.units[:: self.n_classes]


class ClassFollower(PathFollower):
    """Follows a multinomial path. Its stepper gives the candidates' own gradients."""

    def share_with(self, count: int) -> None:
        """Keep to the memory that is due to one of `count` followers in step."""
        super().share_with(count)
        if max(self.problem.matrix.shape) * self.longest * len(self.coef) > 2**22:
            self.length = self.longest = max(self.longest // len(self.coef), 2)

    def solutions(self, skip: int = 0) -> Solutions:
        """Return the accepted solutions, whose intercepts sum to zero as reported."""
        found = super().solutions(skip)
        if self.problem.bounds is None:
            return found
        shifts = self.problem.on_data_scale(found)[0].mean(axis=1, keepdims=True)
        return replace(found, intercepts=found.intercepts - shifts)

    def _prepare_gradient(self, segment: Segment, alphas: Floats) -> None:
        if segment.scores is not None and alphas.size:
            weights = self.loss.weights if self.problem.intercept else None
            self.full_gradient = ClassGradient(
                self.basis, segment.scores, alphas, weights
            )

    def _null_gradient(self, null: Segment) -> Floats:
        assert null.gradient is not None
        return _lengths(self.basis, null.gradient[..., :-1], self.candidates.index)

    def _check(
        self, segment: Segment, full: FullGradient | None, alphas: Floats
    ) -> Violations:
        """Check each group's coefficients for all classes as one wider group."""
        assert segment.gradient is not None
        assert segment.curvature is not None
        basis, index, n_classes = self.basis, self.candidates.index, len(self.coef)
        groups = with_intercept(basis.groups(index))
        groups = Groups._make([part.repeat(n_classes) for part in groups])
        groups.width[:] *= n_classes * (np.arange(groups.width.size) % n_classes == 0)
        units = np.append(basis.units[index], min(1.0, basis.largest_unit))
        units, parts = units.repeat(n_classes), []
        for steps in strips(alphas.size, max(CHECKED_AT_ONCE // units.size, 1)):
            coefs = [segment.coefs[steps], segment.intercepts[steps, :, None]]
            gradient, coef = [
                part.transpose(0, 2, 1).reshape(len(part), -1)
                for part in (segment.gradient[steps], np.dstack(coefs))
            ]
            curvature = segment.curvature[steps].repeat(n_classes, axis=1)
            parts.append(
                measure_violations(
                    groups,
                    self.setup.shape,
                    units,
                    alphas[steps],
                    gradient,
                    coef,
                    curvature,
                )
            )
        violations = Violations(*np.concatenate(parts, axis=1))
        # The stepper has seen the whole block, and so missed nothing in it.
        found = np.array(violations._replace(missed=0 * alphas))
        if full is not None:
            full.check(alphas, self.candidates.held, found)
        return Violations(*found)
