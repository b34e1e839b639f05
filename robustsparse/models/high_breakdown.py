"""What least quantile and least trimmed squares share as models."""

import math
from numbers import Integral, Real
from typing import Any

import numpy as np

from robustsparse.arrays import Floats
from robustsparse.data.messages import listing
from robustsparse.exceptions import warn
from robustsparse.models.base import Model
from robustsparse.robust.problem import RobustProblem
from robustsparse.runtime.memory import require_room_to_trim

# Among fewer rows than this, no majority can outvote a bad one.
SMALLEST_PROTECTED_LEVEL = 3
# Whitening has this many copies of the design at its peak.
WORKING_COPIES = 4
# A wider design is refused without the costly search for its aliased columns.
MOST_COLUMNS_PER_ROW = 3


class HighBreakdownModel(Model):
    """A regression whose objective looks only at the `keep` best-fitted rows."""

    _reads_genotypes = False

    def __init__(
        self,
        endog: Any,
        exog: Any,
        *,
        keep: int | float | str | None,
        option: str,
        clusters: Any,
        intercept: bool,
        missing: str,
        missing_code: float | None,
    ) -> None:
        super().__init__(
            endog,
            exog,
            intercept=intercept,
            missing=missing,
            missing_code=missing_code,
            per_row={"clusters": clusters},
        )
        design = self.design
        has_intercept = design.intercept is not None
        varies = ~design.matrix.constant | (not has_intercept)
        positions = np.flatnonzero(varies)
        nobs, width = design.nobs, positions.size + has_intercept
        too_wide = ValueError(
            f"{type(self).__name__} needs more rows than coefficients, but n = {nobs} "
            f"and p = {width}: it needs at least {width + 1} rows. For wide data, use "
            "PenalizedLTS."
        )
        if width > MOST_COLUMNS_PER_ROW * nobs:
            raise too_wide
        require_room_to_trim(design.matrix.shape, type(self).__name__, WORKING_COPIES)

        def covered(rank: int) -> int:
            if rank == 0:
                raise ValueError("Every column is zero, so there is nothing to fit.")
            if rank >= nobs:
                raise too_wide
            return count_kept(keep, nobs, rank, option)

        self._problem = RobustProblem.read(design, positions, covered)
        if isinstance(keep, Real) and 0 < float(keep) < 0.5:
            warn(
                f"{option}={keep} is the share of rows kept, not the share trimmed: "
                f"the fit follows only {self.keep:,} of {nobs:,} rows, and may flag "
                f"good ones. To trim that share, pass {option}={1 - float(keep):g}. To "
                f"keep so few without this warning, pass the count, "
                f"{option}={self.keep}."
            )
        self._warn_of_tiny_levels()

    @property
    def keep(self) -> int:
        """The number of rows that the objective covers."""
        return self._problem.keep

    def _raw_fields(self, coef: Floats, *, summed: bool) -> dict[str, Any]:
        """Return the fields of `HighBreakdownResults` that follow from the fit.

        The objective is computed afresh from the data as given. Warns of an exact fit.
        """
        problem = self._problem
        whitened, keep = problem.whitened, problem.keep
        on_plane = whitened.on_plane(coef)
        exact = bool(np.count_nonzero(on_plane) >= keep)
        if exact:
            if not whitened.columns[-1, on_plane].any():
                # The rows share one y, so the plane is flat.
                coef = np.zeros_like(coef)
            warn(
                f"This is an exact fit: {np.count_nonzero(on_plane)} of the "
                f"{on_plane.size} rows of {self.design.endog_name!r} lie on one plane. "
                "The scale is 0, and every other row counts as an outlier."
            )
        fields = problem.on_data_scale(coef, exact=exact)
        sizes = np.abs(self.design.endog - fields["linear"])
        sizes = np.partition(sizes, keep - 1)[:keep]
        if exact:
            level = 0.0
        elif summed:
            level = sizes[-1] * math.sqrt(np.mean((sizes / sizes[-1]) ** 2))
        else:
            level = sizes[-1]
        return fields | {
            "model": self,
            "problem": problem,
            "_coef": coef,
            "level": float(level),
        }

    def _warn_of_tiny_levels(self) -> None:
        """Warn of dummies, and reference levels, that too few rows decide."""
        nobs, problem = self.design.nobs, self._problem
        if nobs < 2 * SMALLEST_PROTECTED_LEVEL:
            return
        counts = np.count_nonzero(problem.predictors, axis=1)
        ones = np.count_nonzero(problem.predictors == 1, axis=1)
        rare = problem.positions[counts < SMALLEST_PROTECTED_LEVEL]
        tiny = [repr(str(self.design.names[j])) for j in rare]
        term_of = problem.terms
        for term in set(term_of[ones == counts].tolist()):
            rest = nobs - ones[term_of == term].sum()
            if problem.whitened.intercept and 0 < rest < SMALLEST_PROTECTED_LEVEL:
                tiny.append(f"the reference level of {self.design.term_names[term]!r}")
        if tiny:
            warn(
                f"Levels of fewer than {SMALLEST_PROTECTED_LEVEL} rows have no "
                f"protection against outliers: {listing(tiny, spell=str)}. Consider "
                "merging them."
            )


def count_kept(keep: Any, nobs: int, width: int, option: str) -> int:
    """Return the number of rows that the user's `q` or `h` stands for."""
    if keep is None:
        return (nobs + width + 1) // 2
    if isinstance(keep, str) and keep == "median":
        count = (nobs + 1) // 2
    elif isinstance(keep, bool) or not isinstance(keep, Real):
        error = ValueError if isinstance(keep, str) else TypeError
        raise error(
            f'{option} must be a count of rows, a share, or "median", not {keep!r}'
        )
    elif isinstance(keep, Integral):
        count = int(keep)
    else:
        # 0.55 * 100 is a hair over 55, and must not round up to 56.
        share = float(keep)
        count = math.ceil(share * nobs * (1 - 1e-14)) if 0 < share <= 1 else 0
    if not width < count <= nobs:
        raise ValueError(
            f"{option}={keep!r} is out of range: with n = {nobs} rows and p = {width} "
            f"coefficients, give a count (an int) from {width + 1} to {nobs}, or a "
            f"share (a float) above {width / nobs:.4g} and at most 1. It is the part "
            "kept, not the part trimmed."
        )
    return count
