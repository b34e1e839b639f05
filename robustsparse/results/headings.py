"""Naming several fits by what differs between them."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from robustsparse.data.naming import Naming
from robustsparse.results.base import Results
from robustsparse.results.estimates import is_raw
from robustsparse.results.path import describe_penalty
from robustsparse.results.wald import MMResults

TERMS_NAMED = 2


def check_fits(fits: Any, function: str) -> tuple[list[Any], list[str] | None]:
    """Return the results that a function was given, and their names if they had any."""
    names = list(map(str, fits)) if isinstance(fits, Mapping) else None
    fits = list(fits.values()) if isinstance(fits, Mapping) else fits
    fits = list(fits) if np.iterable(fits) else [fits]
    if not fits:
        raise ValueError(f"{function} needs at least one fit")
    for fit in fits:
        if not all(hasattr(fit, name) for name in ("params", "bse", "conf_int")):
            raise TypeError(
                f"{function} takes the results of fit(), not a {type(fit).__name__}"
            )
        if np.ndim(fit.params) > 1 and not isinstance(fit, Results):
            raise TypeError(
                f"{function} cannot lay out a {type(fit).__name__}, whose classes have "
                "a reference; use PenalizedMNLogit(...).fit(alpha=0)"
            )
    return fits, names


def name_fits(fits: Sequence[Any], naming: Naming) -> list[str]:
    """Name each fit by the first of its traits that tell it from the others."""
    traits = [_traits(fit, naming) for fit in fits]
    parts: list[list[str]] = [[] for _ in fits]
    for key in traits[0]:
        alike = defaultdict(list)
        for k, own in enumerate(parts):
            alike[tuple(own)].append(k)
        for group in alike.values():
            values = [traits[k][key] for k in group]
            if key == "terms":
                values = _own_terms(values, naming)
            if len(set(values)) > 1:
                for k, value in zip(group, values, strict=True):
                    parts[k].append(value)
    names = [
        ", ".join(filter(None, own)) or _plain_name(own_traits, traits)
        for own, own_traits in zip(parts, traits, strict=True)
    ]
    counts = Counter(names)
    return [n if counts[n] == 1 else f"({k}) {n}" for k, n in enumerate(names, 1)]


def _plain_name(own: dict[str, Any], traits: list[dict[str, Any]]) -> str:
    """Name a fit that differs from the others only in what it lacks, or not at all."""
    has_refit = any(other["stage"] == "refit" for other in traits)
    return own["penalty"] if has_refit and own["penalty"] else own["model"]


def _traits(fit: Any, naming: Naming) -> dict[str, Any]:
    """Return what could tell a fit from another, the most telling first."""
    model, original = fit.model, getattr(fit, "refit_of", None) or fit
    path = getattr(original, "path", None)
    problem = getattr(path, "problem", None)
    penalty = describe_penalty(problem) if problem else ""
    family = getattr(model, "family", "")
    tuning = getattr(original, "tuning", None)
    design = getattr(model, "design", None)
    terms = (
        design.term_names
        if design
        else [naming.terms.get(n, n) for n in model.exog_names]
    )
    settings = getattr(path, "settings", fit)

    def setting(name: str, *holders: Any) -> str:
        values = (getattr(holder, name, None) for holder in holders)
        value = next(
            (v for v in values if isinstance(v, int | float | np.number)), None
        )
        return "" if value is None else f"{name} = {value:.4g}"

    return {
        "model": _model_name(fit),
        "response": naming.column(str(model.endog_names)),
        "stage": _stage(fit),
        "family": family if isinstance(family, str) else type(family).__name__,
        "q": setting("q", model, fit),
        "penalty": penalty[:1].upper() + penalty[1:],
        "gamma": setting("gamma", original),
        **{name: setting(name, model) for name in ("l1_ratio", "ridge", "t")},
        "ties": str(getattr(model, "ties", "")).capitalize(),
        "terms": dict.fromkeys(t for t in list(terms) if t != "Intercept"),
        "rows": f"n = {count_rows(fit):,}",
        "h": setting("h", model),
        "size": setting("size", fit),
        "select": tuning.select.upper() if tuning else "",
        "clusters": "clustered" if design and design.n_clusters else "",
        "errors": str(getattr(settings, "cov_type", "")),
        "alpha": setting("alpha", original),
        "method": str(getattr(fit, "method", "")),
    }


def count_rows(fit: Any) -> int:
    """Return the number of observations; statsmodels' PHReg has no `nobs`."""
    return int(fit.nobs) if hasattr(fit, "nobs") else len(fit.model.endog)


def _model_name(fit: Any) -> str:
    return getattr(fit, "_source", None) or type(fit.model).__name__


def _stage(fit: Any) -> str:
    if is_raw(fit):
        return "raw"
    if isinstance(fit, MMResults):
        return "MM"
    if hasattr(fit, "_source") or hasattr(fit, "inliers"):
        return "reweighted"
    return "refit" if getattr(fit, "refit_of", None) else ""


def _own_terms(terms: list[dict[Any, None]], naming: Naming) -> list[str]:
    """Name each formula by the terms that not all of them have."""
    extras = [[t for t in own if not all(t in each for each in terms)] for own in terms]
    return [
        f"{len(own):,} terms"
        if len(extra) > TERMS_NAMED
        else " ".join(f"+ {naming.term(term)}" for term in extra) or "base"
        for own, extra in zip(terms, extras, strict=True)
    ]
