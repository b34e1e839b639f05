"""The fixed and the random part of new rows."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from robustsparse.arrays import Floats
from robustsparse.data import Design
from robustsparse.data.frames import convert
from robustsparse.data.kinship import read_new_kinship
from robustsparse.data.per_row import read_option
from robustsparse.data.rows import GivenRows
from robustsparse.data.table import ModelFrame, is_table
from robustsparse.data.values import match_levels
from robustsparse.genomics.recipe import GenotypeRecipe
from robustsparse.mixed.relatedness import (
    ClusterIntercepts,
    ColumnKinship,
    GivenKinship,
    Relatedness,
)

PARTS = ("mean", "linear", "fixed", "random")
WITHOUT = 'or pass which="fixed" to leave out the random part'


class NewSamples(NamedTuple):
    """The arguments of `predict` that describe new rows."""

    new: Any
    genotypes: Any
    kinship: Any
    clusters: Any
    offset: Any

    @property
    def per_row(self) -> dict[str, Any]:
        """The options that the design's recipe reads."""
        return {"offset": self.offset, "genotypes": self.genotypes}

    def check(self, relatedness: Relatedness, which: str) -> None:
        """Refuse arguments that do not go together, or that the model cannot use."""
        if which not in PARTS:
            raise ValueError(f"which must be one of {list(PARTS)}, not {which!r}")
        if self.kinship is not None and not isinstance(relatedness, GivenKinship):
            raise ValueError("The model was given no kinship, so predict takes none.")
        if self.clusters is not None and not isinstance(relatedness, ClusterIntercepts):
            raise ValueError(
                "The model has no random intercept, so predict takes no clusters."
            )
        for option in ("kinship", "clusters", "offset"):
            if getattr(self, option) is not None and self.are_absent:
                raise ValueError(f"{option} belongs to new rows; pass those too")

    @property
    def are_absent(self) -> bool:
        """Whether the prediction is for the rows of the fit."""
        return self.new is None and self.genotypes is None


def polygenic_parts(
    design: Design, samples: NewSamples, levels: Floats, slopes: Any, effects: Floats
) -> tuple[pd.Index, Floats, Floats]:
    """Return new rows' labels, and both parts where the random one is in the columns.

    There is a row of `slopes` and of `effects` for each of the intercepts' `levels`.
    """
    recipe, slopes = design.recipe, sparse.csr_array(slopes)
    if isinstance(recipe, GenotypeRecipe):
        selected = np.ravel(abs(slopes).sum(axis=0))[recipe.n_columns :] > 0
        recipe = replace(recipe, selected=selected)
    rows = recipe.read(samples.new, per_row=samples.per_row)
    both = np.append(levels, -effects @ design.matrix.center)
    stacked = sparse.vstack([slopes, sparse.csr_array(effects)], "csr")
    fixed, random = np.split(rows.linear(both, stacked), 2)
    return rows.index, fixed + rows.offset, random


def related_part(
    design: Design,
    relatedness: Relatedness,
    samples: NewSamples,
    index: pd.Index,
    effects: Floats,
) -> Floats:
    """Return the random part of new rows from their clusters or their kinship."""
    assert not isinstance(relatedness, ColumnKinship)
    new = convert(samples.new)
    table = ModelFrame(new) if is_table(new) else None
    is_labelled = isinstance(new, pd.DataFrame) or not isinstance(index, pd.RangeIndex)
    labels = index if is_labelled else None
    if isinstance(relatedness, GivenKinship):
        if samples.kinship is None:
            raise ValueError(
                "The model was given a kinship. Pass that of the new rows with the "
                f"fitted ones as kinship, {WITHOUT}."
            )
        fitted = relatedness.labels, design.kept, design.n_given
        return effects @ read_new_kinship(samples.kinship, labels, len(index), fitted).T
    assert isinstance(relatedness, ClusterIntercepts)
    clusters = samples.clusters
    if clusters is None:
        clusters = design.recipe.option_columns["clusters"]
        if not (isinstance(clusters, str) and table and clusters in table):
            named = f", such as the column {clusters!r}" * isinstance(clusters, str)
            raise ValueError(
                f"The model has a random intercept. Give the rows' clusters{named}, "
                f"{WITHOUT}."
            )
    rows = GivenRows(len(index), labels)
    (values,) = read_option("clusters", [clusters], rows, table).values()
    (known,) = (~np.asarray(pd.isna(values))).nonzero()
    random = np.full((len(effects), len(index)), np.nan)
    codes = match_levels(values.take(known), relatedness.labels.tolist())
    random[:, known] = np.where(codes < 0, 0.0, effects[:, codes])
    return random
