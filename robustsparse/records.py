"""How objects hold their state: frozen records, lazy values and rows not saved."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Generic, NoReturn, TypeVar, dataclass_transform

Value = TypeVar("Value")


@dataclass_transform(
    kw_only_default=True,
    frozen_default=True,
    eq_default=False,
    field_specifiers=(field,),
)
def record(cls: type[Value]) -> type[Value]:
    """Make a frozen, keyword-only dataclass that neither prints nor compares arrays."""
    return dataclass(frozen=True, kw_only=True, eq=False, repr=False)(cls)


class lazy(property, Generic[Value]):
    """An attribute computed on first use.

    Unlike `functools.cached_property` it is a `property`, which IPython's
    completion and help describe from its annotation without evaluating it.
    """

    def __init__(self, compute: Callable[[Any], Value]) -> None:
        super().__init__(compute)
        self.compute = compute

    def __get__(self, instance: Any, owner: type | None = None) -> Value:  # type: ignore[override]
        if instance is None:
            return self  # type: ignore[return-value]
        state, name = vars(instance), self.compute.__name__
        if name not in state:
            state[name] = self.compute(instance)
        return state[name]


class DataRemovedError(ValueError):
    """The work needs training rows that were left out of a saved file."""


class Removed:
    """Stands for training rows that were not saved; any use of it raises."""

    def refuse(self, *args: Any, **kwargs: Any) -> NoReturn:
        """Raise the error that says why."""
        raise DataRemovedError(
            "this needs the training rows, which were not saved with these results "
            "(remove_data=True, or data that was not in memory); fit the model again"
        )

    __array__ = __array_ufunc__ = __array_function__ = refuse
    __len__ = __iter__ = __getitem__ = __neg__ = __invert__ = refuse
    __add__ = __sub__ = __mul__ = __truediv__ = __matmul__ = __pow__ = refuse
    __radd__ = __rsub__ = __rmul__ = __lt__ = __le__ = __gt__ = __ge__ = refuse

    def __getattr__(self, name: str) -> NoReturn:
        if name.startswith("_"):  # Pickle and IPython probe for optional hooks.
            raise AttributeError(name)
        self.refuse()

    def __repr__(self) -> str:
        return "<training rows, not saved>"
