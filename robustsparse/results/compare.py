"""Several fits in one table."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from robustsparse.report.summary import Summary
from robustsparse.report.tables import SideBySide
from robustsparse.results.high_breakdown import HighBreakdownResults
from robustsparse.results.penalized import PenalizedResults
from robustsparse.results.trimmed_path import TrimmedResults

RAW_FITS = (HighBreakdownResults, TrimmedResults)
STATISTICS = {"coef": "params", "std err": "bse", "p-value": "pvalues"}


def compare(
    fits: Sequence[Any] | Mapping[str, Any], *, names: Sequence[str] | None = None
) -> Summary:
    """Lay several fits side by side, on the union of their selected variables.

    Parameters
    ----------
    fits : sequence of results, or mapping of name to results
        Ours, and those of statsmodels.
    names : sequence of str, optional
        The columns' headings. By default, each fit's penalty or model.

    Returns
    -------
    Summary
        A blank cell means that the fit leaves that variable out. The numbers are
        in ``tables[0].frame``.

    Examples
    --------
    >>> rs.compare({"MCP": mcp, "Lasso": lasso, "OLS": ols})  # doctest: +SKIP
    """
    if isinstance(fits, Mapping):
        names, fits = list(fits) if names is None else names, list(fits.values())
    fits = [fits] if hasattr(fits, "params") else list(fits)
    if not fits:
        raise ValueError("compare needs at least one fit")
    for fit in fits:
        if not all(hasattr(fit, name) for name in STATISTICS.values()):
            raise TypeError(
                f"compare takes the results of fit(), not a {type(fit).__name__}"
            )
        if np.ndim(fit.params) > 1 and not isinstance(fit, PenalizedResults):
            raise TypeError(
                f"compare cannot lay out a {type(fit).__name__}, whose classes have a "
                "reference; use PenalizedMNLogit(...).fit(alpha=0)"
            )
    names = _default_names(fits) if names is None else list(names)
    if len(names) != len(fits):
        raise ValueError(f"there are {len(names)} names for {len(fits)} fits")

    labels = _share_intercept([_param_names(fit) for fit in fits])
    estimates = list(map(_estimates, fits, labels))
    used = {name for e in estimates for name in e.index}
    # In the designs' own order, so that a factor's levels stay together.
    every = dict.fromkeys(name for own in labels for name in own)
    variables = [name for name in every if name in used]
    numbers = np.column_stack(
        [e.reindex(variables).to_numpy().ravel() for e in estimates]
    )
    facts = pd.DataFrame(list(map(_facts, fits)), dtype=object).dropna(
        axis=1, how="all"
    )
    rows = [(name, statistic) for name in variables for statistic in estimates[0]]
    rows += [(label, "") for label in facts]
    frame = pd.DataFrame(
        np.vstack([numbers, facts.to_numpy().T]),
        index=pd.MultiIndex.from_tuples(rows, names=["variable", "statistic"]),
        columns=names,
    )
    notes = ["A blank means that the fit leaves the variable out."]
    if not np.isnan(numbers[2::4]).all():
        notes.append("Standard errors are in parentheses, where a fit has them.")
    if not np.isnan(numbers[1::4]).all():
        notes.append(
            "A penalised fit's error is that of the debiased estimate above it. "
            "Its stars test that estimate, and allow for the search."
        )
    if any(isinstance(fit, RAW_FITS) for fit in fits):
        notes.append(
            "A raw fit serves to find the outliers, and has no standard errors. For "
            "the estimates to report, pass fit.reweighted."
        )
    responses = [str(fit.model.endog_names) for fit in fits]
    if len(set(responses)) > 1:
        notes.append(f"The responses differ: {'; '.join(responses)}.")
    title = f"Fits of {responses[0]}" if len(set(responses)) == 1 else "Fits compared"
    return Summary(title=title, tables=[SideBySide(frame=frame)], notes=notes)


def _param_names(fit: Any) -> list[str]:
    if isinstance(fit.params, pd.DataFrame):
        return [f"{name}: {k}" for name in fit.params.index for k in fit.params]
    labelled = isinstance(fit.params, pd.Series)
    return list(
        map(str, fit.params.index.tolist() if labelled else fit.model.exog_names)
    )


def _share_intercept(labels: list[list[str]]) -> list[list[str]]:
    """Rename statsmodels' "const" if other fits call it "Intercept"."""
    if not any("Intercept" in own for own in labels):
        return labels
    return [
        ["Intercept" if n == "const" and "Intercept" not in own else n for n in own]
        for own in labels
    ]


def _estimates(fit: Any, labels: list[str]) -> pd.DataFrame:
    """Return the estimates, error and p-value of each variable that a fit uses."""
    frame = pd.DataFrame(
        {
            key: np.asarray(getattr(fit, name), float).ravel()
            for key, name in STATISTICS.items()
        },
        index=labels,
    )
    # Only a fit that searched has errors that belong to another estimate.
    searched = hasattr(type(fit), "debiased") and "debiased" in fit.summary_frame()
    frame.insert(1, "debiased", np.ravel(fit.debiased) if searched else np.nan)
    return frame[frame["coef"] != 0] if hasattr(fit, "selected") else frame


def _facts(fit: Any) -> dict[str, Any]:
    """Return what is known about the whole fit, with None for the rest."""

    def count(name: str) -> int | None:
        return len(getattr(fit, name)) if hasattr(fit, name) else None

    return {
        "Fit": "raw" if isinstance(fit, RAW_FITS) else None,
        # The results of statsmodels' PHReg have no nobs.
        "Observations": int(fit.nobs) if hasattr(fit, "nobs") else len(fit.model.endog),
        "Selected columns": count("selected"),
        "Outliers": count("outliers"),
        "Alpha": getattr(fit, "alpha", None),
        "R-squared": getattr(fit, "rsquared", None),
        "AIC": getattr(fit, "aic", None),
        # The plain bic of statsmodels' GLM may be on another scale.
        "BIC": getattr(fit, "bic_llf" if hasattr(fit, "bic_llf") else "bic", None),
    }


def _default_names(fits: Sequence[Any]) -> list[str]:
    """Name each fit by its model, or its penalty where the models are alike."""
    names = [type(fit.model).__name__ for fit in fits]
    counts = Counter(names)
    for k, fit in enumerate(fits):
        if counts[names[k]] > 1 and isinstance(fit, PenalizedResults):
            names[k] = type(fit.problem.penalty).__name__
    distinct = len(set(names)) == len(names)
    return names if distinct else [f"({k}) {name}" for k, name in enumerate(names, 1)]
