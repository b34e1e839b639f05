"""Generalised least squares, as an ordinary problem on whitened rows."""

from collections.abc import Sequence
from dataclasses import dataclass, field, fields, replace
from typing import Self, cast

import numpy as np
from scipy import sparse

from robustsparse.arrays import Bools, Floats
from robustsparse.losses.correlated import CorrelatedLoss
from robustsparse.losses.gaussian import GaussianLoss
from robustsparse.matrices.whitened import WhitenedMatrix, measure
from robustsparse.mixed.reml import Estimate, RandomEffect
from robustsparse.mixed.whitening import Whitening
from robustsparse.path.problem import Problem
from robustsparse.path.solutions import Solutions
from robustsparse.records import lazy
from robustsparse.runtime.parallel import thread_map


@dataclass(frozen=True, eq=False)
class MixedLoss(CorrelatedLoss):
    """The response as it was given, and its random effect.

    All that it estimates comes from the rows that have weight. It is also the map
    that whitens their rotated columns.
    """

    effect: RandomEffect = field(kw_only=True)

    @classmethod
    def of(cls, loss: GaussianLoss, effect: RandomEffect) -> Self:
        """Return the loss of the same rows, which now share a random effect."""
        return cls(loss.response, loss.weights, loss.offset, effect=effect)

    @lazy
    def estimate(self) -> Estimate:
        """The random effect's share of the variance."""
        return self.effect.estimate(self.target, self.used)

    def with_estimate(self, estimate: Estimate) -> "MixedLoss":
        """Return this loss with a share that is known already."""
        loss = replace(self)
        vars(loss)["estimate"] = estimate
        return loss

    @property
    def used(self) -> Bools:
        """Marks the rows that have weight."""
        return self.weights > 0

    @property
    def target(self) -> Floats:
        """What there is to fit, less its mean if there is an intercept."""
        return self.split(self.effect.rotated.centered)[1] * self.used

    @property
    def level(self) -> float:
        """What whitening multiplies the intercept by."""
        return self._whitening[1]

    def forward(self, vectors: Floats) -> Floats:
        """Whiten rotated vectors."""
        return self._whitening[0].forward(vectors)

    def backward(self, vectors: Floats) -> Floats:
        """Return the vectors, mapped by the transpose of `forward`."""
        return self._whitening[0].backward(vectors)

    def squares(self, vectors: Floats) -> tuple[Floats, Floats]:
        """Return two numbers for each, whose difference is its whitened square."""
        return self._whitening[0].squares(vectors)

    def whitened(self) -> "WhitenedLoss":
        """Return the squared error of the whitened response."""
        relatedness = self.effect.relatedness
        mean = self.split(self.effect.rotated.centered)[0]
        (response,) = self.forward(relatedness.forward(self.target[None]))
        return WhitenedLoss.of(response + self.level * mean)

    def duals(self, whitened_resid: Floats) -> Floats:
        """Return the residuals times the inverse of V, from the whitened residuals."""
        rotated = self.backward(whitened_resid) * self.used.mean()
        return self.effect.relatedness.backward(rotated)

    @property
    def informs_held_out(self) -> bool:
        """Whether `random_part` can differ from zero on a row without weight."""
        return self.effect.relatedness.links(self.used)

    def random_part(self, linear: Floats) -> Floats:
        """Return the best linear unbiased predictor of each row's random effect."""
        relatedness = self.effect.relatedness
        resid = (self.response - self.offset - linear) * self.used
        duals = self.duals(self.forward(relatedness.forward(resid)))
        return self.estimate.share * relatedness.times(duals)

    @lazy
    def _whitening(self) -> tuple[Whitening, float]:
        relatedness, used = self.effect.relatedness, self.used
        whitening = relatedness.whitening(self.estimate.share, used)
        if used.all():  # Robust errors and diagnostics need rows that mean something.
            whitening = relatedness.in_row_order(whitening)
        # A fold has as many whitened rows as the full data, though of a lower rank.
        whitening = replace(whitening, scale=whitening.scale / np.sqrt(used.mean()))
        if not self.effect.rotated.centered:
            return whitening, 1.0
        (ones,) = relatedness.forward(used[None].astype(float))
        return whitening.keeping_constant(ones)


