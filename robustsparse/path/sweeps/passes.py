"""Passes over thousands of columns, which take those in bytes four at a time.

A vector of many rows is slow to load, and then serves all four. Only sweeps meet so
many such columns, so no other kernel waits for these to compile.
"""

from robustsparse.arrays import Floats, Ints
from robustsparse.path.blocks import (
    PANEL,
    Columns,
    add_columns,
    correlate_each,
    entry,
)
from robustsparse.path.panels import total
from robustsparse.runtime.jit import kernel, leaf


@leaf
def _is_coded(columns: Columns, chosen: Ints) -> bool:
    """Tell whether these are a whole panel, all in bytes."""
    coded = 0
    for k in range(chosen.size if len(columns.codes) else 0):
        coded += columns.place[chosen[k]] < 0
    return coded == PANEL


@kernel
def correlate(columns: Columns, chosen: Ints, vector: Floats, out: Floats) -> None:
    """Fill `out` with the chosen columns' products with `vector`."""
    codes, place, fill, shift = (
        columns.codes,
        columns.place,
        columns.fill,
        columns.shift,
    )
    summed = total(vector)
    for first in range(0, chosen.size, PANEL):
        some, products = chosen[first : first + PANEL], out[first:]
        if not _is_coded(columns, some):
            correlate_each(columns, some, vector, summed, products)
            continue
        a, b, c, d = some[0], some[1], some[2], some[3]
        x0, x1, x2, x3 = (
            codes[~place[a]],
            codes[~place[b]],
            codes[~place[c]],
            codes[~place[d]],
        )
        g0, g1, g2, g3 = fill[a], fill[b], fill[c], fill[d]
        s0 = s1 = s2 = s3 = 0.0
        for i in range(vector.size):
            s0, s1 = (
                s0 + entry(x0[i], g0) * vector[i],
                s1 + entry(x1[i], g1) * vector[i],
            )
            s2, s3 = (
                s2 + entry(x2[i], g2) * vector[i],
                s3 + entry(x3[i], g3) * vector[i],
            )
        products[0], products[1], products[2], products[3] = s0, s1, s2, s3
        for k in range(PANEL):  # Bytes are too small to lose digits to a late shift.
            products[k] = columns.factor[some[k]] * (
                products[k] - shift[some[k]] * summed
            )


@kernel
def combine(columns: Columns, chosen: Ints, coef: Floats, out: Floats) -> float:
    """Add the chosen columns times `coef` to `out`; return a constant left out."""
    codes, place, fill, factor = (
        columns.codes,
        columns.place,
        columns.fill,
        columns.factor,
    )
    constant = 0.0
    for first in range(0, chosen.size, PANEL):
        some, own = chosen[first : first + PANEL], coef[first:]
        if not _is_coded(columns, some):
            constant += add_columns(columns, some, own, out)
            continue
        a, b, c, d = some[0], some[1], some[2], some[3]
        x0, x1, x2, x3 = (
            codes[~place[a]],
            codes[~place[b]],
            codes[~place[c]],
            codes[~place[d]],
        )
        g0, g1, g2, g3 = fill[a], fill[b], fill[c], fill[d]
        f0, f1, f2, f3 = (
            own[0] * factor[a],
            own[1] * factor[b],
            own[2] * factor[c],
            own[3] * factor[d],
        )
        for i in range(out.size):
            pair = f0 * entry(x0[i], g0) + f1 * entry(x1[i], g1)
            out[i] += pair + f2 * entry(x2[i], g2) + f3 * entry(x3[i], g3)
        for k in range(PANEL):
            constant -= own[k] * factor[some[k]] * columns.shift[some[k]]
    return constant
