"""The design of covariates and genotypes, on the samples that have both."""

from collections.abc import Mapping
from dataclasses import replace
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from robustsparse.arrays import Bools
from robustsparse.data import Design, Formula, Layout, build_design
from robustsparse.data.dosages import find_dosages
from robustsparse.data.frames import Pandas, convert_all
from robustsparse.data.messages import count, listing
from robustsparse.data.table import ModelFrame
from robustsparse.genomics.genotypes import Genotypes
from robustsparse.genomics.recipe import GenotypeRecipe, Panel
from robustsparse.genomics.relatives import count_relatives
from robustsparse.genomics.samples import may_be_row_numbers
from robustsparse.genomics.sources import matrix_of, pair_rows, read_source
from robustsparse.genomics.variants import DESCRIPTION
from robustsparse.matrices import Matrix, keep_rows
from robustsparse.matrices.joined import JoinedMatrix


def build_genotype_design(
    endog: Any,
    data: Any,
    genotypes: Any,
    *,
    missing: str,
    missing_code: float | None,
    per_row: Mapping[str, Any] | None,
    **options: Any,
) -> Design:
    """Return the design of a formula's terms and then the genotypes.

    With no formula, `data` is None and the genotypes are all the columns. The other
    parameters are those of `build_design`, but `missing_code` is for the genotypes.
    """
    given = dict(per_row or {})
    data, endog, *values = convert_all([data, endog, *given.values()])
    per_row = dict(zip(given, values, strict=True))
    index, wanted = _given_rows(endog, data, per_row)
    source = read_source(genotypes, index)
    if not source.shape[1]:
        raise ValueError("The genotypes have no variants.")
    if missing_code is not None and not isinstance(missing_code, Real):
        raise TypeError(f"missing_code must be a number, not {missing_code!r}.")
    if isinstance(source, Genotypes) and missing_code is not None:
        raise ValueError("PLINK files mark their own missing calls; drop missing_code.")
    places = pair_rows(source, index, wanted.size)
    unmatched = wanted & (places < 0)
    if missing == "raise" and unmatched.any():
        assert index is not None
        raise ValueError(
            f"There are no genotypes for {count(unmatched.sum(), 'row')}: "
            f'{listing(index[unmatched])}. Pass missing="drop" to leave them out.'
        )
    design = build_design(
        endog, data, missing=missing, per_row=per_row, genotyped=places >= 0, **options
    )
    matrix = matrix_of(source, None if missing_code is False else missing_code)
    if not np.array_equal(rows := places[design.kept], np.arange(source.shape[0])):
        matrix = keep_rows(matrix, rows)
    variants = _describe_variants(source)
    _require_finite(matrix, variants.index)
    dosages = np.ones(len(variants), bool) if isinstance(source, Genotypes) else None
    if dosages is None and missing_code is not False:
        dosages = find_dosages(matrix, np.arange(len(variants)))
    panel = Panel(
        variants=variants,
        is_named=isinstance(source, Genotypes | pd.DataFrame),
        means=matrix.center,
        missing_code=matrix.missing_code,
        dosages=dosages,
        n_rows_unmatched=int(unmatched.sum()),
        n_samples_unmatched=source.shape[0] - np.unique(places[places >= 0]).size,
        n_relatives=count_relatives(
            matrix, design.matrix, design.firsts, design.per_row.get("clusters")
        ),
    )
    return replace(
        design,
        matrix=JoinedMatrix(design.matrix, matrix)
        if design.matrix.shape[1]
        else matrix,
        layout=_extend(design.layout, variants.index),
        recipe=GenotypeRecipe.beside(design.recipe, panel),
    )


def _given_rows(
    endog: Any, data: Any, per_row: Mapping[str, Any]
) -> tuple[pd.Index | None, Bools]:
    """Return the labels by which to match rows, and the rows that are wanted."""
    if isinstance(endog, Formula):
        rows = ModelFrame(data).rows
        if endog.subset is not None:
            rows.select(endog.subset)
        return rows.index, rows.wanted
    if isinstance(endog, str):
        raise TypeError(f"endog is the text {endog!r}; for a formula use from_formula.")
    labelled = (v.index for v in (endog, *per_row.values()) if isinstance(v, Pandas))
    index = next(labelled, None)
    if index is not None and may_be_row_numbers(index):
        index = None if index.equals(pd.RangeIndex(len(index))) else index
    return index, np.ones(len(endog), bool)


def _describe_variants(source: Any) -> pd.DataFrame:
    if isinstance(source, Genotypes):
        return source.variants[DESCRIPTION].copy()
    if isinstance(source, pd.DataFrame):
        return pd.DataFrame(
            index=pd.Index(source.columns.tolist(), tupleize_cols=False)
        )
    return pd.DataFrame(index=[f"g{j + 1}" for j in range(source.shape[1])])


def _require_finite(matrix: Matrix, names: pd.Index) -> None:
    if not (finite := matrix.stats.finite).all():
        raise ValueError(
            f"The genotypes have NaN or infinity in {listing(names[~finite])}. "
            "To read NaN as its variant's mean, pass missing_code=np.nan."
        )


def _extend(layout: Layout, variants: pd.Index) -> Layout:
    """Put the variants after the covariates, each as a term of its own."""
    names, taken = variants.tolist(), [*layout.param_names, *layout.term_names]
    if (clashes := variants.isin(taken) | variants.duplicated()).any():
        raise ValueError(
            f"More than one column is named {listing(variants[clashes])}. Rename it, "
            "or to keep a variant in the model, name it in unpenalized."
        )
    terms, widths = layout.term_labels, layout.term_widths
    return replace(
        layout,
        n_columns=layout.n_columns + len(names),
        labels=layout.name_list() + names,
        term_labels=None if terms is None else terms + names,
        term_widths=None if widths is None else widths + [1] * len(names),
    )
