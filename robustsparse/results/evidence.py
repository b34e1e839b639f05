"""How a summary lays out and explains the evidence on a penalised fit."""

import numpy as np
import pandas as pd

from robustsparse.arrays import Bools
from robustsparse.data.messages import count, listing, show
from robustsparse.inference.evidence import Evidence
from robustsparse.inference.sandwich import TermTest
from robustsparse.report.summary import Table

MEMBERS_LISTED, NOTES_OF_A_KIND = 4, 3
WIDE_RIDGE_NOTE = "There are no tests: a ridge keeps more columns than there are rows."
VARIANCES = {
    "robust": "robust to unequal variance (at least HC2 and the classical error)",
    "HC3": "the plain sandwich",
    "nonrobust": "classical: they assume independent rows with the model's variance",
}
CLUSTERED = {
    "robust": "clustered on {} (at least CR2 and the classical error)",
    "HC3": "the plain sandwich, clustered on {}",
}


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
    signals = sorted(evidence.signals, key=lambda signal: signal.pvalue)
    # A column that separates rows has no test but that of its signal.
    shared = [s for s in signals if s.members.size > 1 or np.isnan(s.estimate)]
    labels = [f"set {k}" for k in range(1, len(shared) + 1)]
    starred, see = (
        frame.reindex(columns=[test])[test].to_numpy() < 0.05,
        dict[int, str](),
    )
    for label, signal in reversed(list(zip(labels, shared, strict=True))):
        (rows,) = (
            frame.index.isin(names[signal.members]) & ~starred & ~is_free
        ).nonzero()
        see |= dict.fromkeys(rows.tolist(), label)
    leads = frame.index.isin(names[[signal.members[0] for signal in signals]])
    table = Table(
        frame=frame.rename(columns={test: header}),
        pinned=np.flatnonzero(is_free | leads).tolist(),
        see=see if test in frame else {},
    )
    if not shared:
        return [table]
    sets = {
        "lead": [str(names[signal.members[0]]) for signal in shared],
        "coef": [signal.estimate for signal in shared],
        "std err": [signal.error for signal in shared],
        header: [signal.pvalue for signal in shared],
        "or": [
            listing(names[s.members[1:]], MEMBERS_LISTED, spell=str) for s in shared
        ],
    }
    title = "Sets with an effect that the data cannot assign; coef is the lead's alone"
    listed = pd.DataFrame(sets, labels).dropna(axis=1, how="all")
    return [table, Table(frame=listed, title=title, max_rows=None)]


def evidence_notes(
    evidence: Evidence, names: pd.Index, cov_type: str, n_clusters: int
) -> list[str]:
    """Return sentences on what is withheld, on aliases, and on the method."""
    notes = _withheld(evidence, names, n_clusters)
    if evidence.errors.shape[1] == 1:
        return ["No column was selected.", *notes]
    if np.isnan(evidence.errors[0]).all():
        return notes or [
            "There are no standard errors: the data cannot fix the coefficients."
        ]
    notes += _aliases(evidence, names)
    if evidence.n_searched:
        route = (
            "in the model of all columns" if evidence.is_full else "by double selection"
        )
        route = "as they were when saved" if evidence.signals is None else route
        notes.append(
            f"Estimates are debiased {route}, and the p-values of penalised columns "
            f"are adjusted for searching {count(evidence.n_searched, 'column')}."
        )
    return [*notes, variance_note(cov_type, n_clusters)]


def variance_note(cov_type: str, n_clusters: int) -> str:
    """Return the sentence that names the kind of standard error."""
    kind = VARIANCES[cov_type]
    if n_clusters and cov_type in CLUSTERED:
        kind = CLUSTERED[cov_type].format(count(n_clusters, "cluster"))
    return f"Standard errors are {kind}."


def fragile_notes(names: pd.Index, n_clusters: int) -> list[str]:
    """Return the sentence on any estimates that rest on too few rows for a test."""
    units = "rows or clusters" if n_clusters else "rows"
    if names.empty:
        return []
    return [
        f"There is no test of {listing(names)}: the estimate rests on one or two "
        f"{units}."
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


def _withheld(evidence: Evidence, names: pd.Index, n_clusters: int) -> list[str]:
    notes = []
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
    return notes + fragile_notes(names[list(evidence.fragile)], n_clusters)


def _aliases(evidence: Evidence, names: pd.Index) -> list[str]:
    """Name the columns that together replace a clear effect, or any selected column."""
    notes, told = [], set[int]()
    for signal in evidence.signals or ():
        if signal.stand_ins.size:
            lead, others = (
                show(names[signal.members[0]]),
                listing(names[signal.stand_ins]),
            )
            notes.append(
                f"{lead} is exactly aliased with {others}, so the effect may be theirs."
                if signal.aliased
                else f"The effect of {lead} may belong to {others}, which predict it."
            )
        told.update(signal.members.tolist())
    if len(notes) > NOTES_OF_A_KIND:
        notes[NOTES_OF_A_KIND:] = [
            "Other sets are of the same kind; signals has them all."
        ]
    if rest := [j for j in evidence.aliases if j not in told]:
        partners = listing(names[evidence.aliases[rest[0]]])
        notes.append(
            f"Aliased columns have no test of their own: {listing(names[rest])}. The "
            f"first follows from {partners}, up to a constant."
        )
    return notes
