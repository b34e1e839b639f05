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
from functools import cache, cached_property
from typing import Any

import numpy as np

from robustsparse.design.matrices import Matrix, is_dask_array
from robustsparse.records import Removed, kept, lazy
from robustsparse.results.storage.values import CODECS

PACKAGE = "robustsparse"
# Arrays of fewer bytes share a file, as each file costs more than writing these would.
SMALL_ARRAY = 2**15


class Writer:
    """Collects the objects and arrays that a value refers to, once each.

    With `complete`, it computes every `kept` attribute, as a file that `lacks_data`
    needs. Any other file can compute them once it is loaded.
    """

    def __init__(self, *, remove_data: bool, complete: bool) -> None:
        self.remove_data, self.complete, self.lacks_data = remove_data, complete, False
        self.objects: list[dict[str, Any]] = []
        self.matrices: list[Matrix] = []
        self._files: list[list[np.ndarray]] = []
        self._shared: dict[np.dtype, tuple[int, int]] = {}  # A file, and its length.
        # Holding each value keeps its id from being reused.
        self._seen: dict[int, tuple[Any, dict[str, Any]]] = {}

    @property
    def arrays(self) -> list[np.ndarray]:
        """What to write to each file."""
        return [
            np.concatenate(parts, dtype=parts[0].dtype) if parts[1:] else parts[0]
            for parts in self._files
        ]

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
            self.lacks_data = True
            return {"removed": []}
        if isinstance(value, np.ndarray) and not value.dtype.hasobject:
            self._seen[id(value)] = value, self._encode_array(value)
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

    def _encode_array(self, array: np.ndarray) -> dict[str, Any]:
        if array.nbytes >= SMALL_ARRAY or not array.flags.c_contiguous:
            self._files.append([array])
            return {"array": len(self._files) - 1}
        if array.dtype not in self._shared:
            self._shared[array.dtype] = len(self._files), 0
            self._files.append([])
        number, start = self._shared[array.dtype]
        self._shared[array.dtype] = number, start + array.size
        self._files[number].append(np.asarray(array).ravel())
        return {"part": [number, start, list(array.shape)]}

    def _encode_ours(self, value: Any) -> Any:
        name = f"{type(value).__module__}.{type(value).__name__}"
        if isinstance(value, Enum):
            return {"call": [name, self.encode(value.value)]}
        if isinstance(value, tuple):
            return {"call": [name, *map(self.encode, value)]}
        if isinstance(value, str):
            return {"call": [name, str(value)]}
        if isinstance(value, Matrix):
            self.matrices.append(value)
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
        kind: type = type(value)
        to_keep, unsaved, rows = _special_attributes(kind)
        for name in to_keep if self.complete else ():
            # What a fit cannot give now, it will refuse again once loaded.
            with suppress(ValueError):
                getattr(value, name)
        return {
            name: Removed() if self.remove_data and name in rows else part
            for name, part in (value.__getstate__() or {}).items()
            if name not in unsaved
        }


@cache
def _special_attributes(kind: type) -> tuple[list[str], set[str], set[str]]:
    """Return the names that are `kept`, that are otherwise lazy, and that hold rows."""
    members = {k: v for base in kind.__mro__[::-1] for k, v in vars(base).items()}
    to_keep = [name for name, member in members.items() if isinstance(member, kept)]
    computed = {k for k, v in members.items() if isinstance(v, lazy | cached_property)}
    rows = {name for base in kind.__mro__ for name in vars(base).get("row_data", ())}
    return to_keep, computed.difference(to_keep), rows


class Reader:
    """Rebuilds what a `Writer` took apart. It makes no class but ours."""

    def __init__(
        self, objects: list[dict[str, Any]], read_array: Callable[[int], np.ndarray]
    ) -> None:
        self._entries, self._read_array = objects, cache(read_array)
        self._objects: dict[int, Any] = {}
        self._parts: dict[tuple[int, ...], np.ndarray] = {}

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
            return self._read_array(parts)
        if kind == "part":
            return self._cut(*parts)
        if kind == "object":
            return self._objects[parts] if parts in self._objects else self._make(parts)
        if kind == "call":
            return _find_class(parts[0])(*self.decode(parts[1:]))
        return CODECS[kind].join(*self.decode(parts))

    def _cut(self, number: int, start: int, shape: list[int]) -> np.ndarray:
        """Return part of a shared file, as the same array each time."""
        values = self._read_array(number)[start : start + math.prod(shape)]
        key = (number, start, *shape)
        return self._parts.setdefault(key, values.reshape(shape).copy())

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
