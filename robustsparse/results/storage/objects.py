"""From a web of our own objects to JSON values and arrays, and back.

A JSON scalar or list stands for itself. Anything else is ``{kind: parts}``.
A class of ours that has left the module it was saved from is found by its name.
"""

import importlib
import math
import mmap
import pkgutil
import sys
from collections.abc import Callable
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
        name = f"{type(value).__module__}.{type(value).__name__}"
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
            return _find_class(parts[0])(*self.decode(parts[1:]))
        return CODECS[kind].join(*self.decode(parts))

    def _make(self, number: int) -> Any:
        entry = self._entries[number]
        made: Any = object.__new__(_find_class(entry["class"]))
        self._objects[number] = made  # Its parts may refer back to it.
        state = {name: self.decode(part) for name, part in entry["state"].items()}
        if hasattr(type(made), "__setstate__"):
            made.__setstate__(state)
        else:
            vars(made).update(state)
        return made


def _find_class(saved_name: str) -> type:
    """Return our class of this name, from the module given or else from any."""
    home, _, name = saved_name.rpartition(".")
    found = _classes_named(name, [home])
    if not found:
        modules = pkgutil.walk_packages(sys.modules[PACKAGE].__path__, f"{PACKAGE}.")
        found = _classes_named(name, [module.name for module in modules])
    if len(found) != 1:
        raise ValueError(
            f"the file holds a {name}, which this robustsparse cannot read"
        )
    return found.pop()


def _classes_named(name: str, modules: list[str]) -> set[type]:
    found = set()
    for module in modules:
        if module.startswith(f"{PACKAGE}."):
            with suppress(ImportError):  # It has moved, or needs a missing extra.
                found.add(vars(importlib.import_module(module)).get(name))
    return {kind for kind in found if isinstance(kind, type) and _is_ours(kind)}


def _is_ours(kind: type) -> bool:
    return kind.__module__.startswith(f"{PACKAGE}.")


def _is_out_of_core(value: Any) -> bool:
    while isinstance(value, np.ndarray):
        value = value.base
    return isinstance(value, mmap.mmap) or is_dask_array(value)
