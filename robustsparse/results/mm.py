"""The results of the MM fit that follows a high-breakdown one."""

import pandas as pd

from robustsparse.records import lazy, record
from robustsparse.report.summary import Facts
from robustsparse.results.wald import WaldResults


@record
class MMResults(WaldResults):
    """An MM fit: Tukey's bisquare at 95% efficiency, with the scale of an S estimate.

    Where the reweighted fit keeps or drops each row, this one discounts rows
    smoothly, which loses less on clean data.
    """

    @lazy
    def weights(self) -> pd.Series:
        """Each row's weight in the fit, from 1 down to 0 at 4.685 scales."""
        return self._by_row(self.row_weights)

    @property
    def _n_rejected(self) -> int:
        return int((self.row_weights == 0).sum())

    def _title(self) -> str:
        return f"MM fit, started from {type(self.model).__name__}"

    def _facts(self) -> Facts:
        rejected = ("Rows with no weight", self._n_rejected)
        return [*super()._facts(), ("Scale", self.scale), rejected]

    def _notes(self) -> list[str]:
        note = "The loss is Tukey's bisquare, at 95% efficiency."
        if self.scale == 0:
            note = (
                "Exact fit: the rows off the fitted plane have no weight, and the "
                "others leave no noise for standard errors or tests."
            )
        return [note, *super()._notes()]
