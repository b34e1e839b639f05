"""Named tuples that kernels pass to each other by reference."""

from typing import TypeVar

from robustsparse.runtime import jit

Class = TypeVar("Class", bound=type)


def bundle(cls: Class) -> Class:
    """Pass a `NamedTuple` by reference, which compiles faster, if overrides are on.

    Its fields are arrays, numbers and other bundles. Kernels may read and unpack it,
    but not return it or its arrays.
    """
    if jit.USES_OVERRIDES:
        jit.overrides.pass_by_reference(cls)
    return cls
