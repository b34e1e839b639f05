"""Checks of the options that models share."""

from collections.abc import Mapping
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from robustsparse.arrays import Floats, Ints
from robustsparse.data import Design, Layout
from robustsparse.data.messages import show
from robustsparse.genomics.recipe import panel_of
from robustsparse.penalties import Penalty, make_penalty


def read_alphas(alphas: Any) -> Floats:
    """Return the user's grid in descending order, each value once."""
    values = np.atleast_1d(alphas)
    if values.dtype.kind not in "iuf" or values.ndim != 1 or values.size == 0:
        raise ValueError(
            f"alphas must be a list of one or more numbers, not {alphas!r}"
        )
    if (wrong := ~((values >= 0) & (values < np.inf))).any():
        raise ValueError(
            f"alphas must be finite and at least 0, not {show(values[wrong][0])}"
        )
    return np.unique(values.astype(float))[::-1].copy()


def read_penalties(penalty: str | Penalty, gamma: Any) -> list[Penalty]:
    """Return the penalty at each gamma asked for."""
    if isinstance(penalty, Penalty):
        if gamma is not None:
            raise ValueError(f"{penalty!r} has its own gamma; drop gamma={gamma!r}")
        return [penalty]
    several = np.iterable(gamma) and not isinstance(gamma, str)
    penalties = [make_penalty(penalty, g) for g in (gamma if several else [gamma])]
    if not penalties:
        raise ValueError("gamma must be a number or a list of numbers, not empty")
    return list(dict.fromkeys(penalties))


def read_penalty_weights(design: Design, weights: Any, unpenalized: Any) -> Floats:
    """Return each column's weight in the penalty, 0 if it is unpenalised."""
    layout, values = design.layout, np.ones(design.layout.n_columns)
    if isinstance(weights, str):
        if weights != "adaptive":
            raise ValueError(
                'penalty_weights must be "adaptive" or a number per column, not '
                f"{weights!r}"
            )
    elif weights is not None:
        given = _per_column(layout, weights, "penalty_weights", fill=1.0)
        try:
            values = given.astype(float)
        except (TypeError, ValueError) as error:
            raise TypeError(f"penalty_weights must be numbers: {error}") from None
        if (wrong := ~(values >= 0)).any():
            raise ValueError(
                "penalty_weights must be at least 0, but "
                f"{show(layout.names[wrong.argmax()])} has {values[wrong][0]}"
            )
    if unpenalized is not None:
        values[layout.locate(unpenalized, "unpenalized")] = 0.0
    if panel_of(design.recipe):  # The formula's terms are only covariates.
        values[: design.recipe.n_columns] = 0.0
    return values


def read_bounds(
    layout: Layout, bounds: Any, weights: Floats, groups: Ints | None
) -> Floats | None:
    """Return a row of lower and a row of upper limits, unless no slope has one."""
    if bounds is None:
        return None
    limits = np.tile([[-np.inf], [np.inf]], layout.n_columns)
    if isinstance(bounds, Mapping):
        for k, side in enumerate(limits):
            ends = {name: _read_limits(pair, name)[k] for name, pair in bounds.items()}
            side[:] = _per_column(layout, ends, "bounds", fill=side[0])
    else:
        limits[:, weights > 0] = np.array(_read_limits(bounds, None))[:, None]
    is_bounded = np.isfinite(limits).any(axis=0)
    if groups is not None:
        sizes = np.bincount(groups, weights > 0)[groups]
        if (grouped := is_bounded & (weights > 0) & (sizes > 1)).any():
            raise ValueError(
                f"{show(layout.names[grouped.argmax()])} has bounds, but is penalised "
                "in a group, whose columns are mixed before they are fitted. Give "
                "bounds by name, to columns that stand alone."
            )
    return limits if is_bounded.any() else None


def _read_limits(pair: Any, name: Any) -> tuple[float, float]:
    whose = "bounds" if name is None else f"the bounds of {show(name)}"
    ends = list(pair) if isinstance(pair, tuple | list | np.ndarray) else []
    if len(ends) != 2 or not all(end is None or isinstance(end, Real) for end in ends):
        raise TypeError(
            f"{whose} must be (lower, upper), each a number or None, not {pair!r}. To "
            "give columns their own bounds, map their names to such pairs."
        )
    lower = -np.inf if ends[0] is None else float(ends[0])
    upper = np.inf if ends[1] is None else float(ends[1])
    if not lower <= 0 <= upper:
        raise ValueError(
            f"{whose} must have lower <= 0 <= upper, as a path starts from zero, not "
            f"{pair!r}. Put the part of an effect that is certain in offset."
        )
    return lower, upper


def read_groups(layout: Layout, groups: Any) -> tuple[Ints | None, list[Any] | None]:
    """Return each column's group as an integer, and any names of the groups.

    A column with no label stands alone, under its own name.
    """
    if groups is None:
        return None, None
    if isinstance(groups, str):
        if groups != "terms":
            raise ValueError(
                f'groups must be "terms" or a label per column, not {groups!r}'
            )
        return layout.term_of, None
    codes, labels = pd.factorize(_per_column(layout, groups, "groups", fill=None))
    names = [*labels.tolist(), *layout.names[codes < 0]]
    return np.where(codes < 0, len(labels) + np.cumsum(codes < 0) - 1, codes), names


def _per_column(layout: Layout, given: Any, option: str, fill: Any) -> np.ndarray:
    """Return a value for each column, from a mapping by name or from a sequence."""
    size = layout.n_columns
    if isinstance(given, Mapping) or (
        isinstance(given, pd.Series) and not isinstance(given.index, pd.RangeIndex)
    ):
        values = np.full(size, fill, dtype=object)
        pairs = list(given.items())
        places = layout.names.get_indexer([name for name, _ in pairs])
        # Terms go first, so that a column's own value overrides its term's.
        for k in np.argsort(places >= 0, kind="stable"):
            name, value = pairs[k]
            values[places[k] if places[k] >= 0 else layout.locate(name, option)] = value
        return values
    values = given if isinstance(given, np.ndarray) else np.array(given, dtype=object)
    if values.shape == (size,):
        return values
    if values.shape == (len(layout.param_names),):
        return values[layout.slope_positions]
    if values.shape == (size - 1,) and layout.intercept_column is not None:
        return np.insert(values.astype(object), layout.intercept_column, fill)
    raise ValueError(
        f"{option} needs one value for each of the {size:,} columns, or a mapping by "
        f"name, but has shape {values.shape}"
    )
