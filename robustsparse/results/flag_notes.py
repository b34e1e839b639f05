"""What a summary says of the rows that a robust fit flags."""

import numpy as np
import pandas as pd
from scipy.special import bdtr, ndtr

from robustsparse.arrays import Bools, Floats
from robustsparse.data.messages import count, listing
from robustsparse.robust.outliers.refit import CUTOFF

ROWS_LISTED = 12
# Flags are many from this share of the rows. From the smaller share they are lopsided,
# if three in four lie on one side and a sign test agrees at this level.
MANY, SOME, ONE_SIDED, LEVEL = 0.15, 0.04, 0.75, 0.01
NEAR = 2.0  # A row is near the cutoff up to this multiple of it.
FEWEST = 8  # Fewer rows than this are best looked at one by one.


def outlier_notes(outliers: pd.Index, is_exact: bool) -> list[str]:
    """Return the sentence that names any outliers."""
    if outliers.empty:
        return []
    away = "off" if is_exact else f"over {CUTOFF} standard deviations from"
    return [
        f"Check the {count(len(outliers), 'outlier')}, {away} the fit: "
        f"{listing(outliers, ROWS_LISTED, spell=str)}."
    ]


def skew_notes(resid: Floats, scale: float, flagged: Bools) -> list[str]:
    """Return a caution if the flagged rows are many or lopsided, and form a tail."""
    nobs, size = resid.size, int(np.count_nonzero(flagged))
    # A tail crowds the cutoff, where a group of gross errors leaves a gap.
    sizes = np.abs(resid)
    near = np.count_nonzero((CUTOFF * scale < sizes) & (sizes < NEAR * CUTOFF * scale))
    if bdtr(nobs - near, nobs, 1 - 2 * ndtr(-CUTOFF)) > LEVEL:
        return []
    above = int(np.count_nonzero(resid[flagged] > 0))
    most, share = max(above, size - above), size / nobs
    is_lopsided = most >= ONE_SIDED * size and 2 * bdtr(size - most, size, 0.5) < LEVEL
    if size < FEWEST or share < (SOME if is_lopsided else MANY):
        return []
    found = f"The fit flags {share:.0%} of the rows"
    if is_lopsided:
        side = "above" if above == most else "below"
        found += f", and {most / size:.0%} of those lie {side} it"
    return [
        f"{found}. Skew or unequal spread may be the cause, rather than bad rows, and "
        "then the fit describes the bulk of the data and not its mean. Look at "
        "plot_diagnostics(), and consider transforming the response, or "
        "PenalizedQuantReg."
    ]
