"""Runs of the solutions along a path."""

from dataclasses import replace
from typing import Any

import numpy as np
from scipy import sparse

from robustsparse.solvers.problem import Trace


def take_steps(trace: Trace, steps: slice) -> Trace:
    """Return a run of a trace's solutions."""
    arrays: dict[str, Any] = {
        name: values[steps]
        for name, values in vars(trace).items()
        if isinstance(values, np.ndarray)
    }
    return replace(trace, coefs=take_rows(trace.coefs, steps), **arrays)


def take_rows(coefs: sparse.csr_array, steps: slice) -> sparse.csr_array:
    """Return a run of rows, in a third of the time that indexing takes."""
    if steps.stop - steps.start == coefs.shape[0]:
        return coefs
    pointers = coefs.indptr[steps.start : steps.stop + 1]
    entries = slice(pointers[0], pointers[-1])
    return sparse.csr_array(
        (coefs.data[entries], coefs.indices[entries], pointers - pointers[0]),
        shape=(pointers.size - 1, coefs.shape[1]),
    )
