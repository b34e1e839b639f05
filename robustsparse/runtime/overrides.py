"""Changes to private parts of Numba, which save time in compiling and running.

`jit` imports this module only under a release that it was tested with.
"""

from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

import numba
from llvmlite import ir
from numba.core import cgutils, types
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler
from numba.core.imputils import impl_ret_borrowed
from numba.extending import (
    NativeValue,
    lower_builtin,
    lower_getattr_generic,
    models,
    register_model,
    typeof_impl,
    unbox,
)


class _Unfinished(JITCodeLibrary):
    """Holds a leaf as LLVM code, for the kernels that call it to finish.

    Numba otherwise optimises a function, and makes machine code of it, again at every
    level of callers above it.
    """

    # There is no machine code to hand Python's environment to.
    codegen = SimpleNamespace(set_env=lambda name, environment: None)

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True


class _LeafCompiler(Compiler):
    def compile_extra(self, function: Any) -> Any:
        codegen = self.state.targetctx.codegen()
        self.state.library = _Unfinished(codegen, function.__qualname__)
        return super().compile_extra(function)


def compile_leaf(function: Callable[..., Any], **options: Any) -> Any:
    """Return a dispatcher that only compiled code may call; Python would crash."""
    options |= {
        "pipeline_class": _LeafCompiler,
        "no_cpython_wrapper": True,
        "no_cfunc_wrapper": True,
        "no_rewrites": True,  # They serve array expressions, which leaves lack.
        "_nrt": False,  # Counting references to arrays would slow the kernels.
    }
    dispatcher: Any = numba.njit(**options)(function)
    # Numba would compile the function afresh for each constant that is passed to it.
    resolve = dispatcher.get_call_template
    dispatcher.get_call_template = lambda arguments, keywords: resolve(
        [types.unliteral(kind) for kind in arguments], keywords
    )
    return dispatcher


class Bundle(types.NamedTuple):
    """Numba's type for a pointer to a tuple's fields, which live as long as a call.

    Numba otherwise passes a tuple as all its numbers, seven or more for each array,
    and copies them at every call and assignment.
    """

    def __init__(self, fields: list[types.Type], cls: type) -> None:
        super().__init__(fields, cls)
        self.name = "&" + self.name


def pass_by_reference(cls: type) -> None:
    """Make a `Bundle` of each `NamedTuple` of this class that comes from Python."""
    typeof_impl.register(cls)(
        lambda value, c: Bundle([typeof_impl(field, c) for field in value], cls)
    )


@register_model(Bundle)
class _Pointer(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Bundle) -> None:
        fields = [manager.lookup(field).get_value_type() for field in kind]
        super().__init__(manager, kind, ir.LiteralStructType(fields).as_pointer())


@unbox(Bundle)
def _unbox(kind: Bundle, value: Any, c: Any) -> NativeValue:
    """Lay the fields out on the stack. The caller's tuple keeps the arrays alive."""
    builder, failed = c.builder, cgutils.false_bit
    fields = cgutils.alloca_once(builder, c.context.get_value_type(kind).pointee)
    signature = ir.FunctionType(cgutils.int32_t, [c.pyapi.pyobj, cgutils.voidptr_t])
    borrow = cgutils.get_or_insert_function(
        builder.module, signature, "numba_adapt_ndarray"
    )
    for place, field in enumerate(kind):
        item = c.pyapi.tuple_getitem(value, place)
        slot = cgutils.gep_inbounds(builder, fields, 0, place)
        if isinstance(field, types.Array):
            builder.call(borrow, [item, builder.bitcast(slot, cgutils.voidptr_t)])
        else:
            native = c.unbox(field, item)
            builder.store(native.value, slot)
            if native.cleanup:  # A record's buffer, which the tuple also keeps alive.
                native.cleanup()
            failed = builder.or_(failed, native.is_error)
    return NativeValue(fields, is_error=failed)


def _read(context: Any, builder: Any, kind: Bundle, fields: Any, place: int) -> Any:
    """Load a field, marked as constant so that loops which use it still vectorise."""
    node, zero, one = builder.module.add_metadata, cgutils.intp_t(0), cgutils.intp_t(1)
    alias_class = node(["field", node(["bundle"]), zero])
    field = builder.load(cgutils.gep_inbounds(builder, fields, 0, place))
    field.set_metadata("tbaa", node([alias_class, alias_class, zero, one]))
    return impl_ret_borrowed(context, builder, kind[place], field)


@lower_getattr_generic(Bundle)
def _by_name(context: Any, builder: Any, kind: Bundle, fields: Any, name: str) -> Any:
    return _read(context, builder, kind, fields, kind.fields.index(name))


@lower_builtin("static_getitem", Bundle, types.IntegerLiteral)
def _by_place(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    return _read(context, builder, signature.args[0], *arguments)
