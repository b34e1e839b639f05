"""Finding samples by their IDs."""

import numpy as np
import pandas as pd

from robustsparse.arrays import Ints
from robustsparse.data.messages import listing


def index_samples(samples: pd.DataFrame) -> pd.DataFrame:
    """Index a .fam table by individual, and by family too if that is needed."""
    keys = ["iid"] if samples["iid"].is_unique else ["fid", "iid"]
    # Other names than the columns', which groupby and merge would find ambiguous.
    labelled = samples.set_index(keys, drop=False)
    return labelled.rename_axis([key.upper() for key in keys])


def may_be_row_numbers(labels: pd.Index) -> bool:
    """Tell whether an index could be the one that pandas gives a frame by itself."""
    return labels.nlevels == 1 and labels.name is None and labels.dtype.kind in "iu"


def find_samples(labels: pd.Index, samples: pd.DataFrame) -> Ints:
    """Return the position in a .fam table of each label, or -1.

    A label is an individual's ID, or a pair of a family's and an individual's.
    """
    if labels.nlevels > 2:
        raise ValueError(
            "To match samples, the index must hold individual IDs, or family and "
            f"individual IDs, but it has {labels.nlevels} levels."
        )
    asked, known = [], []
    for level, column in enumerate(["fid", "iid"][-labels.nlevels :]):
        values, ids = labels.get_level_values(level), samples[column]
        if isinstance(values, pd.CategoricalIndex):
            values = pd.Index(np.asarray(values))
        if values.dtype.kind == "f":  # As integers are read if one is missing.
            values = pd.Index(values.to_series().convert_dtypes())
        if values.dtype.kind in "iu":  # To read 007 as a number lost its zeros.
            ids = ids.str.replace(r"^0+(?=\d+$)", "", regex=True)
        asked.append(values.astype(str).where(values.notna(), ""))
        known.append(ids)
    wanted, held = pd.MultiIndex.from_arrays(asked), pd.MultiIndex.from_arrays(known)
    repeats = held.duplicated(keep=False)
    if repeats.any() and (unclear := wanted.isin(held[repeats])).any():
        remedy = (
            'Index the data by family and individual, as in set_index(["FID", "IID"]).'
            if labels.nlevels == 1 and not samples.duplicated(["fid", "iid"]).any()
            else "Take one of them out of the genotypes."
        )
        raise ValueError(
            f"More than one sample has the ID {listing(labels[unclear].unique())}. "
            f"{remedy}"
        )
    return np.append(np.flatnonzero(~repeats), -1)[held[~repeats].get_indexer(wanted)]
