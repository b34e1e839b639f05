"""From nested values to JSON and arrays, and back.

A JSON scalar, list or object stands for itself. Any other value is an object with one
key, which starts with a dollar sign: ``{"$tuple": [1, 2]}``.
"""

import math
from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np

from robustsparse.archive.values import CODECS

# Arrays of fewer bytes share a file, as each file costs more than writing these would.
SMALL_ARRAY = 2**15


class Encoder:
    """Turns values into JSON, and collects their arrays, once each."""

    def __init__(self) -> None:
        self._files: list[list[np.ndarray]] = []
        self._shared: dict[np.dtype, tuple[int, int]] = {}  # A file, and its length.
        # Holding each array keeps its id from being reused.
        self._seen: dict[int, tuple[np.ndarray, dict[str, Any]]] = {}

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
            if set(map(type, value)) <= {str}:  # There may be millions of names.
                return value
            return [self.encode(item) for item in value]
        if kind is dict and all(type(key) is str and key[:1] != "$" for key in value):
            return {key: self.encode(item) for key, item in value.items()}
        if isinstance(value, np.ndarray) and not value.dtype.hasobject:
            if id(value) not in self._seen:
                self._seen[id(value)] = value, self._encode_array(value)
            return self._seen[id(value)][1]
        for name, codec in CODECS.items():
            if isinstance(value, codec.types):
                return {f"${name}": self.encode(codec.split(value))}
        raise TypeError(
            f"cannot save a {kind.__module__}.{kind.__name__} as plain data; "
            "pickle these results instead"
        )

    def _encode_array(self, array: np.ndarray) -> dict[str, Any]:
        if array.nbytes >= SMALL_ARRAY or not array.flags.c_contiguous:
            self._files.append([array])
            return {"$array": len(self._files) - 1}
        if array.dtype not in self._shared:
            self._shared[array.dtype] = len(self._files), 0
            self._files.append([])
        number, start = self._shared[array.dtype]
        self._shared[array.dtype] = number, start + array.size
        self._files[number].append(np.asarray(array).ravel())
        return {"$part": [number, start, list(array.shape)]}


class Decoder:
    """Rebuilds what an `Encoder` took apart, given a reader of its arrays by number."""

    def __init__(self, read_array: Callable[[int], np.ndarray]) -> None:
        self._read_array = cache(read_array)
        self._parts: dict[tuple[int, ...], np.ndarray] = {}

    def decode(self, plain: Any) -> Any:
        """Return the value that has this JSON form."""
        if isinstance(plain, list):
            return [self.decode(item) for item in plain]
        if not isinstance(plain, dict):
            return plain
        if len(plain) == 1 and (key := next(iter(plain))).startswith("$"):
            return self.join(key[1:], plain[key])
        return {key: self.decode(item) for key, item in plain.items()}

    def join(self, kind: str, parts: Any) -> Any:
        """Return a value of this kind from its encoded parts."""
        if kind == "array":
            return self._read_array(parts)
        if kind == "part":
            number, start, shape = parts
            values = self._read_array(number)[start : start + math.prod(shape)]
            key = (number, start, *shape)
            return self._parts.setdefault(key, values.reshape(shape).copy())
        return CODECS[kind].join(*self.decode(parts))
