"""Accepted solutions, kept sparse as they come."""

import numpy as np
from scipy import sparse

from robustsparse.arrays import Floats, Ints
from robustsparse.path.problem import Trace

FIELDS = ("alphas", "intercepts", "losses", "objective", "kkt", "converged")


class Journal:
    """Collects stretches of solutions with `n_columns` slopes into a `Trace`."""

    def __init__(self, n_columns: int) -> None:
        self.n_columns = n_columns
        self.set_aside: list[tuple[int, float]] = []
        no_ints = np.empty(0, np.int64)
        self._parts = [(np.empty((len(FIELDS), 0)), no_ints, no_ints, np.empty(0))]

    def add(self, fields: list[np.ndarray], coefs: Floats, index: Ints) -> None:
        """Record solutions: their `FIELDS`, and their slopes on the columns `index`."""
        (used,) = (coefs != 0).any(axis=0).nonzero()
        used = used[index[used].argsort()]
        coefs = coefs.take(used, axis=1)
        rows, places = (coefs != 0).nonzero()
        counts = np.bincount(rows, minlength=len(coefs))
        table = np.array(fields)[:, : len(coefs)]
        self._parts.append((table, counts, index[used][places], coefs[rows, places]))

    def trace(self, skip: int, alpha_max: float, stop: str | None) -> Trace:
        """Return all the solutions but the first `skip`."""
        table, counts, columns, values = (
            np.concatenate(parts, axis=-1) for parts in zip(*self._parts, strict=True)
        )
        alphas, intercepts, losses, objective, kkt, converged = table[:, skip:]
        first = counts[:skip].sum()
        pointers = np.concatenate([[0], counts[skip:].cumsum()])
        coefs = sparse.csr_array(
            (values[first:], columns[first:], pointers),
            shape=(alphas.size, self.n_columns),
        )
        return Trace(
            alphas,
            intercepts,
            coefs,
            losses,
            objective,
            kkt,
            converged == 1,
            alpha_max,
            stop,
            set_aside=tuple(self.set_aside),
        )
