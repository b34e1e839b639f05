"""What a summary says of a group of leverage points that decides a slope."""

import math

from robustsparse.arrays import Bools, Floats, Ints
from robustsparse.data.messages import listing, show
from robustsparse.report.numbers import format_value
from robustsparse.results.base import Results
from robustsparse.robust.outliers.leverage_groups import LEVEL, deciding_group

ROWS_LISTED = 8


def leverage_notes(
    fit: Results, fitted: Bools, predictors: Floats, positions: Ints
) -> list[str]:
    """Return the note for a fit of the rows `fitted`, if it needs one.

    `predictors` are the design's columns at `positions`.
    """
    design = fit.model.design
    response = design.endog - design.per_row.get("offset", 0.0)
    has_intercept, in_fit = design.intercept is not None, fit.slopes[positions] != 0
    group = deciding_group(predictors, response, fitted, in_fit, has_intercept)
    if group is None:
        return []
    other = format_value(group.other_slope)
    if group.pvalue < LEVEL:
        verdict = f"The other rows contradict it, with a slope of {other}."
    elif math.isnan(group.other_slope):
        verdict = "The other rows are too few to check it."
    else:
        verdict = f"The other rows give {other}, and are too weak to check it."
    j, rows = positions[group.column], design.index[group.rows]
    return [
        f"Leverage points decide the slope of {show(design.names[j])}, which is "
        f"{format_value(fit.slopes[j])}. {verdict} If the far values are errors, that "
        "slope and its interval are wrong, so check these rows: "
        f"{listing(rows, ROWS_LISTED, spell=str)}."
    ]
