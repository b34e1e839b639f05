"""How a summary lays out and explains the evidence on a penalised fit."""

from collections.abc import Container
from typing import Any

import numpy as np
import pandas as pd

from robustsparse.arrays import Bools
from robustsparse.data import Design
from robustsparse.data.messages import count, listing, show
from robustsparse.inference.evidence import Evidence
from robustsparse.inference.sandwich import TermTest
from robustsparse.inference.signals import Signal
from robustsparse.report.summary import Facts, Table

ALIASES_NOTED = 3
SETS_TITLE = "Effects that the data cannot pin on one column; coef is the lead's alone"
VARIANCES = {"robust": "robust", "HC3": "plain sandwich", "nonrobust": "classical"}
WIDE_RIDGE_NOTE = "There are no tests: a ridge keeps more columns than there are rows."


def evidence_tables(
    frame: pd.DataFrame, is_free: Bools, evidence: Evidence, names: pd.Index
) -> list[Table]:
    """Return the table of coefficients, and that of any signals with several members.

    `is_free` marks the frame's rows that are not penalised.
    """
    if evidence.signals is None:
        return [Table(frame=frame)]
    test = next((name for name in frame if name.startswith("P>")), "P>|z|")
    header = f"adj. {test}" if evidence.n_searched else test
    shared = shared_signals(evidence)
    sets = set_frame(shared, names, header)
    starred = frame.reindex(columns=[test])[test].to_numpy() < 0.05
    see = dict[int, str]()
    for label, signal in reversed(list(zip(sets.index, shared, strict=True))):
        (rows,) = (
            frame.index.isin(names[signal.members]) & ~starred & ~is_free
        ).nonzero()
        see |= dict.fromkeys(rows.tolist(), label)
    leads = frame.index.isin(names[[s.members[0] for s in evidence.signals]])
    table = Table(
        frame=frame.rename(columns={test: header}),
        pinned=np.flatnonzero(is_free | leads).tolist(),
        see=see if test in frame else {},
    )
    if not shared:
        return [table]
    return [table, Table(frame=sets, title=SETS_TITLE, max_rows=None)]


def shared_signals(evidence: Evidence) -> list[Signal]:
    """Return the signals that no row of the coefficients shows, the clearest first."""
    return [
        signal
        for signal in sorted(evidence.signals or [], key=lambda signal: signal.pvalue)
        if signal.members.size > 1
        or signal.members[0] not in evidence.columns
        # A column that separates rows has no test but that of its signal.
        or np.isnan(signal.estimate)
    ]


def set_frame(
    signals: list[Signal], names: pd.Index, test: str, first: int = 1
) -> pd.DataFrame:
    """Tabulate some signals as numbered sets, with their p-values under `test`."""
    others = (tuple(names[signal.members[1:]].tolist()) for signal in signals)
    sets = {
        "lead": [str(names[signal.members[0]]) for signal in signals],
        "coef": [signal.estimate for signal in signals],
        "std err": [signal.error for signal in signals],
        test: [signal.pvalue for signal in signals],
        "or": np.fromiter(others, object),
    }
    labels = [f"set {k}" for k in range(first, first + len(signals))]
    return pd.DataFrame(sets, labels).dropna(axis=1, how="all")


def evidence_notes(
    evidence: Evidence, design: Design, n_clusters: int, twins: Container[Any] = ()
) -> list[str]:
    """Return sentences on what is withheld, and on aliases other than `twins`."""
    notes = _withheld(evidence, design, n_clusters)
    if evidence.errors.shape[1] == 1:
        return ["No column was selected.", *notes]
    if np.isnan(evidence.errors[0]).all():
        return notes or [
            "There are no standard errors: the data cannot fix the coefficients."
        ]
    return notes + _aliases(evidence, design.names, twins)


def variance_facts(cov_type: str, n_clusters: int) -> Facts:
    """Return the facts that name the kind of standard error."""
    kind = VARIANCES[cov_type]
    if not n_clusters or cov_type == "nonrobust":
        return [("Standard errors", kind)]
    return [("Standard errors", f"{kind}, clustered"), ("Clusters", n_clusters)]


