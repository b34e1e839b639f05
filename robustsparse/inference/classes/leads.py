"""The search for the columns with clear effects on the classes, and their rivals."""

import numpy as np
from scipy.special import chdtri

from robustsparse.arrays import Floats, Ints
from robustsparse.inference import core
from robustsparse.inference.classes.models import ClassModel, read_columns
from robustsparse.inference.classes.scores import ScoreTests
from robustsparse.inference.quadratic import uncentering
from robustsparse.inference.signals import PURITY, credible_set
from robustsparse.path.problem import Problem


class LeadSearch:
    """A stepwise search by score tests, which are divided by the `design_effect`.

    The `fixed` columns always stay. `sets` has the credible set of every other lead,
    and `rivals` all the columns that could replace it, the likeliest first.
    """

    def __init__(
        self, problem: Problem, support: Ints, fixed: Ints, design_effect: float
    ) -> None:
        self.problem, self.fixed, self.design_effect = problem, fixed, design_effect
        self.searched = core.searched(problem)
        self.support = support[self.searched[support]]
        level = core.LENIENCE / np.count_nonzero(self.searched)
        self.price = chdtri(problem.loss.n_contrasts, level)
        self.sets: dict[int, Ints] = {}
        self.rivals: dict[int, Ints] = {}
        self._known: dict[frozenset[int], tuple[Ints, Floats]] = {}
        for _ in range(core.MOST_ROUNDS):
            self._grow()
            before = set(self.sets)
            for lead in list(self.sets):
                self._challenge(lead)
            if before == set(self.sets):
                break

    @property
    def members(self) -> Ints:
        """The fixed columns and the leads."""
        return np.array(sorted([*self.fixed.tolist(), *self.sets]), np.int64)

    def model(self) -> ClassModel:
        """Return the model of the members."""
        return ClassModel.spanning(
            self.problem, read_columns(self.problem, self.members)
        )

    def _grow(self) -> None:
        loss = self.problem.loss
        while self.members.size * loss.n_contrasts < loss.nobs / 2:
            index, gains = self._gains()
            if not gains.max(initial=0) > self.price:
                return
            best = index[gains.argmax()]
            self.sets[int(best)] = self.rivals[int(best)] = np.array([best])

    def _challenge(self, lead: int) -> None:
        """Keep the best of a lead and its rivals, or none if none passes."""
        del self.sets[lead]
        index, gains = self._gains()
        basis, weights = self.model().columns, self.problem.loss.weights
        left = read_columns(self.problem, np.append(lead, index))
        left -= (left * weights) @ basis.T @ basis
        squares = left**2 @ weights
        products = left[1:] @ (left[0] * weights)
        is_rival = products**2 > PURITY**2 * squares[0] * squares[1:]
        rivals, gains = index[is_rival], gains[is_rival]
        if gains.max(initial=0) > self.price:
            best = int(rivals[gains.argmax()])
            self.sets[best] = credible_set(best, rivals, gains)
            self.rivals[best] = rivals[np.argsort(-gains, kind="stable")]

    def _gains(self) -> tuple[Ints, Floats]:
        """Return the likeliest additions to the members, and their statistics."""
        if (key := frozenset(self.sets)) not in self._known:
            base = self.model()
            tests = ScoreTests(base, base.linear(base.maximize()[0]))
            index = np.setdiff1d(self._shortlist(tests), self.members)
            gains = tests.chi_squared(read_columns(self.problem, index))
            # Of exact twins, a selected one leads.
            gains *= (1 + 1e-7 * np.isin(index, self.support)) / self.design_effect
            self._known[key] = index[gains >= 0], gains[gains >= 0]
        return self._known[key]

    def _shortlist(self, tests: ScoreTests) -> Ints:
        """Return the selected columns, and those that are most like the residuals."""
        (index,) = self.searched.nonzero()
        if index.size <= core.MOST_RIVALS:
            return index
        information = tests.curvature.sum(axis=2) + tests.ridge * tests.identity
        vectors = np.linalg.solve(np.linalg.cholesky(information), tests.resid)
        shift = uncentering(self.problem, index)
        products = self.problem.matrix.correlate(vectors.astype(float))[:, index]
        products += np.outer(vectors.sum(axis=1), shift)
        sizes = np.square(products).sum(axis=0) / (1 + shift**2)
        return np.union1d(self.support, index[core.largest(sizes, core.MOST_RIVALS)])
