"""Whether a fit's held-out probabilities come true as often as they say."""

from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from robustsparse.arrays import Floats, Ints
from robustsparse.checks import check_level, require_count
from robustsparse.data.naming import Labels
from robustsparse.inference.calibration import (
    HeldOut,
    Observer,
    calibrate,
    share_of_events,
)
from robustsparse.report.plots.calibration import plot_calibration
from robustsparse.results.penalized import PenalizedResults


class ClassifierResults(PenalizedResults):
    """The members of a fit that predicts the probabilities of classes."""

    def calibration(
        self, *, n_groups: int | None = None, alpha: float = 0.05
    ) -> pd.DataFrame:
        """Compare held-out probabilities with the observed shares, in groups of rows.

        Each row is predicted by the fold of cross-validation that left it out. A fit
        that was not cross-validated runs ten folds now.

        Parameters
        ----------
        n_groups : int, optional
            By default ten, or fewer on small data.
        alpha : float
            The intervals' level is ``1 - alpha``.

        Returns
        -------
        DataFrame
            By any class and by group: `n`, the mean `predicted`, the share `observed`,
            and its interval from `lower` to `upper`.
        """
        levels, loss = self._outcomes(), self.problem.loss
        check_calibration(self, n_groups, alpha)
        rows, counts, linear = self._held_out()
        means = np.atleast_2d(self._mean(linear + loss.offset[rows]))
        tables = {
            levels[k]: calibration_frame(
                held_out(self, rows, counts, own),
                partial(share_of_events, loss.response == k),
                n_groups,
                alpha,
            )
            for k, own in enumerate(means, len(levels) - len(means))
        }
        if len(tables) == 1:
            return tables[levels[1]]
        return pd.concat(tables, names=[self.model.design.endog_name])

    def plot_calibration(
        self,
        *,
        n_groups: int | None = None,
        alpha: float = 0.05,
        label: str = "",
        labels: Labels = None,
        ax: Any = None,
    ) -> Any:
        """Draw `calibration`, and return the figure.

        Parameters
        ----------
        n_groups, alpha
            As in `calibration`.
        label : str
            The fit's name in the legend, if several share the axes.
        labels : mapping, optional
            As in `summary`.
        ax : Axes, optional
        """
        design = self.model.design
        frame = self.calibration(n_groups=n_groups, alpha=alpha)
        naming, response = design.naming.labelled(labels), design.endog_name
        names = {k: naming.level(response, str(k)) for k in self._outcomes()}
        if frame.index.nlevels > 1:
            tables = {f"{label} {n}".strip(): frame.loc[k] for k, n in names.items()}
            return draw_calibration(tables, "each class", alpha, ax)
        outcome, event = naming.column(response), [*names.values()][1]
        if design.has_totals:
            outcome = naming.column(event)
        elif event not in ("1", "1.0", "True"):
            outcome += f": {event}"
        return draw_calibration({label: frame}, outcome, alpha, ax)

    def _outcomes(self) -> tuple[Any, ...]:
        if getattr(self.model, "family", "binomial") != "binomial":
            raise ValueError(
                f"calibration is for probabilities, which a {self.model.family} fit "
                "does not predict; plot the response against cv_fittedvalues"
            )
        return self.model.design.endog_levels or (0, 1)


def check_calibration(fit: PenalizedResults, n_groups: Any, alpha: float) -> None:
    """Refuse wrong options, and a fit whose folds are another's."""
    check_level(alpha)
    if n_groups is not None:
        require_count("n_groups", n_groups, 1)
    if fit.refit_of:
        raise ValueError(
            "a refit has no held-out predictions of its own; use the penalised fit, or "
            "fit the selected columns with alpha=0"
        )
    fit.problem.matrix.require_unchanged()


def held_out(
    fit: PenalizedResults, rows: Ints, counts: Floats, probabilities: Floats
) -> HeldOut:
    """Weigh predictions, so that a row counts once however often it was held out."""
    loss = fit.problem.loss
    counts = counts / np.maximum(np.bincount(rows, counts)[rows] / loss.counts[rows], 1)
    held = HeldOut(rows, probabilities, counts, counts * loss.unit_weights[rows])
    if not (is_known := (counts > 0) & ~np.isnan(probabilities)).any():
        raise ValueError(
            "no fold can predict the rows that it left out, as happens when each "
            "stratum lies in one fold"
        )
    return held.take(is_known)


def calibration_frame(
    held: HeldOut, observe: Observer, n_groups: int | None, alpha: float
) -> pd.DataFrame:
    """Return the groups of `calibrate`, from the least likely."""
    table = calibrate(held, observe, n_groups, alpha)
    index = pd.RangeIndex(1, len(table) + 1, name="group")
    return pd.DataFrame(table, index, ["n", "predicted", "observed", "lower", "upper"])


def draw_calibration(
    tables: dict[str, pd.DataFrame], outcome: str, alpha: float, ax: Any
) -> Any:
    """Draw some tables of calibration, and return the figure."""
    interval = f"{100 * (1 - alpha):g}% intervals"
    return plot_calibration(tables, outcome=outcome, interval=interval, ax=ax)
