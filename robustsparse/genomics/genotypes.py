"""Genotypes on disk, with the tables of their samples and variants."""

from typing import Any

import numpy as np
import pandas as pd

from robustsparse.arrays import Ints
from robustsparse.data.messages import count, listing
from robustsparse.genomics.samples import find_samples
from robustsparse.matrices.packed.calls import PackedCalls
from robustsparse.records import record


@record
class Genotypes:
    """Counts of allele 1, with a row per sample and a column per variant.

    `robustsparse.read_plink` makes them. ``genotypes[samples, variants]`` takes some
    by position, slice, boolean mask or text label, and copies no calls.
    ``numpy.asarray(genotypes)`` decodes them, with NaN where a call is missing.

    Attributes
    ----------
    samples : DataFrame
        The .fam file's `fid`, `iid`, `father`, `mother`, `sex` and `phenotype`. The
        index is the individual's ID, or the family's and the individual's where that
        alone repeats. The `phenotype` is NaN where the file has ``NA`` or -9, or 0
        throughout or beside controls at 1 and cases at 2.
    variants : DataFrame
        The .bim file's `chromosome`, `id`, `cm`, `position`, `allele_1` and `allele_2`.
        The index has the variants' names in a model: the ID, or where that is ``.`` or
        repeats, ``chromosome:position:allele_1:allele_2``.
    """

    samples: pd.DataFrame
    variants: pd.DataFrame
    calls: PackedCalls

    ndim = 2

    @property
    def shape(self) -> tuple[int, int]:
        """The number of samples and of variants."""
        return self.calls.shape

    def __len__(self) -> int:
        return self.shape[0]

    def __repr__(self) -> str:
        n, p = self.shape
        return f"<Genotypes | {count(n, 'sample')}; {count(p, 'variant')}>"

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.asarray(self.calls, dtype=dtype)

    def __getitem__(self, key: Any) -> "Genotypes":
        keys = key if isinstance(key, tuple) else (key, slice(None))
        if len(keys) != 2:
            raise IndexError("Index genotypes as genotypes[samples, variants].")
        rows = _positions(keys[0], self.samples, "sample")
        columns = _positions(keys[1], self.variants, "variant")
        if np.bincount(columns).max(initial=0) > 1:
            raise ValueError("A variant can be taken only once.")
        return Genotypes(
            samples=self.samples.iloc[rows],
            variants=self.variants.iloc[columns],
            calls=self.calls.view(rows, columns),
        )


def _positions(key: Any, table: pd.DataFrame, noun: str) -> Ints:
    """Return the positions of the samples or variants that a key stands for."""
    every = np.arange(len(table))
    if isinstance(key, slice):
        return every[key]
    labels = pd.Index([key] if np.isscalar(key) else key)
    if labels.empty:
        return every[:0]
    if labels.inferred_type == "integer":
        return every[labels.to_numpy(np.int64)]
    if labels.inferred_type == "boolean":
        if isinstance(key, pd.Series) and not key.index.equals(table.index):
            raise ValueError(
                f"The mask has a different index from genotypes.{noun}s. Pass the IDs "
                "to keep, or .to_numpy() to pair it by position."
            )
        return every[labels.to_numpy(bool)]
    if noun == "sample":
        found = find_samples(labels, table)
    else:
        found = table.index.get_indexer(labels)
    if (found < 0).any():
        raise KeyError(f"The genotypes have no {noun} {listing(labels[found < 0])}.")
    return found.astype(np.int64)
