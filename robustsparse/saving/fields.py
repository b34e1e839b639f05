"""Taking named fields from objects, and putting them back."""

from typing import Any

from robustsparse.records import Removed

Fields = dict[str, Any]


def pick(source: Any, names: str) -> Fields:
    """Return the attributes that `names` lists, as fields of the same names."""
    return {name: getattr(source, name) for name in names.split()}


def row_values(values: Any, keep: bool) -> Any:
    """Return what has a value per training row, or None if it is not to be saved."""
    return values if keep and not isinstance(values, Removed) else None


def or_removed(values: Any) -> Any:
    """Undo `row_values`."""
    return Removed() if values is None else values
