"""Writing variants' weights for plink2's --score."""

import csv
import os
import re

import pandas as pd

from robustsparse.data.messages import count, listing
from robustsparse.exceptions import warn

# The first three are where --score looks, and --read-freq finds its own by name.
COLUMNS = {
    "effect_allele": "ALT",
    "coef": "WEIGHT",
    "other_allele": "REF",
    "frequency": "ALT_FREQS",
    "chromosome": "CHROM",
    "position": "POS",
}


def write_scores(
    variants: pd.DataFrame, ids: pd.Series, path: str | os.PathLike[str]
) -> None:
    """Write a line for each of the `variants`, whose IDs in the .bim file are `ids`."""
    if len(renamed := variants.index[variants.index != ids.to_numpy()]):
        warn(
            "The ID is missing or repeated for "
            f"{count(len(renamed), 'selected variant')}, so the file has "
            f"{listing(renamed)}. plink2 will skip these unless the .bim file has them "
            "as IDs. They are the index of genotypes.variants."
        )
    # Each class has its own weights, and plink2 splits their names at spaces.
    headers = {
        name: header + re.sub(r'[\s"]', "_", name.removeprefix(field))
        for field, header in COLUMNS.items()
        for name in variants.columns
        if name.startswith(field)
    }
    table = variants[list(headers)].rename(columns=headers)
    table.to_csv(
        path, sep="\t", index_label="#ID", quoting=csv.QUOTE_NONE, lineterminator="\n"
    )
