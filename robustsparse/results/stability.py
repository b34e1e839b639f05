"""How often half-samples select each column."""

from numbers import Integral, Real

import numpy as np
import pandas as pd
from statsmodels.tools.sm_exceptions import ConvergenceWarning

from robustsparse.exceptions import warn
from robustsparse.fitting import Settings
from robustsparse.inference import stability
from robustsparse.inference.core import group_labels, searched
from robustsparse.records import lazy, record
from robustsparse.report.summary import Facts, ShortRepr
from robustsparse.results.path import PenalizedPath
from robustsparse.runtime.progress import Progress
from robustsparse.tuning.folds import random_splits, require_events

LEAST_ROWS = 4


@record
class Stability(ShortRepr):
    """The columns that half-samples of the rows select.

    Attributes
    ----------
    frequency : Series
        The share of half-samples that selected each penalised column.
    threshold : float
        The frequency from which a column counts as stable.
    mean_selected : float
        The mean number of penalised columns, or of groups, that a half selected.
    n_choices : int
        The number of columns, or of groups, that it chose among.
    n_subsamples : int
    n_stopped : int
        The halves whose path ended before the fit's alpha, because it saturated or
        reached `max_selected`. Their last selection counts.
    """

    frequency: pd.Series
    threshold: float
    mean_selected: float
    n_choices: int
    n_subsamples: int
    n_stopped: int

    @lazy
    def selected(self) -> pd.Index:
        """The names of the stable columns."""
        return self.frequency.index[self.frequency >= self.threshold]

    @property
    def expected_false(self) -> float:
        """A bound on the expected number of noise columns, or groups, in `selected`.

        It assumes that the noise columns are exchangeable, and that the selection is
        no worse than chance.
        """
        return stability.false_selection_bound(
            self.mean_selected, self.n_choices, self.threshold
        )

    def summary_frame(self) -> pd.DataFrame:
        """Return the columns ever selected, from the most frequent."""
        ranked = self.frequency.sort_values(ascending=False, kind="stable")
        ranked = ranked[ranked > 0]
        return pd.DataFrame({"frequency": ranked, "stable": ranked >= self.threshold})

    def _headline(self) -> Facts:
        return [
            ("Half-samples", self.n_subsamples),
            ("Ended early", self.n_stopped or None),
            ("Mean selected", self.mean_selected),
            ("Threshold", self.threshold),
            ("Stable columns", len(self.selected)),
            ("Expected false, at most", self.expected_false),
        ]


def assess_stability(
    path: PenalizedPath,
    alpha: float,
    n_subsamples: int,
    threshold: float,
    settings: Settings,
) -> Stability:
    """Follow a path down to `alpha` on half-samples, and count the selections."""
    if (
        not (isinstance(n_subsamples, Integral) and n_subsamples > 0)
        or n_subsamples % 2
    ):
        raise ValueError(
            "n_subsamples must be a positive even integer, as halves come in pairs, "
            f"not {n_subsamples!r}"
        )
    if not (isinstance(threshold, Real) and 0.5 < threshold <= 1):
        raise ValueError(
            f"threshold must be above 0.5 and at most 1, not {threshold!r}"
        )
    model, problem = path.model, path.problem
    nobs, size = problem.loss.nobs, problem.matrix.require_unchanged().shape[1]
    if nobs < LEAST_ROWS:
        raise ValueError(
            f"half-samples need at least {LEAST_ROWS} rows, but n = {nobs}"
        )
    rng = np.random.default_rng(settings.seed)
    pairs = random_splits(2, n_subsamples // 2, model.design, problem.loss.classes, rng)
    halves = [split.train for split in pairs]
    require_events(pairs, model.design, problem.loss.classes)
    alphas = path.down_to(alpha)
    with Progress("Fitting half-samples", n_subsamples, settings.progress) as bar:
        paths = stability.follow_halves(
            problem, halves, alphas, settings.solver, bar.tick
        )
    if failed := sum(not solutions.converged.all() for solutions in paths):
        warn(
            f"The paths of {failed} of {n_subsamples} half-samples did not converge. "
            "Fit again with a larger max_iter or tol.",
            ConvergenceWarning,
        )
    most = settings.max_selected
    penalized, groups = searched(problem), group_labels(problem)
    chosen = [stability.last_selection(solutions, most) for solutions in paths]
    counts = np.bincount(np.concatenate(chosen), minlength=size)
    sizes = [np.unique(groups[index[penalized[index]]]).size for index in chosen]
    largest = size if most is None else most
    return Stability(
        frequency=pd.Series(
            counts[penalized] / n_subsamples,
            model.design.names[penalized],
            name="frequency",
        ),
        threshold=float(threshold),
        mean_selected=float(np.mean(sizes)),
        n_choices=np.unique(groups[penalized]).size,
        n_subsamples=int(n_subsamples),
        n_stopped=sum(
            t.alphas.size < alphas.size or bool(t.n_selected.max() > largest)
            for t in paths
        ),
    )
