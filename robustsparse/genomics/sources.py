"""Genotypes of any kind, and the pairing of their samples with rows of data."""

from typing import Any

import numpy as np
import pandas as pd

from robustsparse.arrays import Ints
from robustsparse.data.frames import convert_all
from robustsparse.data.messages import count, listing
from robustsparse.data.values import as_array, as_block
from robustsparse.genomics.genotypes import Genotypes
from robustsparse.genomics.samples import find_samples, may_be_row_numbers
from robustsparse.matrices import Matrix, as_matrix
from robustsparse.matrices.packed.matrix import PackedMatrix


def read_source(genotypes: Any, index: pd.Index | None) -> Any:
    """Return `Genotypes`, a frame, or an array of any kind, without copying it."""
    if isinstance(genotypes, str) or hasattr(genotypes, "__fspath__"):
        raise TypeError(
            f"genotypes is the path {str(genotypes)!r}; pass what read_plink returns."
        )
    if isinstance(genotypes, Genotypes):
        return genotypes
    # A frame that has no labels of its own, as in Polars, takes those of the data.
    _, genotypes = convert_all([pd.DataFrame(index=index), genotypes])
    return genotypes if isinstance(genotypes, pd.DataFrame) else as_array(genotypes)


def labels_of(source: Any) -> pd.Index:
    """Return the label of each sample; those of an array are its positions."""
    if isinstance(source, Genotypes):
        return source.samples.index
    if isinstance(source, pd.DataFrame):
        return source.index
    return pd.RangeIndex(source.shape[0])


def pair_rows(source: Any, index: pd.Index | None, n_rows: int) -> Ints:
    """Return the position among the samples of each row of data, or -1.

    Rows with no `index` are paired by position, as are the rows of an array.
    """
    labels = labels_of(source)
    if index is None or not isinstance(source, Genotypes | pd.DataFrame):
        if len(labels) != n_rows:
            raise ValueError(
                f"The genotypes have {count(len(labels), 'row')}, but the data has "
                f"{n_rows:,}. Without IDs on both sides, they are paired by position."
            )
        return np.arange(n_rows)
    if isinstance(source, Genotypes):
        if may_be_row_numbers(index):
            raise ValueError(
                "Samples are matched by ID, but the data's index holds whole numbers "
                "and has no name, so it may just number the rows. Index the data by "
                'sample, as in data.set_index("IID"), or if these are the IDs, say so '
                'with data.rename_axis("IID").'
            )
        places = find_samples(index, source.samples)
    elif labels.equals(index):
        places = np.arange(n_rows)
    elif labels.has_duplicates:
        repeated = labels[labels.duplicated()].unique()
        raise ValueError(f"More than one sample has the ID {listing(repeated)}.")
    else:
        places = labels.get_indexer(index).astype(np.int64)
    if n_rows and (places < 0).all():
        raise ValueError(
            f"No row of the data has genotypes. Its index has {listing(index, 3)}, but "
            f"the samples are {listing(labels, 3) or 'none'}."
        )
    return places


def matrix_of(source: Any, missing_code: float | None) -> Matrix:
    """Return the matrix of all samples and variants."""
    if isinstance(source, Genotypes):
        return PackedMatrix(source.calls)
    values = as_block(source) if isinstance(source, pd.DataFrame) else source
    if values.dtype.kind != "f" and missing_code != missing_code:
        missing_code = None  # Whole numbers cannot be NaN.
    return as_matrix(values, missing_code)
