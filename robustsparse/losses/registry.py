"""The table of smooth losses, and compiled functions that serve any one of them.

Kernels choose the loss by its place in the table when they run, so that all losses
share one compiled solver, which can be cached on disk.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from robustsparse.arrays import Floats
from robustsparse.losses.cox.loss import CoxLoss
from robustsparse.losses.derivatives import Derivatives, Response
from robustsparse.losses.families.binomial import Binomial
from robustsparse.losses.families.family import Family
from robustsparse.losses.families.gamma import Gamma
from robustsparse.losses.families.negative_binomial import NegativeBinomial
from robustsparse.losses.families.poisson import Poisson
from robustsparse.losses.families.tweedie import Tweedie
from robustsparse.losses.huber import HuberLoss
from robustsparse.losses.smooth import SmoothLoss
from robustsparse.runtime.jit import leaf

FAMILIES: dict[str, type[Family]] = {
    "binomial": Binomial,
    "poisson": Poisson,
    "negativebinomial": NegativeBinomial,
    "gamma": Gamma,
    "tweedie": Tweedie,
}
SMOOTH_LOSSES: list[type[SmoothLoss]] = [HuberLoss, CoxLoss, *FAMILIES.values()]


def tagged_response(loss: SmoothLoss) -> Response:
    """Return a loss as `derivatives` and `hessian_product` take it."""
    if type(loss) not in SMOOTH_LOSSES:
        raise TypeError(f"{type(loss).__name__} is not in the table of smooth losses")
    return loss.compiled._replace(kind=SMOOTH_LOSSES.index(type(loss)))


@leaf
def _unknown(response: Response, linear: Floats, out: Derivatives) -> float:
    """Return no loss at all; a leaf cannot raise, so `tagged_response` does."""
    return np.nan


@leaf
def _diagonal(response: Response, at: Derivatives, column: Floats, out: Floats) -> None:
    working = at.working
    for i in range(out.size):
        out[i] = working[i] * column[i]


def _link(kind: int, own: Any, otherwise: Any) -> Any:
    """Compile a function that calls `own` for this kind of loss, and else the other."""

    def choose(response: Response, *arguments: Any) -> Any:
        if response.kind == kind:
            return own(response, *arguments)
        return otherwise(response, *arguments)

    # Compiled code is linked by name, also across processes that share a cache.
    choose.__qualname__ = f"{own.__name__}_or_other_{kind}"
    return leaf(choose)


def _chain(name: str, otherwise: Any) -> Callable[..., Any]:
    """Link the compiled functions of this name, of the losses that have one."""
    for kind, loss in enumerate(SMOOTH_LOSSES):
        if own := getattr(loss, name):
            # As a leaf, it is compiled and cached with the kernel that calls it.
            otherwise = _link(kind, leaf(own.__wrapped__), otherwise)
    return otherwise


derivatives = _chain("derivatives", _unknown)
hessian_product = _chain("multiply_hessian", _diagonal)
