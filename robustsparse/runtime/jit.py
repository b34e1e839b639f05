"""The decorators that hold every compiler option."""

import gc
import hashlib
import pickle
import re
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from types import SimpleNamespace
from typing import Any, TypeVar

import numba
from numba.core.caching import FunctionCache
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler, Flags

Function = TypeVar("Function", bound=Callable[..., Any])


class _Flags(Flags):
    """Options that are quick to compare, as Numba does for each overload it tries."""

    def __hash__(self) -> int:
        return 0

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Flags) and vars(self) == vars(other)


class _Compiler(Compiler):
    """Uses those flags and pauses the garbage collector; each saves a tenth."""

    def compile_extra(self, function: Any) -> Any:
        self.state.flags = _Flags(self.state.flags)
        was_collecting = gc.isenabled()
        gc.disable()
        try:
            return super().compile_extra(function)
        finally:
            if was_collecting:
                gc.enable()


# These fastmath flags let sums vectorise while NaN still means NaN.
OPTIONS: dict[str, Any] = {
    "nogil": True,
    "error_model": "numpy",
    "fastmath": {"reassoc", "contract"},
    "no_cfunc_wrapper": True,
    "no_rewrites": True,  # They serve array expressions, which kernels avoid.
    "pipeline_class": _Compiler,
}


class _Unfinished(JITCodeLibrary):
    """Holds a leaf as LLVM code, for the kernels that call it to finish.

    Numba otherwise optimises a function, and makes machine code of it, again at every
    level of callers above it. Should it rename a method that is switched off here,
    only that saving is lost.
    """

    # There is no machine code to hand Python's environment to.
    codegen = SimpleNamespace(set_env=lambda name, environment: None)

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True


class _LeafCompiler(_Compiler):
    def compile_extra(self, function: Any) -> Any:
        codegen = self.state.targetctx.codegen()
        self.state.library = _Unfinished(codegen, function.__qualname__)
        return super().compile_extra(function)


LEAF_OPTIONS: dict[str, Any] = OPTIONS | {
    "no_cpython_wrapper": True,
    "_nrt": False,
    "pipeline_class": _LeafCompiler,
}


class _Cache(FunctionCache):
    """A cache whose failure, as after a crash or on a full disk, only costs time."""

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        try:
            return super().load_overload(sig, target_context)
        except Exception:  # A damaged pickle can raise anything.
            with suppress(OSError):
                self.flush()  # Saving reads the index, which may be the damaged file.
            return None

    def save_overload(self, sig: Any, data: Any) -> None:
        with suppress(OSError, EOFError, pickle.UnpicklingError):
            super().save_overload(sig, data)


def kernel(function: Function) -> Function:
    """Compile a function that Python calls, and cache it on disk where possible."""
    # Numba watches only the kernel's own file, so an edit to a callee elsewhere
    # would leave stale code. The cache is keyed by this name.
    function.__qualname__ += "_" + _digest(Path(function.__code__.co_filename))
    compiled = numba.njit(**OPTIONS)(function)
    with suppress(RuntimeError):  # No cache folder is writable.
        compiled._cache = _Cache(function)
    return compiled


def leaf(function: Function) -> Function:
    """Compile a function that makes no arrays, and so counts no references.

    Only kernels may call it; a call from Python would crash.
    """
    return _without_literals(numba.njit(**LEAF_OPTIONS)(function))


def scalar(function: Function) -> Function:
    """Compile a leaf so small that a call would cost more than its body."""
    return _without_literals(numba.njit(forceinline=True, **LEAF_OPTIONS)(function))


def inlined(function: Function) -> Function:
    """Compile a tiny function into each of its callers."""
    return numba.njit(inline="always", **OPTIONS)(function)


def _without_literals(compiled: Any) -> Any:
    """Keep Numba from compiling a function afresh for each constant passed to it."""
    resolve = compiled.get_call_template
    compiled.get_call_template = lambda arguments, keywords: resolve(
        [numba.types.unliteral(kind) for kind in arguments], keywords
    )
    return compiled


@cache
def _digest(path: Path) -> str:
    """Hash a source file with the modules of ours that it imports, at any depth."""
    source = path.read_bytes()
    digest = hashlib.sha256(source)
    for module in re.findall(rb"^from robustsparse\.([\w.]+) ", source, re.M):
        imported = Path(__file__).parents[1].joinpath(*module.decode().split("."))
        if (file := imported.with_suffix(".py")).exists():
            digest.update(_digest(file).encode())
    return digest.hexdigest()[:12]
