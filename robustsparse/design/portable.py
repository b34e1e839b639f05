"""A formula's variables as plain data, so that a recipe outlives its process."""

import importlib
import pickle
from types import ModuleType
from typing import Any

import cloudpickle
import numpy as np


def pack(value: Any) -> dict[str, Any]:
    """Return a caller's variable, a level or a transform's state as plain data."""
    if _is_plain(value):
        return {"value": value}
    if isinstance(value, ModuleType):
        return {"module": value.__name__}
    if isinstance(value, np.generic | np.ndarray) and value.dtype.kind in "biuf":
        # Transforms sum in extended precision, which differs between platforms.
        dtype = float if value.dtype.kind == "f" else value.dtype
        return {"array": np.array(value, dtype=dtype)}
    if type(value) in (list, tuple):
        return {type(value).__name__: [pack(item) for item in value]}
    if type(value) is dict:
        return {"dict": [[pack(key), pack(item)] for key, item in value.items()]}
    try:
        return {"pickle": cloudpickle.dumps(value)}
    except (TypeError, pickle.PicklingError, NotImplementedError) as error:
        raise ValueError(
            f"The formula uses {value!r}, which cannot be saved ({error}). Compute that "
            "term as a column of the data."
        ) from error


def unpack(packed: dict[str, Any]) -> Any:
    """Undo `pack`."""
    ((kind, content),) = packed.items()
    match kind:
        case "module":
            return importlib.import_module(content)
        case "array":
            return content[()]
        case "list":
            return [unpack(item) for item in content]
        case "tuple":
            return tuple(unpack(item) for item in content)
        case "dict":
            return {unpack(key): unpack(item) for key, item in content}
        case "pickle":
            return pickle.loads(content)
    return content


def _is_plain(value: Any) -> bool:
    scalars = (str, int, float, bool, type(None))
    items = value if type(value) is list else [value]
    return all(type(item) in scalars for item in items)
