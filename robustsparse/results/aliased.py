"""Results that leave out aliased columns, as R's `lm` does."""

import numpy as np
import pandas as pd

from robustsparse.data.messages import listing
from robustsparse.records import lazy, record
from robustsparse.results.base import Results
from robustsparse.robust.problem import RobustProblem

ALIASED_LISTED = 20


@record
class FullRankResults(Results):
    """A fit of those columns that are not linear combinations of earlier ones.

    Attributes
    ----------
    cov_type : str
        The kind of standard errors, as given to `fit`.
    """

    problem: RobustProblem
    cov_type: str

    _internal = "problem"

    @lazy
    def aliased(self) -> pd.Index:
        """The columns left out, as constant or as combinations of earlier ones."""
        return self.model.design.layout.param_names[self.problem.is_aliased]

    @lazy
    def params(self) -> pd.Series:
        """The coefficients by name; NaN for the `aliased`, whose `slopes` are 0."""
        layout = self.model.design.layout
        params = layout.arrange(self.intercept, self.slopes)
        params[self.problem.is_aliased] = np.nan
        return pd.Series(params, layout.param_names, copy=False)

    def _notes(self) -> list[str]:
        if not self.problem.is_aliased.any():
            return []
        return [
            "Left out as aliased, since they are constant or follow from earlier "
            f"columns: {listing(self.aliased, ALIASED_LISTED)}."
        ]
