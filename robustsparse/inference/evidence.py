"""Tests and intervals for a penalised fit's coefficients, allowing for the search."""

from dataclasses import field, replace

import numpy as np
from scipy.special import ndtr, ndtri, stdtr, stdtrit

from robustsparse.arrays import Bools, Floats, Ints
from robustsparse.inference.sandwich import TermTest
from robustsparse.inference.signals import Signal
from robustsparse.records import record

BISECTIONS = 30


@record
class Evidence:
    """Estimates of the intercept and then of each reported slope, on the data's scale.

    Attributes
    ----------
    columns : ndarray
        The design's columns that the table reports.
    estimates, errors, n_tests, df : ndarray
        A row for each test that a coefficient must pass, the reported estimate first.
        `n_tests` is the number of tests to allow for, and `df` is Student's; it is
        infinite for the normal distribution. NaN means no estimate.
    n_searched : int
        The number of columns that the penalty chose among; 0 if there was no search.
    is_full : bool
        Whether the estimates are those of the model of all columns.
    correlation : ndarray or None
        That of the reported estimates. It, `signals` and `term_tests` are None if the
        evidence comes from a file that lacks them.
    covariances : ndarray or None
        Their sandwich and classical covariances in units of their errors, if those are
        the larger of the two. The last columns may be left out.
    signals : list of Signal or None
    term_tests : list of TermTest or None
    aliases : dict
        The others in an exact linear relation with a selected column, if it has any.
    separating, fragile : tuple of int
        The design's columns that separate rows, and the selected ones whose estimate
        rests on one or two rows or clusters.
    tied : bool
        Whether ties in the response leave a quantile fit without errors.
    """

    columns: Ints
    estimates: Floats
    errors: Floats
    n_tests: Floats
    df: Floats
    n_searched: int
    is_full: bool
    correlation: Floats | None = None
    covariances: Floats | None = None
    signals: list[Signal] | None = None
    term_tests: list[TermTest] | None = None
    aliases: dict[int, Ints] = field(default_factory=dict)
    separating: tuple[int, ...] = ()
    fragile: tuple[int, ...] = ()
    tied: bool = False

    @classmethod
    def empty(cls) -> "Evidence":
        """Return the evidence of a fit that allows no estimate at all."""
        missing = np.full((1, 1), np.nan)
        return cls(
            columns=np.empty(0, np.int64),
            estimates=missing,
            errors=missing,
            n_tests=missing,
            df=missing,
            n_searched=0,
            is_full=False,
            correlation=np.eye(1),
            signals=[],
            term_tests=[],
        )

    @property
    def statistics(self) -> Floats:
        """Each estimate over its standard error."""
        with np.errstate(divide="ignore", invalid="ignore"):
            return self.estimates / self.errors

    def withholding(self, marks: Bools) -> "Evidence":
        """Return the evidence with no error, test or interval for some columns."""
        marks = np.insert(marks, 0, False, axis=-1)  # Any classes have a row each.
        errors = np.where(marks.ravel(), np.nan, self.errors)
        return replace(self, errors=errors)

    def pvalues(self) -> Floats:
        """Return each coefficient's p-value."""
        return corrected_pvalues(self.statistics, self.df, self.n_tests)

    def limits(self, alpha: float) -> tuple[Floats, Floats]:
        """Return the ends of intervals that hold zero unless a p-value is under alpha.

        Each test's interval is conditional on passing the threshold that one of
        `n_tests` null statistics would pass. Far above it, that is the usual interval.
        """
        n_tests = np.where(np.isfinite(self.n_tests), self.n_tests, np.nan)
        strict = alpha / 2 / n_tests
        errors = self.errors * stdtrit(self.df, strict) / ndtri(strict)
        with np.errstate(divide="ignore", invalid="ignore"):
            both = np.array([1.0, -1.0])[:, None, None] * self.estimates / errors
        threshold = -ndtri(0.5 / n_tests)
        margin = np.full(both.shape, -ndtri(alpha / 2))
        step = -ndtri(strict) - margin
        for _ in range(BISECTIONS):
            step /= 2
            tried = margin + step
            effect = both - tried
            passing = ndtr(effect - threshold) + ndtr(-effect - threshold)
            margin = np.where(ndtr(-tried) > alpha / 2 * passing, tried, margin)
        ends = np.array([1.0, -1.0])[:, None, None] * self.estimates
        lower = ends - margin * errors
        if self.signals is not None:  # Tests that were saved without them keep theirs.
            # With few degrees of freedom the strict level inflates the errors vastly.
            # That serves to tell whether zero is in, so past zero a milder one holds.
            mild = self.errors * stdtrit(self.df, alpha / 2) / ndtri(alpha / 2)
            lower = np.maximum(lower, np.minimum(ends, 0) - margin * mild)
        lower, upper = lower[0], -lower[1]
        return lower.min(axis=0), upper.max(axis=0)


def corrected_pvalues(statistics: Floats, df: Floats, n_tests: Floats) -> Floats:
    """Return the largest of each column's p-values, with Bonferroni's correction.

    Every test must find the sign of the first.
    """
    tails = np.maximum(stdtr(df, -statistics * np.sign(statistics[0])), 1e-320)
    return np.minimum(2 * tails * n_tests, 1.0).max(axis=0)
