"""The decorators that compile and cache kernels, through Numba's public interface."""

import gc
import hashlib
import os
import re
from collections.abc import Callable
from contextlib import suppress
from functools import cache, update_wrapper
from inspect import signature
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numba.extending import typeof_impl

Function = TypeVar("Function", bound=Callable[..., Any])
Class = TypeVar("Class", bound=type)

_config: Any = numba.config  # Its settings are made at run time.

NEWEST_TESTED_NUMBA = (0, 68)
USES_OVERRIDES = (
    numba.version_info.short <= NEWEST_TESTED_NUMBA
    and not _config.DISABLE_JIT
    and os.environ.get("ROBUSTSPARSE_PLAIN_NUMBA") != "1"
)
if USES_OVERRIDES:
    from robustsparse.runtime import overrides

# These fastmath flags let sums vectorise while NaN still means NaN.
OPTIONS: dict[str, Any] = {
    "nogil": True,
    "error_model": "numpy",
    "fastmath": {"reassoc", "contract"},
}

_PACKAGE = Path(__file__).parents[1]
_IMPORT = re.compile(r"^ *(?:from (\S+) )?import (\([^)]*\)|.*)", re.MULTILINE)


def kernel(function: Function) -> Function:
    """Compile a function that Python calls, and cache it on disk where possible."""
    if _config.DISABLE_JIT:
        return leaf(function)
    # The cache is keyed by this name. By itself Numba watches neither its settings nor
    # any file but the kernel's own, so an edit to a callee would leave stale code.
    function.__qualname__ += "_" + _digest(Path(function.__code__.co_filename))
    return cast(Function, _Kernel(function, _cached(function)))


def leaf(function: Function, **options: Any) -> Function:
    """Compile a function that kernels call, and that makes no arrays."""
    build = overrides.compile_leaf if USES_OVERRIDES else numba.njit
    return cast(Function, _Leaf(function, build(function, **OPTIONS, **options)))


def scalar(function: Function) -> Function:
    """Compile a leaf so small that a call would cost more than its body."""
    return leaf(function, forceinline=True)


def inlined(function: Function) -> Function:
    """Compile a function that makes arrays into the kernel that calls it."""
    return numba.njit(inline="always", **OPTIONS)(function)


def bundle(cls: Class) -> Class:
    """Pass a `NamedTuple` by reference, which compiles faster, if overrides are on.

    Its fields are arrays, numbers and other bundles. Kernels may read and unpack it,
    but not return it or its arrays.
    """
    if USES_OVERRIDES:
        overrides.pass_by_reference(cls)
    return cls


class _Leaf:
    """A function, compiled where a kernel calls it, and plain Python elsewhere."""

    def __init__(self, function: Callable[..., Any], dispatcher: Any) -> None:
        update_wrapper(self, function)
        self.function, self.dispatcher = function, dispatcher

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        with np.errstate(all="ignore"):  # Compiled code overflows in silence.
            return self.function(*args, **kwargs)


typeof_impl.register(_Leaf)(lambda leaf, c: typeof_impl(leaf.dispatcher, c))


class _Kernel(_Leaf):
    """A function that is compiled for every caller."""

    @property
    def signatures(self) -> list[Any]:
        """The types of arguments that it has been compiled for."""
        return self.dispatcher.signatures

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        if not self.dispatcher.overloads:  # Listing signatures would hash each type.
            arguments = signature(self.function).bind(*args, **kwargs).args
            was_collecting = gc.isenabled()
            gc.disable()  # Collections would take a tenth of the time.
            try:
                self._compile(tuple(map(numba.typeof, arguments)))
            finally:
                if was_collecting:
                    gc.enable()
        return self.dispatcher(*args, **kwargs)

    def _compile(self, types: tuple[Any, ...]) -> None:
        """Load or compile the kernel. A damaged or full cache only costs time."""
        for _ in range(2):
            with suppress(Exception):  # A damaged pickle can raise anything.
                self.dispatcher.compile(types)
                return
            with suppress(OSError):
                _cached(self.function).recompile()  # This only empties its cache.
        self.dispatcher = numba.njit(**OPTIONS)(self.function)


def _cached(function: Callable[..., Any]) -> Any:
    try:
        return numba.njit(cache=True, **OPTIONS)(function)
    except RuntimeError:  # No cache folder is writable.
        return numba.njit(**OPTIONS)(function)


@cache
def _digest(file: Path) -> str:
    """Hash the settings, a file, and all of ours that it imports at any depth."""
    files = [file]
    for importer in files:
        files += [found for found in _read(importer)[1] if found not in files]
    settings = bytes([USES_OVERRIDES, bool(_config.BOUNDSCHECK)])
    sources = b"".join(_read(source)[0] for source in files)
    return hashlib.sha256(settings + sources).hexdigest()[:12]


@cache
def _read(file: Path) -> tuple[bytes, list[Path]]:
    """Return the hash of a source file, and the files of ours that it imports."""
    source, found = file.read_bytes(), []
    for origin, names in _IMPORT.findall(re.sub("#.*", "", source.decode())):
        dots = len(origin) - len(origin.lstrip("."))
        root = file.parents[dots - 1] if dots else _PACKAGE.parent
        for name in ["", *re.findall(r"[\w.]+", names)]:  # Any of them may be a module.
            if dots or (origin or name).startswith(_PACKAGE.name):
                module = os.path.join(root, *f"{origin}.{name}".strip(".").split("."))
                found += [module + ".py", os.path.join(module, "__init__.py")]
    imported = [Path(path) for path in found if os.path.isfile(path)]
    return hashlib.sha256(source).digest(), imported
