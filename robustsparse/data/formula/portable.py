"""A formula's variables as plain data, so that a recipe outlives its process."""

import datetime
import importlib
import pickle
import sys
from decimal import Decimal
from types import ModuleType
from typing import Any

import cloudpickle
import numpy as np
import pandas as pd

from robustsparse.data.formula.coding import Coding
from robustsparse.data.formula.expressions import Expression
from robustsparse.data.formula.factors import Factor
from robustsparse.data.internals import STATE_NAMES

PYTHON = "{}.{}".format(*sys.version_info)
# What the levels of a factor, or a look-up table, may be besides.
_DATA = (
    *(datetime.date, datetime.time, datetime.timedelta, Decimal),
    *(pd.Interval, pd.Period, pd.Index, pd.Series, pd.DataFrame),
)


def pack_coding(coding: Coding) -> dict[str, Any]:
    """Return a coding as plain data."""
    factors = [
        vars(f) | {"expression": f.expression and _renamed(vars(f.expression))}
        for f in coding.factors
    ]
    return {
        "plain": pack(coding.plain),
        "factors": [pack(fields) for fields in factors],
        "sources": np.array(coding.sources, dtype=np.int64),
        "products": [[list(part) for part in parts] for parts in coding.products],
    }


def unpack_coding(packed: dict[str, Any]) -> Coding:
    """Undo `pack_coding`."""
    attributes = {name: attribute for attribute, name in STATE_NAMES.items()}
    factors = [unpack(fields) for fields in packed["factors"]]
    for fields in factors:
        if saved := fields["expression"]:
            fields["expression"] = Expression(**_renamed(saved, attributes))
    return Coding(
        unpack(packed["plain"]),
        [Factor(**fields) for fields in factors],
        packed["sources"].tolist(),
        [tuple(tuple(part) for part in parts) for parts in packed["products"]],
    )


def unpack_levels(packed: dict[str, Any]) -> dict[str, list[Any]]:
    """Return each factor's levels by its name, and restore none of its functions."""
    factors = [
        factor.get("fields") or {unpack(key): item for key, item in factor["dict"]}
        for factor in packed["factors"]
    ]
    levels = {unpack(fields["name"]): unpack(fields["levels"]) for fields in factors}
    return {name: own for name, own in levels.items() if own}


def _renamed(
    expression: dict[str, Any], names: dict[str, str] = STATE_NAMES
) -> dict[str, Any]:
    states = [{names.get(k, k): v for k, v in s.items()} for s in expression["learned"]]
    return expression | {"learned": states}


def pack(value: Any) -> dict[str, Any]:
    """Return a caller's variable, a level or a transform's state as plain data."""
    if _is_plain(value) or isinstance(value, _DATA):
        return {"value": value}
    if isinstance(value, ModuleType):
        return {"module": value.__name__}
    if isinstance(value, np.generic | np.ndarray) and value.dtype.kind in "biuf":
        # Transforms sum in extended precision, which differs between platforms.
        dtype = float if value.dtype.kind == "f" else value.dtype
        return {"array": np.array(value, dtype=dtype)}
    if type(value) in (list, tuple):
        return {type(value).__name__: [pack(item) for item in value]}
    if type(value) is dict and all(type(key) is str for key in value):
        return {"fields": {key: pack(item) for key, item in value.items()}}
    if type(value) is dict:
        return {"dict": [[pack(key), pack(item)] for key, item in value.items()]}
    if address := _address(value):
        return {"import": address}
    try:
        return {"pickle": cloudpickle.dumps(value), "python": PYTHON}
    except (TypeError, pickle.PicklingError, NotImplementedError) as error:
        raise ValueError(
            f"The formula uses {value!r}, which cannot be saved ({error}). Compute "
            "that term as a column of the data."
        ) from error


def unpack(packed: dict[str, Any]) -> Any:
    """Undo `pack`."""
    kind, content = next(iter(packed.items()))
    match kind:
        case "module":
            return importlib.import_module(content)
        case "array":
            return content[()]
        case "list":
            return [unpack(item) for item in content]
        case "tuple":
            return tuple(unpack(item) for item in content)
        case "fields":
            return {key: unpack(item) for key, item in content.items()}
        case "dict":
            return {unpack(key): unpack(item) for key, item in content}
        case "import":
            return getattr(importlib.import_module(content[0]), content[1])
        case "pickle":
            if packed["python"] != PYTHON and b"CodeType" in content:
                raise ValueError(
                    "The formula calls a function that was saved under Python "
                    f"{packed['python']}, and Python {PYTHON} cannot run it. Predict "
                    "under that version, or fit the model again. A function that is "
                    "imported from a module is saved by name, and works in any version."
                )
            return pickle.loads(content)
    return content


def _address(value: Any) -> list[str] | None:
    """Return the module and name under which another process can import a value."""
    name = getattr(value, "__name__", "")
    module = (
        "numpy" if isinstance(value, np.ufunc) else getattr(value, "__module__", "")
    )
    found = (
        getattr(sys.modules.get(module), name, None) if isinstance(name, str) else None
    )
    return [module, name] if found is value and module != "__main__" else None


def _is_plain(value: Any) -> bool:
    scalars = (str, int, float, bool, type(None))
    items = value if type(value) is list else [value]
    return all(type(item) in scalars for item in items)
