"""Several fits in one table, or in one figure."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from robustsparse.data.layout import Names
from robustsparse.data.naming import Labels, Naming
from robustsparse.report.summary import Summary, hidden_notes
from robustsparse.report.tables import SideBySide, Table
from robustsparse.results.estimates import (
    Estimates,
    draw_estimates,
    hide_columns,
    is_raw,
    naming_of,
    ratio_name,
    read_estimates,
    shared_order,
)
from robustsparse.results.evidence import SETS_TITLE, set_frame, shared_signals
from robustsparse.results.headings import check_fits, count_rows, name_fits

Fits = Sequence[Any] | Mapping[str, Any]


def compare(
    fits: Fits,
    *,
    names: Sequence[str] | None = None,
    labels: Labels = None,
    hide: Names = None,
    ratios: bool = False,
    alpha: float = 0.05,
) -> Summary:
    """Lay several fits side by side, on the union of their selected variables.

    Parameters
    ----------
    fits : sequence of results, or mapping of name to results
        Ours, and those of statsmodels.
    names : sequence of str, optional
        The columns' headings. By default, whatever differs between the fits.
    labels : mapping, optional
        The text to print for a name, as in `Results.summary`.
    hide : name or list of names, optional
        Variables, terms or columns to leave out. At least one fit must have each.
    ratios : bool
        Print odds, rate or hazard ratios over their intervals, in place of
        coefficients over their standard errors.
    alpha : float
        The level of those intervals is ``1 - alpha``.

    Returns
    -------
    Summary
        A blank cell means that the fit leaves that variable out. The numbers are
        in ``tables[0].frame``. A second table has any effects that a fit cannot pin
        on one column.

    Examples
    --------
    >>> rs.compare({"MCP": mcp, "Lasso": lasso, "OLS": ols})  # doctest: +SKIP
    """
    fits, keys = check_fits(fits, "compare")
    kind = ratio_name(fits) if ratios else ""
    naming = Naming.merged(list(map(naming_of, fits))).labelled(labels)
    names = (keys or name_fits(fits, naming)) if names is None else list(names)
    if len(names) != len(fits):
        raise ValueError(f"there are {len(names)} names for {len(fits)} fits")
    read = _share_intercept([read_estimates(fit, alpha) for fit in fits])
    read, hidden = hide_columns(read, hide)
    naming = replace(naming, classes=_class_rows(read))
    frame = _frame(fits, read, naming, ratios).set_axis(names, axis=1)
    sets, marks = _sets(fits, names, frame)
    variables = frame.index.get_level_values(0)[
        frame.index.get_level_values(1) == "p-value"
    ]
    table = SideBySide(
        frame=frame,
        pinned=np.flatnonzero(variables.isin([name for name, _ in marks])).tolist(),
        sets=marks,
        key=_key(frame, kind, alpha),
    )
    notes = hidden_notes(hidden)
    if any(map(is_raw, fits)):
        notes.append(
            "A raw fit serves to find the outliers, and has no standard errors. For "
            "the estimates to report, pass fit.reweighted."
        )
    responses = [naming.column(str(fit.model.endog_names)) for fit in fits]
    title = f"Fits of {responses[0]}"
    if len(set(responses)) > 1:
        title = "Fits compared"
        if not all(
            own in str(name) for own, name in zip(responses, names, strict=True)
        ):
            notes.append(f"The responses differ: {'; '.join(responses)}.")
    return Summary(title=title, tables=[table, *sets], notes=notes, naming=naming)


def plot_coefficients(
    fits: Fits,
    alpha: float = 0.05,
    *,
    ratios: bool = False,
    standardize: bool = False,
    labels: Labels = None,
    hide: Names = None,
    max_rows: int = 30,
    ax: Any = None,
) -> Any:
    """Draw several fits' coefficients and intervals, on a row for each variable.

    Parameters
    ----------
    fits : mapping of label to results, or sequence of results
        Ours, and those of statsmodels. Without labels, the legend says what differs
        between them.
    alpha : float
        The intervals' level is ``1 - alpha``.
    ratios : bool
        Draw odds, rate or hazard ratios, on a logarithmic axis.
    standardize : bool
        Draw the effect of one standard deviation of each column, not of one unit.
    labels : mapping, optional
        The text to print for a name, as in `Results.summary`.
    hide : name or list of names, optional
        Variables, terms or columns to leave out. At least one fit must have each.
    max_rows : int
        Of more variables than this, draw those with the largest effect of one
        standard deviation in any fit.
    ax : Axes, optional

    Returns
    -------
    matplotlib.figure.Figure
    """
    fits, names = check_fits(fits, "plot_coefficients")
    naming = Naming.merged(list(map(naming_of, fits))).labelled(labels)
    return draw_estimates(
        dict(zip(names or name_fits(fits, naming), fits, strict=True)),
        alpha,
        ratios=ratios,
        standardize=standardize,
        labels=labels,
        hide=hide,
        max_rows=max_rows,
        ax=ax,
    )


def _share_intercept(fits: list[Estimates]) -> list[Estimates]:
    """Rename statsmodels' "const" if other fits call it "Intercept"."""
    if not any("Intercept" in fit.names for fit in fits):
        return fits
    new = {"const": "Intercept"}
    return [
        fit
        if "Intercept" in fit.names
        else fit._replace(
            frames={k: frame.rename(index=new) for k, frame in fit.frames.items()},
            names=[new.get(name, name) for name in fit.names],
        )
        for fit in fits
    ]


