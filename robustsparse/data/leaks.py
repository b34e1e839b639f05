"""Finding a predictor that is the event indicator under another coding."""

import math

import numpy as np
import pandas as pd
from scipy.special import betaln

from robustsparse.arrays import Floats
from robustsparse.data.design import Design
from robustsparse.data.formula.reading import as_written
from robustsparse.data.messages import show

# A status has few codes, such as censored, transplanted and dead.
MOST_CODES = 4
# Only the few columns most correlated with the status are read.
N_SUSPECTS, LEAST_CORRELATION = 3, 0.3
# Among many columns and few rows, one can match by luck.
LARGEST_CHANCE = 1e-3


def refuse_recoded_status(design: Design, status: Floats) -> None:
    """Raise if a term's few values tell each row's 0/1 status, and not by luck."""
    n, p = design.matrix.shape
    events = status.sum()
    log_orders = -math.log(n + 1) - betaln(events + 1, n - events + 1)  # n choose k
    if not p or math.log(p * 2**MOST_CODES / LARGEST_CHANCE) > log_orders:
        return
    standard = (status - status.mean()) / status.std()
    strength = np.abs(design.matrix.correlate(standard[None])[0]) / n
    suspects = np.flatnonzero(strength > LEAST_CORRELATION)
    for j in suspects[np.argsort(-strength[suspects])[:N_SUSPECTS]]:
        term = design.term_of[j]
        columns = np.flatnonzero(design.term_of == term)
        if columns.size <= MOST_CODES and _tells(
            design.matrix.raw_columns(columns), status
        ):
            name = design.term_names[term]
            raise ValueError(
                f"The predictor {show(name)} only recodes the status: its value tells "
                f"whether a row ends in an event. {_remedy(design, name)}"
            )


def _tells(columns: Floats, status: Floats) -> bool:
    """Tell whether the rows take few values, each with a single status."""
    codes, values = pd.factorize(np.arange(1, len(columns) + 1) @ columns)
    if len(values) > MOST_CODES:
        return False
    shares = np.bincount(codes, status) / np.bincount(codes)
    return bool(np.isin(shares, (0, 1)).all())


def _remedy(design: Design, name: object) -> str:
    formula = design.recipe.formula
    if formula is None:
        return "Drop that column."
    is_code = "(" in str(name) and str(name).replace(" ", "") in formula.replace(
        " ", ""
    )
    return f"End the formula with `- {name if is_code else as_written(name)}`."
