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
            f"The ID is missing or repeated for {count(len(renamed), 'variant')} of "
            "the score, so the file has "
            f"{listing(renamed)}. plink2 will skip these unless the .bim file has them "
            "as IDs. They are the index of genotypes.variants."
        )
    if len(excluded := variants.index[variants["position"] < 0]):
        warn(
            f"The position is negative for {count(len(excluded), 'variant')} of the "
            f"score: {listing(excluded)}. plink2 skips such variants. Give them a "
            "position of 0 in the .bim file that it scores."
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
