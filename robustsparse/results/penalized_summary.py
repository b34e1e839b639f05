"""The facts and caveats in the summary of a penalised fit."""

from typing import Any

import numpy as np

from robustsparse.data.messages import count, listing, show
from robustsparse.fitting import ends_harmlessly
from robustsparse.report.summary import Facts
from robustsparse.results.path import describe_penalty

MOST_TWINS_NAMED = 5
EDGE_NOTES = {
    "grid": "The best alpha is the smallest that was tried, so try smaller alphas.",
    "floor": "The largest effect dwarfs the residuals, and weaker ones may be lost in "
    "its rounding error. Leave it unpenalised.",
    "stop": "The best alpha is the last that the paths reached before they ended.",
    "size": "The criterion chose the largest model allowed, of about n / log(n) "
    "columns. With so many columns, prefer cross-validation.",
}
SATURATED_NOTE = (
    "Tuning ended at this alpha, where the training rows are separated or fitted all "
    "but perfectly. The penalty keeps the coefficients finite, and their sizes depend "
    "on it. If so close a fit is a surprise, check that no column gives the response "
    "away."
)


def selected_share(fit: Any) -> str:
    """Say how many of the columns are selected."""
    layout = fit.model.design.layout
    size = layout.n_columns - (layout.intercept_column is not None)
    return f"{fit.support.size:,} of {size:,}"


def selection_facts(fit: Any) -> Facts:
    """Return the facts on the selection, the penalty and its tuning."""
    tuning, l1_ratio = fit.tuning, fit.model.l1_ratio
    idle = int(np.count_nonzero(fit.problem.matrix.constant))
    idle -= int(np.count_nonzero(fit.problem.matrix.constant[fit.support]))
    idle -= fit.model.design.layout.intercept_column is not None
    facts = [
        ("Selected columns", selected_share(fit)),
        ("Constant columns", idle or None),
        ("Penalty", describe_penalty(fit.problem)),
        ("Alpha", (fit.refit_of or fit).alpha),
        ("Gamma", fit.gamma),
        ("L1 ratio", None if l1_ratio in (0, 1) else l1_ratio),
        ("Effective parameters", fit._ridge_df if fit._is_shrunk_by_ridge else None),
    ]
    if not (tuning and tuning.n_folds):
        return [*facts, ("Tuned by", tuning and tuning.label)]
    rule = "1 SE" if tuning.select == "cv1se" else "best"
    facts.append(("Tuned by", f"CV, {tuning.n_folds} folds, {rule}"))
    facts.append(("Rows that CV cannot score", tuning.n_unscored or None))
    return facts if fit.refit_of else [*facts, (f"CV {tuning.label}", tuning.score)]


def caveats(fit: Any) -> list[str]:
    """Return sentences on twins, bounds, the grid's edge and convergence."""
    original, notes = fit.refit_of or fit, []
    if twins := original.twins:
        named = list(twins.items())[:MOST_TWINS_NAMED]
        pairs = "; ".join(f"{show(j)} with {listing(k, 3)}" for j, k in named)
        more = len(twins) - len(named)
        notes.append(
            f"The data cannot tell a selected column from its exact twins: {pairs}"
            + (f"; and {count(more, 'more column')}, in twins." if more else ".")
        )
    if held := fit.at_bounds.tolist():
        notes.append(
            "A slope that is held at its bound is no estimate, and has no test or "
            f"interval: {listing(held)}."
        )
    if wild := fit.solution.set_aside:
        notes.append(
            f"The fit leaves out {count(len(wild), 'wild response')}, which so many "
            "columns would have interpolated. Such rows have 0 in weights."
        )
    tuning = fit.tuning
    # A smaller alpha has nothing to add to a fit of every column.
    has_all = fit.support.size >= np.count_nonzero(~fit.problem.matrix.constant)
    edge = tuning and tuning.at_edge
    is_sound = fit.converged and ends_harmlessly(
        fit.problem, fit.path.solutions, tuning
    )
    if edge == "stop" and is_sound:
        notes.append(SATURATED_NOTE)
    elif edge and not (has_all and edge == "grid"):
        notes.append(EDGE_NOTES[edge])
    if (stop := fit.path.stop or fit.solution.stop) and not is_sound:
        notes.append(f"The path ended early: {stop}.")
    if not fit.converged:
        notes.append(
            "This fit, or one that led to it, did not converge or did not reach "
            f"its alpha. Its own optimality residual is {fit.kkt:.2g}."
        )
    return notes
