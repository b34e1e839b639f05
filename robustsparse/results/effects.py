"""A fit's effect of one variable, with its band."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.linalg import qr
from scipy.special import stdtrit

from robustsparse.arrays import Bools, Floats, Ints
from robustsparse.checks import check_level
from robustsparse.data import Design
from robustsparse.data.formula.terms import spell_level
from robustsparse.data.naming import Labels, Naming
from robustsparse.data.variation import Group, Variation, vary
from robustsparse.report.plots.effects import plot_effect


class Joint(NamedTuple):
    """Some columns' estimates without a penalty; NaN where there are none.

    `covariances` has one or more matrices, in units of the `errors`. A contrast gets
    the largest variance that any of them gives it.
    """

    estimates: Floats
    errors: Floats
    covariances: Floats
    df: Floats


def spare_columns(design: Design, columns: Ints) -> Bools:
    """Mark the columns that a spline can lose, since it spans the intercept."""
    spare = np.array(list(map(design.naming.is_basis, design.names[columns])))
    if spare.any():
        values = design.matrix.require_unchanged().columns(columns[spare])
        triangle, order = qr(values.T, mode="r", pivoting=True)
        sizes = np.abs(triangle.diagonal())
        rank = np.count_nonzero(sizes > 1e-7 * sizes[0])
        spare[np.flatnonzero(spare)[order[:rank]]] = False
    return spare


def effect_curves(
    fit: Any, variation: Variation, alpha: float
) -> dict[tuple[Any, Group], pd.DataFrame]:
    """Return the effect on the linear predictor, by any class and by group."""
    check_level(alpha)
    slopes = np.atleast_2d(fit.slopes)[:, variation.columns]
    joints = fit._estimate_jointly(variation.columns) or [None] * len(slopes)
    index = pd.Index(variation.values, name=variation.variable, tupleize_cols=False)
    curves = {}
    for label, own, joint in zip(
        getattr(fit, "classes", [None]), slopes, joints, strict=True
    ):
        for group, changes in variation.changes.items():
            middle, margin = _band(changes, joint, alpha)
            columns = {"effect": changes @ own, "debiased": middle}
            columns |= {"lower": middle - margin, "upper": middle + margin}
            curves[label, group] = pd.DataFrame(columns, index)
    return curves


def effect_frame(
    fit: Any, term: Any, values: Any, reference: Any, alpha: float
) -> pd.DataFrame:
    """Return the curves of a term in one frame, by any class and interacting factor."""
    variation = vary(fit.model.design, term, values, reference)
    curves = effect_curves(fit, variation, alpha)
    label, group = next(iter(curves))
    names = [fit.model.design.endog_name] * (label is not None) + [c for c, _ in group]
    if not names:
        return curves[label, group]
    keys = [
        (*[label] * (label is not None), *(level for _, level in group))
        for label, group in curves
    ]
    return pd.concat(curves.values(), keys=keys, names=names)


def draw_effect(
    fit: Any,
    term: Any,
    values: Any,
    reference: Any,
    alpha: float,
    labels: Labels,
    ax: Any,
) -> Any:
    """Draw the curves of a term, as ratios if the fit has those."""
    design, ratio = fit.model.design, getattr(fit, "_ratio_name", None)
    naming = design.naming.labelled(labels)
    variation = vary(design, term, values, reference)
    curves = {}
    for (label, group), curve in effect_curves(fit, variation, alpha).items():
        names = [] if label is None else [naming.level(design.endog_name, str(label))]
        names += [f"{naming.variable(c)}: {_spell(naming, c, x)}" for c, x in group]
        with np.errstate(over="ignore"):
            curves[", ".join(names)] = np.exp(curve) if ratio else curve
    code, is_discrete = variation.variable, variation.is_discrete
    against = _spell(naming, code, variation.reference)
    if not isinstance(variation.values, list):
        against = f"{naming.variable(code)} = {against}"
    effect = f"Difference in {naming.column(design.endog_name)}"
    if hasattr(fit, "classes"):
        effect = "Difference in centred log odds"
    band = f"{100 * (1 - alpha):g}% {'interval' if is_discrete else 'pointwise band'}"
    if fit._tested and fit._tested._evidence.n_searched:
        band += ", unadjusted"
    return plot_effect(
        curves,
        levels=[_spell(naming, code, x) for x in variation.values]
        if is_discrete
        else None,
        variable=naming.variable(code),
        effect=f"{ratio.capitalize() if ratio else effect}\nvs {against}",
        band=band,
        ratios=ratio is not None,
        ax=ax,
    )


def _band(changes: Floats, joint: Joint | None, alpha: float) -> tuple[Floats, Floats]:
    """Return the middle and the half width of each change's interval."""
    if joint is None:
        return np.full(len(changes), np.nan), np.full(len(changes), np.nan)
    # A column without an estimate spoils only the changes that involve it.
    is_lost = ((changes != 0) & np.isnan(joint.estimates + joint.errors)).any(axis=1)
    parts = changes * np.nan_to_num(joint.errors)
    unit = np.abs(parts).max() or 1.0
    products = parts / unit @ np.nan_to_num(joint.covariances) * parts / unit
    variances = products.sum(axis=2).max(axis=0)
    # Each column's degrees of freedom count by its share of the error.
    shares = (parts / unit) ** 2 + np.finfo(float).tiny
    with np.errstate(divide="ignore"):
        df = shares.sum(axis=1) / (shares @ np.nan_to_num(1 / joint.df))
    margin = stdtrit(df, 1 - alpha / 2) * unit * np.sqrt(variances.clip(0))
    return np.where(is_lost, np.nan, changes @ np.nan_to_num(joint.estimates)), margin


def _spell(naming: Naming, code: Any, value: Any) -> str:
    is_number = isinstance(value, np.floating)
    return naming.level(code, f"{value:.6g}" if is_number else spell_level(value))