def _class_rows(fits: list[Estimates]) -> dict[str, tuple[str, str]]:
    """Return the column and the class of each row that fits of several classes add."""
    return {
        f"{name}: {group}": (name, str(group))
        for fit in fits
        for group, frame in fit.frames.items()
        if group is not None
        for name in frame.index
    }


def _frame(
    fits: list[Any], read: list[Estimates], naming: Naming, ratios: bool
) -> pd.DataFrame:
    """Return four rows for each variable, and then the facts."""
    frames = []
    for own in read:
        frame = pd.concat(
            frame
            if group is None
            else frame.rename(index=lambda n, k=group: f"{n}: {k}")
            for group, frame in own.frames.items()
        )
        if ratios:
            frame = frame[~frame["intercept"]]
            with np.errstate(over="ignore"):
                values = np.exp(frame[["coef", "lower", "upper"]])
            values.loc[list(map(naming.is_basis, frame.index))] = np.nan
            frame = values.rename(columns={"coef": "ratio"}).join(frame["p-value"])
            frame = frame.dropna(subset="ratio")
        frames.append(frame.iloc[:, :4])
    order = {name: k for k, name in enumerate(shared_order(read))}
    variables = sorted(
        dict.fromkeys(name for frame in frames for name in frame.index),
        key=lambda name: order[naming.classes.get(name, [name])[0]],
    )
    numbers = np.column_stack([f.reindex(variables).to_numpy().ravel() for f in frames])
    facts = pd.DataFrame(list(map(_facts, fits)), dtype=object).dropna(
        axis=1, how="all"
    )
    rows = [(name, statistic) for name in variables for statistic in frames[0]]
    rows += [(label, "") for label in facts]
    index = pd.MultiIndex.from_tuples(rows, names=["variable", "statistic"])
    return pd.DataFrame(np.vstack([numbers, facts.to_numpy().T]), index)


def _sets(
    fits: list[Any], names: list[str], frame: pd.DataFrame
) -> tuple[list[Table], dict[tuple[Any, int], str]]:
    """Return any table of effects that a fit cannot place, and the cells they mark."""
    frames, marks = list[pd.DataFrame](), dict[tuple[Any, int], str]()
    pvalues = frame[frame.index.get_level_values(1) == "p-value"].droplevel(1)
    for k, fit in enumerate(fits):
        if (tested := getattr(fit, "_tested", None)) is None:
            continue
        evidence = tested._evidence
        columns, signals = fit.model.design.names, shared_signals(evidence)
        own = set_frame(signals, columns, "adj. p", 1 + sum(map(len, frames)))
        for label, signal in zip(own.index, signals, strict=True):
            for j in np.intersect1d(signal.members, evidence.columns):
                name = str(columns[j])
                rows = [f"{name}: {c}" for c in getattr(fit, "classes", ())] or [name]
                if not (pvalues.iloc[:, k].reindex(rows) < 0.05).any():
                    marks.setdefault((rows[-1], k), label)
        own.insert(0, "fit", names[k])
        frames += [own] * bool(signals)
    if not frames:
        return [], marks
    sets = pd.concat(frames)
    sets = sets[
        [n for n in ("fit", "lead", "coef", "std err", "adj. p", "or") if n in sets]
    ]
    return [Table(frame=sets, title=SETS_TITLE, max_rows=None)], marks


def _key(frame: pd.DataFrame, ratio: str, alpha: float) -> str:
    """Say what the cells of a table are."""
    filled = frame.notna().any(axis=1).groupby(level=1).any()
    if ratio:
        key = f"Cells are {ratio}s, with {100 * (1 - alpha):g}% intervals. "
    else:
        key = "Standard errors are in parentheses. " * bool(filled.get("std err"))
    if filled.get("debiased"):
        key += "A penalised fit's error and stars are those of its debiased estimate. "
    estimates = frame[frame.index.get_level_values(1).isin(["coef", "ratio"])]
    if estimates.isna().any(axis=None):
        key += "A blank means that the fit leaves the variable out."
    return key.strip()


def _facts(fit: Any) -> dict[str, Any]:
    """Return what is known about the whole fit, with None for the rest."""

    def count(name: str) -> int | None:
        return len(getattr(fit, name)) if hasattr(fit, name) else None

    return {
        "Fit": "raw" if is_raw(fit) else None,
        "Observations": count_rows(fit),
        "Selected columns": count("selected"),
        "Outliers": count("outliers"),
        "Alpha": getattr(fit, "alpha", None),
        "R-squared": getattr(fit, "rsquared", None),
        "AIC": getattr(fit, "aic", None),
        # The plain bic of statsmodels' GLM may be on another scale.
        "BIC": getattr(fit, "bic_llf" if hasattr(fit, "bic_llf") else "bic", None),
    }
