"""From a web of our own objects to JSON values and arrays, and back.

A JSON scalar or list stands for itself. Anything else is ``{kind: parts}``.
Our objects are stored by their bare class name, so that modules can move.
"""

import importlib
import math
import pkgutil
import sys
from collections.abc import Callable, Iterator
from contextlib import suppress
from enum import Enum
from functools import cached_property
from typing import Any

import numpy as np

from robustsparse.design.matrices import is_dask_array
from robustsparse.records import Removed, kept, lazy
from robustsparse.results.storage.values import CODECS

PACKAGE = "robustsparse"


class Writer:
    """Collects the objects and arrays that a value refers to, once each."""

    def __init__(self, remove_data: bool) -> None:
        self.remove_data = remove_data
        self.objects: list[dict[str, Any]] = []
        self.arrays: list[np.ndarray] = []
        # Holding each value keeps its id from being reused.
        self._seen: dict[int, tuple[Any, dict[str, int]]] = {}

    def encode(self, value: Any) -> Any:
        """Return the JSON form of a value."""
        kind = type(value)
        if value is None or kind in (bool, int, str):
            return value
        if kind is float and math.isfinite(value):
            return value
        if kind is list:
            return [self.encode(item) for item in value]
        if id(value) in self._seen:
            return self._seen[id(value)][1]
        if kind is Removed or _is_out_of_core(value):
            return {"removed": []}
        if isinstance(value, np.ndarray) and not value.dtype.hasobject:
            self._seen[id(value)] = value, {"array": len(self.arrays)}
            self.arrays.append(value)
            return self._seen[id(value)][1]
        if _is_ours(kind):
            return self._encode_ours(value)
        for name, codec in CODECS.items():
            if isinstance(value, codec.types):
                return {name: self.encode(codec.split(value))}
        raise TypeError(
            f"cannot save a {kind.__module__}.{kind.__name__} as plain data; "
            "pickle these results instead"
        )

    def _encode_ours(self, value: Any) -> Any:
        name = type(value).__name__
        if isinstance(value, Enum):
            return {"call": [name, self.encode(value.value)]}
        if isinstance(value, tuple):
            return {"call": [name, *map(self.encode, value)]}
        if isinstance(value, str):
            return {"call": [name, str(value)]}
        reference = {"object": len(self.objects)}
        entry: dict[str, Any] = {"class": name}
        self._seen[id(value)] = value, reference
        self.objects.append(entry)
        entry["state"] = {
            attribute: self.encode(part)
            for attribute, part in self._state(value).items()
        }
        return reference

    def _state(self, value: Any) -> dict[str, Any]:
        """Return an object's attributes, with `kept` values and without `lazy` ones."""
        bases = type(value).__mro__
        members = {k: v for base in bases[::-1] for k, v in vars(base).items()}
        rows = {name for base in bases for name in vars(base).get("row_data", ())}
        for name, member in members.items():
            if isinstance(member, kept):
                # What a fit cannot give now, it will refuse again once loaded.
                with suppress(ValueError):
                    getattr(value, name)
        state = {}
        for name, part in (value.__getstate__() or {}).items():
            member = members.get(name)
            if isinstance(member, kept) or not isinstance(
                member, lazy | cached_property
            ):
                state[name] = Removed() if self.remove_data and name in rows else part
        return state


class Reader:
    """Rebuilds what a `Writer` took apart. It makes no class but ours."""

    def __init__(
        self, objects: list[dict[str, Any]], read_array: Callable[[int], np.ndarray]
    ) -> None:
        self._entries, self._read_array = objects, read_array
        self._objects: dict[int, Any] = {}
        self._arrays: dict[int, np.ndarray] = {}
        self._classes = dict(our_classes())

    def decode(self, plain: Any) -> Any:
        """Return the value that has this JSON form."""
        if isinstance(plain, list):
            return [self.decode(item) for item in plain]
        if not isinstance(plain, dict):
            return plain
        ((kind, parts),) = plain.items()
        if kind == "removed":
            return Removed()
        if kind == "array":
            if parts not in self._arrays:
                self._arrays[parts] = self._read_array(parts)
            return self._arrays[parts]
        if kind == "object":
            return self._objects[parts] if parts in self._objects else self._make(parts)
        if kind == "call":
            return self._class(parts[0])(*self.decode(parts[1:]))
        return CODECS[kind].join(*self.decode(parts))

    def _make(self, number: int) -> Any:
        entry = self._entries[number]
        made = self._objects[number] = object.__new__(self._class(entry["class"]))
        state = {name: self.decode(part) for name, part in entry["state"].items()}
        if hasattr(type(made), "__setstate__"):
            made.__setstate__(state)
        else:
            vars(made).update(state)
        return made

    def _class(self, name: str) -> type:
        if name not in self._classes:  # Its module may be one that loads on demand.
            import_modules()
            self._classes = dict(our_classes())
        if name not in self._classes:
            raise ValueError(f"this robustsparse has no {name}, which the file holds")
        return self._classes[name]


def our_classes() -> Iterator[tuple[str, type]]:
    """Yield each class of the package's loaded modules, with its name."""
    for module_name, module in list(sys.modules.items()):
        if module_name.startswith(f"{PACKAGE}."):
            for member in vars(module).values():
                if isinstance(member, type) and member.__module__ == module_name:
                    yield member.__name__, member


def import_modules() -> None:
    """Load every module of the package but those that need a missing extra."""
    for module in pkgutil.walk_packages(sys.modules[PACKAGE].__path__, f"{PACKAGE}."):
        with suppress(ImportError):
            importlib.import_module(module.name)


def _is_ours(kind: type) -> bool:
    return kind.__module__.startswith(f"{PACKAGE}.")


def _is_out_of_core(value: Any) -> bool:
    on_disk = isinstance(value, np.memmap) and value.filename is not None
    return on_disk or is_dask_array(value)
