"""What the binomial, Poisson and Cox models share."""

from abc import abstractmethod

import numpy as np

from robustsparse.arrays import Bools, Ints
from robustsparse.models.penalized import PenalizedModel
from robustsparse.path.solutions import Solutions
from robustsparse.results.likelihood import LikelihoodResults
from robustsparse.results.path import PenalizedPath
from robustsparse.tuning.choice import Tuning


class LikelihoodModel(PenalizedModel):
    """A model that needs events in every fold, and whose estimates can diverge."""

    @abstractmethod
    def _events(self) -> Bools:
        """Tell which rows have an event."""

    def _fold_strata(self) -> Ints:
        return self._events().astype(np.int64)

    def _check_training_rows(self, train: Bools) -> None:
        events = self._events()
        if not events[train].any():
            raise ValueError(
                f"A fold has no event to train on: {events.sum():,} of {events.size:,} "
                'rows have one. Use other folds, select="bic" or a given alpha.'
            )

    def _results(
        self,
        path: PenalizedPath,
        solution: Solutions,
        converged: bool,
        tuning: Tuning | None = None,
    ) -> LikelihoodResults:
        results = super()._results(path, solution, converged, tuning)
        assert isinstance(results, LikelihoodResults)
        return results._warn_if_diverging()
