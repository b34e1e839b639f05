"""What a search over alpha and gamma leaves behind."""

import numpy as np
import pandas as pd

from robustsparse.arrays import Floats, Ints
from robustsparse.path.problem import Problem
from robustsparse.records import lazy, record
from robustsparse.tuning.held_out import Fold
from robustsparse.tuning.scoring import RowScoring


@record
class Tuning:
    """The scores of a search, and its choice.

    Attributes
    ----------
    select, label : str
        The rule, and the name of what it scores.
    alphas, gammas, mean, se, n_selected : ndarray
        A value for each pair tried, one gamma after another. NaN stands for a gamma
        that the lasso lacks, an error that a criterion lacks, and a model too large
        for a criterion.
    chosen : int
        The position of the chosen pair in those arrays.
    which, index : int
        The position of its gamma among the gammas, and of its alpha on the path.
    at_edge : str or None
        "grid" if the best alpha is the smallest given, "size" if a larger model than
        the best was not allowed, "stop" if the path ended just after the best,
        "floor" if rounding error kept the grid from effects that may yet be real.
    fold_paths : list of list of Fold
        For each gamma, each fold's solutions at the alphas that were scored.
    n_unscored : int
        The held-out rows that the scores leave out, as their fold cannot predict them.
    """

    select: str
    label: str
    alphas: Floats
    gammas: Floats
    mean: Floats
    se: Floats
    n_selected: Ints
    chosen: int
    which: int
    index: int
    at_edge: str | None
    n_folds: int
    fold_paths: list[list[Fold]]
    n_unscored: int = 0

    @property
    def score(self) -> float:
        """The score of the chosen pair."""
        return float(self.mean[self.chosen])

    @property
    def lacks_standard_errors(self) -> bool:
        """Whether cross-validation left its standard errors to `frame`."""
        return bool(self.n_folds and np.isnan(self.se[np.isfinite(self.mean)]).any())

    @lazy
    def folds(self) -> list[Fold]:
        """Each fold's one solution at the chosen pair."""
        step = slice(self.index, self.index + 1)
        return [fold.take(step) for fold in self.fold_paths[self.which]]

    def frame(self, problem: Problem) -> pd.DataFrame:
        """Return the scores, with any standard errors that the search put off."""
        se = self.se
        if self.lacks_standard_errors:
            problem.matrix.require_unchanged()
            curve = RowScoring(self.label).curve
            se = np.concatenate([curve(problem, f, None)[1] for f in self.fold_paths])
        scores = {"mean": self.mean, "se": se, "n_selected": self.n_selected}
        return pd.DataFrame({"alpha": self.alphas, "gamma": self.gammas, **scores})
