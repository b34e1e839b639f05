"""One gamma's scores along the grid, and the best of several gammas."""

from collections.abc import Sequence

import numpy as np

from robustsparse.arrays import Floats
from robustsparse.path.problem import Problem
from robustsparse.path.solutions import Solutions
from robustsparse.tuning.criteria import InformationCriterion
from robustsparse.tuning.cross_validation import CrossValidation

Criterion = CrossValidation | InformationCriterion

# Scores that differ by less than this share are equal, so rounding picks no alpha.
TIE = 1e-10


class Curve:
    """The paths of the full data and of its folds, and the score of each alpha.

    The full data come first among the `problems` and their `paths`. `stop` says why
    no more alphas can be scored.
    """

    def __init__(
        self,
        criterion: Criterion,
        problems: Sequence[Problem],
        paths: Sequence[Solutions],
    ) -> None:
        self.criterion, self.problems = criterion, problems
        self.mean, self.se = np.empty((2, 0))
        self.extend(paths)

    @property
    def path(self) -> Solutions:
        """The full data's solutions."""
        return self.paths[0]

    @property
    def scores(self) -> Floats:
        """The mean scores, with the sign that makes less better."""
        return self.criterion.sign * self.mean

    def extend(self, paths: Sequence[Solutions]) -> None:
        """Take the paths as they now stand, and score their new alphas."""
        # One fold whose path ends must not end the search: its last fit stands in,
        # for as long as most folds go on.
        folds = sorted(paths[1:], key=lambda path: path.alphas.size)
        limiting = [paths[0], *folds[len(folds) // 2 :][:1]]
        shortest = min(limiting, key=lambda path: path.alphas.size)
        steps, self.stop = slice(self.mean.size, shortest.alphas.size), shortest.stop
        if steps.stop == 0:
            raise ValueError(f"tuning has no fit to score: {self.stop}")
        self.paths = [path.padded(steps.stop) for path in paths]
        if steps.start < steps.stop:
            mean, se = self.criterion.curve(self.problems, self.paths, steps)
            self.mean, self.se = np.append(self.mean, mean), np.append(self.se, se)


def best_pair(scores: list[Floats], tie: float = TIE) -> tuple[int, int]:
    """Return the first gamma and alpha whose score is the least, to a share `tie`."""
    known = np.concatenate(scores)
    known = known[~np.isnan(known)]
    if not (known < np.inf).any():
        raise ValueError(
            "no alpha has a score to compare: each model is too large for the "
            "criterion, or its score is not finite"
        )
    least = known.min()
    limit = least
    if np.isfinite(least):
        # A wild response adds a constant, which must not make all the scores tie.
        size = min(abs(least), known.max() - least)
        limit += tie * size + 4 * np.spacing(abs(least))
    which = next(g for g, values in enumerate(scores) if (values <= limit).any())
    return which, int(np.argmax(scores[which] <= limit))