def search_facts(evidence: Evidence, *, is_bounded: bool) -> Facts:
    """Return the facts on how the tests allow for a search among the columns."""
    facts: Facts = [("Tests", "ignore the bounds")] * is_bounded
    if not evidence.n_searched:
        return facts
    route = "the full model" if evidence.is_full else "double selection"
    return [
        ("Debiased by", None if evidence.signals is None else route),
        ("P adjusted for", count(evidence.n_searched, "column")),
        *facts,
    ]


def fragile_notes(names: pd.Index, n_clusters: int) -> list[str]:
    """Return the sentence on any estimates that rest on too few rows for a test."""
    units = "rows or clusters" if n_clusters else "rows"
    if names.empty:
        return []
    remedy = "Merge rare levels, or check those rows."
    if n_clusters:
        remedy = (
            "That is expected of the clusters' own fixed effects, and of the intercept "
            "beside them. For other columns, merge rare levels or check those rows."
        )
    return [
        f"There is no test of {listing(names)}: the estimate rests on one or two "
        f"{units}. {remedy}"
    ]


def signal_frame(evidence: Evidence, names: pd.Index) -> pd.DataFrame:
    """Return the signals under the names of their leads, the clearest first."""
    signals = sorted(evidence.signals or [], key=lambda signal: signal.pvalue)
    members = np.fromiter((tuple(names[s.members]) for s in signals), object)
    pvalues = np.array([signal.pvalue for signal in signals])
    leads = names[[signal.members[0] for signal in signals]].rename("lead")
    return pd.DataFrame({"members": members, "pvalue": pvalues}, leads)


def term_frame(tests: list[TermTest] | None, term_names: pd.Index) -> pd.DataFrame:
    """Return the joint tests of terms, under the terms' names."""
    frame = pd.DataFrame(tests, columns=TermTest._fields)
    labels = term_names[frame.pop("term").to_numpy(np.int64)]
    return frame.set_axis(labels)


def _withheld(evidence: Evidence, design: Design, n_clusters: int) -> list[str]:
    notes, names = [], design.names
    if evidence.separating:
        which = "All" if np.isnan(evidence.errors[0]).all() else "Some"
        notes.append(
            f"{which} tests and intervals are left out: rows are separated by "
            f"{listing(names[list(evidence.separating)])}, so the estimates without "
            "the penalty do not exist."
        )
    if evidence.tied:
        notes.append(
            "Tests and intervals are left out: so many responses tie at the fitted "
            "quantile that it moves in steps, and has no valid standard error. Use a "
            "model of counts or of the mean, or jitter the response."
        )
    fragile, is_blank = names[list(evidence.fragile)], np.isnan(evidence.errors[0])
    has_errors = fragile.size or not is_blank.all()
    if has_errors and is_blank[0] and np.isfinite(evidence.estimates[0, 0]):
        fragile = pd.Index([design.intercept, *fragile], tupleize_cols=False)
    return notes + fragile_notes(fragile, n_clusters)


def _aliases(evidence: Evidence, names: pd.Index, twins: Container[Any]) -> list[str]:
    """Name the columns that exactly replace a clear effect, or any selected column."""
    notes, told = [], {j for j in evidence.aliases if names[j] in twins}
    for signal in evidence.signals or ():
        lead, others = names[signal.members[0]], names[signal.stand_ins]
        if signal.aliased and others.size and lead not in twins:
            notes.append(
                f"{show(lead)} is exactly aliased with {listing(others)}, so the "
                "effect may be theirs."
            )
        told.update(signal.members.tolist())
    if len(notes) > ALIASES_NOTED:
        notes[ALIASES_NOTED:] = ["Other sets are aliased too; signals has them all."]
    if rest := [j for j in evidence.aliases if j not in told]:
        partners = listing(names[evidence.aliases[rest[0]]])
        notes.append(
            f"Aliased columns have no test of their own: {listing(names[rest])}. The "
            f"first follows from {partners}, up to a constant, so drop one of these."
        )
    return notes
