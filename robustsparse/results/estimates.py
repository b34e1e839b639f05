"""Any fit's estimates in one shape, whether it is ours or statsmodels'."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from robustsparse.checks import check_level, require_count
from robustsparse.data.layout import Names
from robustsparse.data.naming import Labels, Naming
from robustsparse.report.plots.coefficients import Dots, plot_estimates

INTERCEPTS = ("Intercept", "const")
# The ratios that the coefficients of statsmodels' models are the logarithms of.
RATIOS = {"Logit": "odds ratio", "PHReg": "hazard ratio"}
RATIOS |= dict.fromkeys(["Poisson", "NegativeBinomial"], "rate ratio")


class Estimates(NamedTuple):
    """The coefficients that a fit reports.

    Attributes
    ----------
    frames : dict
        One under None, or one for each class. By name, each has `coef`, `debiased`,
        `std err`, `p-value`, the interval from `lower` to `upper`, the column's
        standard deviation in `spread`, and whether it is the `intercept`.
    names : list of str
        Those of all the fit's columns, selected or not.
    naming : Naming
    """

    frames: dict[Any, pd.DataFrame]
    names: list[str]
    naming: Naming


def read_estimates(fit: Any, alpha: float) -> Estimates:
    """Return a fit's estimates, with intervals at level ``1 - alpha``."""
    check_level(alpha)
    params = fit.params
    labelled = isinstance(params, pd.Series | pd.DataFrame)
    names = list(map(str, params.index.tolist() if labelled else fit.model.exog_names))
    if design := getattr(fit.model, "design", None):
        shown = fit._reported()
        spread = design.layout.arrange(0.0, design.matrix.scale)
        intercept = params.index == design.intercept
    else:
        shown = np.ones(len(names), bool)
        exog = fit.model.exog  # None after statsmodels' remove_data.
        spread = np.ones(len(names)) if exog is None else np.std(exog, axis=0)
        spread = np.append(spread, np.zeros(len(names) - spread.size))
        intercept = np.isin(names, INTERCEPTS)
    # Only a fit that searched has errors that belong to another estimate.
    searched = (tested := getattr(fit, "_tested", None)) and tested._is_debiased
    lower, upper = np.asarray(fit.conf_int(alpha)).T
    columns = {
        "coef": params,
        "debiased": fit.debiased if searched else params * np.nan,
        "std err": fit.bse,
        "p-value": fit.pvalues,
        "lower": lower,
        "upper": upper,
    }
    values = np.array(
        [
            np.reshape(x, (len(names), -1))[shown]
            for x in map(np.asarray, columns.values())
        ],
        float,
    )
    index = pd.Index(names)[shown]
    facts = {"spread": spread[shown], "intercept": intercept[shown]}
    frames = {
        label: pd.DataFrame(values[..., k].T, index, list(columns)).assign(**facts)
        for k, label in enumerate(getattr(params, "columns", [None]))
    }
    return Estimates(frames, names, naming_of(fit))


def shared_order(fits: Sequence[Estimates]) -> list[str]:
    """Return the names that any fit reports, with a factor's levels together."""
    used = {name for fit in fits for f in fit.frames.values() for name in f.index}
    terms: dict[str, dict[str, None]] = {}
    for fit in fits:
        for name in filter(used.__contains__, fit.names):
            terms.setdefault(fit.naming.terms.get(name, name), {})[name] = None
    return list(dict.fromkeys(name for names in terms.values() for name in names))


def hide_columns(
    fits: Sequence[Estimates], hide: Names
) -> tuple[list[Estimates], list[Any]]:
    """Return the estimates less what `hide` names in any fit, and those names."""
    naming = Naming.merged([fit.naming for fit in fits])
    hidden = naming.hidden(hide, (name for fit in fits for name in fit.names))
    columns = set[str]().union(*hidden.values())
    return [
        fit._replace(
            frames={k: own[~own.index.isin(columns)] for k, own in fit.frames.items()}
        )
        for fit in fits
    ], list(hidden)


def is_raw(fit: Any) -> bool:
    """Tell whether a fit serves only to find outliers, and has no errors."""
    return getattr(fit, "_is_raw", False)


def ratio_name(fits: Sequence[Any]) -> str:
    """Return what the exponentials of some fits' coefficients are called."""
    names = set()
    for fit in fits:
        name = getattr(fit, "_ratio_name", RATIOS.get(type(fit.model).__name__))
        if link := getattr(getattr(fit.model, "family", None), "link", None):
            of_log = RATIOS.get(type(fit.model.family).__name__, "mean ratio")
            name = (RATIOS | {"Log": of_log}).get(type(link).__name__)
        if name is None:
            raise ValueError(
                f"the coefficients of this {type(fit.model).__name__} are not "
                "logarithms of ratios, so ratios=True does not apply"
            )
        names.add(name)
    return names.pop() if len(names) == 1 else "ratio"


def draw_estimates(
    fits: Mapping[str, Any],
    alpha: float,
    *,
    ratios: bool,
    standardize: bool,
    labels: Labels,
    hide: Names,
    max_rows: int,
    ax: Any,
) -> Any:
    """Draw the coefficients or the ratios of some fits, less their intercepts."""
    require_count("max_rows", max_rows, 1)
    xlabel = ratio_name([*fits.values()]).capitalize() if ratios else "Coefficient"
    read, _ = hide_columns([read_estimates(fit, alpha) for fit in fits.values()], hide)
    naming = Naming.merged([own.naming for own in read]).labelled(labels)
    order = pd.Index(shared_order(read))
    if ratios:
        order = order[[not naming.is_basis(name) for name in order]]
    dots = []
    for (label, fit), own in zip(fits.items(), read, strict=True):
        for group, frame in own.frames.items():
            frame = frame[~frame["intercept"] & frame["coef"].notna()]
            frame = frame[frame.index.isin(order)]
            values = frame[["coef", "lower", "upper"]].rename(
                columns={"coef": "estimate"}
            )
            values = values.mul(frame["spread"] if standardize else 1.0, axis=0)
            with np.errstate(over="ignore"):
                values = np.exp(values) if ratios else values
            values["size"] = (frame["coef"] * frame["spread"]).abs()
            values["text"] = [
                naming.column(n, with_reference=True) for n in frame.index
            ]
            title = ": ".join(str(x) for x in (label, group) if x not in ("", None))
            if is_raw(fit) and "raw" not in title:
                title = f"{title} (raw)".strip()
            dots.append(Dots(title, values))
    xlabel += " per standard deviation" * standardize
    if any(own.frame["lower"].notna().any() for own in dots):
        xlabel += f", with {100 * (1 - alpha):g}% interval"
    elif all(map(is_raw, fits.values())):
        xlabel += " of the raw fit"
    return plot_estimates(
        dots, list(order), xlabel=xlabel, ratios=ratios, max_rows=max_rows, ax=ax
    )


def naming_of(fit: Any) -> Naming:
    """Return how a fit's columns print. For statsmodels' own, patsy's record tells."""
    if hasattr(fit, "_naming"):
        return fit._naming
    data = fit.model.data
    info: Any = getattr(data, "model_spec", getattr(data, "design_info", None))
    if not hasattr(info, "factor_infos"):
        return Naming()
    terms = {
        name: term
        for term, own in info.term_name_slices.items()
        for name in info.column_names[own]
    }
    levels = {f.name(): own.categories for f, own in info.factor_infos.items()}
    return Naming.of_terms(terms, {code: own for code, own in levels.items() if own})
