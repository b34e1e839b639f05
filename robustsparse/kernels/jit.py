"""The decorators that hold every compiler option."""

import hashlib
import re
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any, TypeVar

import numba

Function = TypeVar("Function", bound=Callable[..., Any])

# These fastmath flags let sums vectorise while NaN still means NaN.
OPTIONS: dict[str, Any] = {
    "nogil": True,
    "error_model": "numpy",
    "fastmath": {"reassoc", "contract"},
    "no_cfunc_wrapper": True,
}


def kernel(function: Function) -> Function:
    """Compile a function that Python calls, and cache it on disk where possible."""
    # Numba watches only the kernel's own file, so an edit to a callee elsewhere
    # would leave stale code. The cache is keyed by this name.
    function.__qualname__ += "_" + _digest(Path(function.__code__.co_filename))
    try:
        return numba.njit(cache=True, **OPTIONS)(function)
    except RuntimeError:  # No cache folder is writable.
        return numba.njit(**OPTIONS)(function)


def subroutine(function: Function) -> Function:
    """Compile a function that only kernels call; a call from Python would crash."""
    return numba.njit(no_cpython_wrapper=True, **OPTIONS)(function)


def leaf(function: Function) -> Function:
    """Compile a subroutine that makes no arrays, and so counts no references."""
    return numba.njit(no_cpython_wrapper=True, _nrt=False, **OPTIONS)(function)


def scalar(function: Function) -> Function:
    """Compile a leaf so small that a call would cost more than its body."""
    options = OPTIONS | {"no_cpython_wrapper": True, "_nrt": False, "forceinline": True}
    return numba.njit(**options)(function)


def inlined(function: Function) -> Function:
    """Compile a tiny function into each of its callers."""
    return numba.njit(inline="always", **OPTIONS)(function)


@cache
def _digest(path: Path) -> str:
    """Hash a source file with the kernel modules that it imports, at any depth."""
    source = path.read_bytes()
    digest = hashlib.sha256(source)
    for module in re.findall(rb"^from robustsparse\.kernels\.(\w+) ", source, re.M):
        imported = Path(__file__).with_name(f"{module.decode()}.py")
        digest.update(_digest(imported).encode())
    return digest.hexdigest()[:12]
