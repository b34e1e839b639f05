"""The lasso, MCP and SCAD, as one family of scalar functions of a size >= 0."""

from typing import NamedTuple

import numpy as np

from robustsparse.arrays import Floats
from robustsparse.runtime.jit import kernel, scalar


class Shape(NamedTuple):
    """A penalty's slope: `l1` up to `bend * l1`, then falling by `concavity` to 0.

    Only this folder reads the fields.
    """

    bend: float
    concavity: float


LASSO = Shape(0.0, 0.0)


@scalar
def is_concave(shape: Shape) -> bool:
    """Tell whether the slope ever falls, so that a fit can have local minima."""
    return shape.concavity > 0.0


def in_units(shape: Shape, unit: float) -> Shape:
    """Return the shape of P(`unit` size) / `unit`."""
    return Shape(shape.bend / unit, shape.concavity * unit)


@scalar
def derivative(size: float, l1: float, shape: Shape) -> float:
    """Return the penalty's slope."""
    beyond = size - shape.bend * l1
    slope = l1 - shape.concavity * beyond if beyond > 0.0 else l1
    return slope if slope > 0.0 else 0.0


@scalar
def piece(size: float, l1: float, shape: Shape) -> tuple[float, float, float]:
    """Return the ends and the concavity of the quadratic piece that holds `size`."""
    if l1 == 0.0:
        return -np.inf, np.inf, 0.0
    if shape.concavity == 0.0:
        return 0.0, np.inf, 0.0
    bend = shape.bend * l1
    flat = bend + l1 / shape.concavity
    if size < bend:
        return 0.0, bend, 0.0
    if size < flat:
        return bend, flat, shape.concavity
    return flat, np.inf, 0.0


@scalar
def value(size: float, l1: float, shape: Shape) -> float:
    """Return the penalty."""
    bend = shape.bend * l1
    if size <= bend or shape.concavity == 0.0:
        return l1 * size
    slope = derivative(size, l1, shape)
    beyond = size - bend if slope > 0.0 else l1 / shape.concavity
    return l1 * bend + beyond * (l1 + slope) / 2.0


@scalar
def threshold(signal: float, l1: float, stiffness: float, shape: Shape) -> float:
    """Return the size that minimises stiffness size^2 / 2 - signal size + penalty.

    `stiffness` must exceed the concavity.
    """
    if signal <= l1:
        return 0.0
    shrunk = (signal - l1) / stiffness
    bend = shape.bend * l1
    if shrunk <= bend:
        return shrunk
    bent = bend + (shrunk - bend) * stiffness / (stiffness - shape.concavity)
    return bent if bent * stiffness < signal else signal / stiffness


@kernel
def tabulate(sizes: Floats, l1: float, shape: Shape, out: Floats) -> None:
    """Fill the three rows of `out` with values, derivatives and thresholds."""
    for i in range(sizes.size):
        out[0, i] = value(sizes[i], l1, shape)
        out[1, i] = derivative(sizes[i], l1, shape)
        out[2, i] = threshold(sizes[i], l1, 1.0, shape)
