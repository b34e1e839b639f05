"""Cross-validation for losses that are linear in their tails."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from robustsparse.arrays import Floats
from robustsparse.losses.base import Loss
from robustsparse.losses.huber import HuberLoss
from robustsparse.losses.quantile import QuantileLoss
from robustsparse.path.problem import Problem
from robustsparse.tuning.held_out import Fold
from robustsparse.tuning.scoring import RowScoring

# In scales, beyond the predictions of an alpha and of the first alpha.
MARGIN = 5.0


@dataclass(frozen=True, kw_only=True)
class TailScoring(RowScoring):
    """A mean error whose standard error is not inflated by wild responses.

    A response beyond two alphas' predictions adds the same to both scores however far
    out it lies, so that distance says nothing of how well they are told apart. Left
    in, it would make the one-standard-error rule select nothing.
    """

    def curve(
        self, problem: Problem, folds: Sequence[Fold], n_jobs: int | None
    ) -> tuple[Floats, Floats]:
        """Return the mean score, and its error with the wild responses pulled in."""

        def tamed(loss: Loss, linear: Floats) -> Floats:
            assert isinstance(loss, HuberLoss | QuantileLoss)
            low = loss.offset + np.minimum(linear, linear[0]) - MARGIN * loss.scale
            high = loss.offset + np.maximum(linear, linear[0]) + MARGIN * loss.scale
            pulled_in = replace(loss, response=np.clip(loss.response, low, high))
            return self.errors(pulled_in, linear)

        mean, _ = RowScoring.curve(self, problem, folds, n_jobs)
        _, se = RowScoring(self.label, errors=tamed).curve(problem, folds, n_jobs)
        return mean, se