@dataclass(frozen=True, eq=False)
class WhitenedLoss(GaussianLoss):
    """Squared error on whitened rows; `log_det` is that of V."""

    log_det: float = field(default=0.0, kw_only=True)

    @classmethod
    def of(cls, response: Floats, log_det: float = 0.0) -> Self:
        """Return the loss of a whitened response, which has no weights or offset."""
        size = response.size
        return cls(response, np.full(size, 1 / size), np.zeros(size), log_det=log_det)

    def llf(self, linear: Floats) -> float:
        """Return the normal log-likelihood of the rows as they were given."""
        return super().llf(linear) - self.log_det / 2


@dataclass(frozen=True, eq=False)
class WhitenedProblem(Problem):
    """A problem on whitened rows, which remembers the `original` one.

    Its folds are those of the original, and a solver must whiten each on its own.
    """

    original: Problem = field(kw_only=True)

    @property
    def mixed_loss(self) -> MixedLoss:
        """The original's loss."""
        return cast(MixedLoss, self.original.loss)

    def on_rows(self, shares: Bools | Floats) -> Problem:
        """Return the original problem on some rows."""
        own = replace(self.original, penalty=self.penalty, first_stage=self.first_stage)
        return own.on_rows(shares)

    def on_data_scale(self, solutions: Solutions) -> tuple[Floats, sparse.csr_array]:
        """Return the intercepts and the slopes of some solutions."""
        return self.original.on_data_scale(self.unwhitened(solutions))

    def unwhitened(self, solutions: Solutions) -> Solutions:
        """Return solutions on the standardised columns of the original problem."""
        matrix, coefs = cast(WhitenedMatrix, self.matrix), solutions.coefs.copy()
        coefs.data /= self.matrix.scale[coefs.indices]
        coefs.data *= self.original.matrix.scale[coefs.indices]
        if self.intercept:
            levels = (solutions.intercepts - coefs @ matrix.mean) / matrix.level
        else:
            levels = coefs @ matrix.rotated.shift
        return replace(solutions, intercepts=levels, coefs=coefs)


def whiten(problem: Problem) -> WhitenedProblem:
    """Return the problem of all rows, whitened by the share that they estimate."""
    (whitened,), loss = whiten_each([problem]), cast(MixedLoss, problem.loss)
    relatedness = loss.effect.relatedness
    profile = relatedness.profile(np.empty((0, loss.used.size)), loss.used)
    log_det = profile(loss.estimate.share)[1] - 2 * np.log(relatedness.roots).sum()
    return replace(whitened, loss=WhitenedLoss.of(whitened.loss.response, log_det))


def whiten_each(
    problems: Sequence[Problem], n_jobs: int | None = 1
) -> list[WhitenedProblem]:
    """Whiten problems that differ in their rows, with one pass over the columns."""
    losses = [cast(MixedLoss, problem.loss) for problem in problems]
    responses = thread_map(MixedLoss.whitened, losses, n_jobs)
    rotated = losses[0].effect.rotated
    return [
        as_whitened(problem, WhitenedMatrix(rotated, loss, loss.level, *moments), own)
        for problem, loss, own, moments in zip(
            problems, losses, responses, measure(rotated, losses), strict=True
        )
    ]


def as_whitened(
    problem: Problem, matrix: WhitenedMatrix, loss: WhitenedLoss
) -> WhitenedProblem:
    """Return a problem with its whitened matrix and loss."""
    options = {field.name: getattr(problem, field.name) for field in fields(Problem)}
    options |= {"matrix": matrix, "loss": loss, "parent": None}
    return WhitenedProblem(**options, original=problem)
