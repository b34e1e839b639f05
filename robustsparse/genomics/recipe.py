"""Turning new covariates and genotypes into rows of a fitted design."""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse
from numpy.typing import ArrayLike

from robustsparse.arrays import Bools, Floats, Ints
from robustsparse.data.dosages import refuse_new_codes
from robustsparse.data.frames import convert
from robustsparse.data.messages import count
from robustsparse.data.recipe import NewRows, Recipe
from robustsparse.genomics.genotypes import Genotypes
from robustsparse.genomics.sources import labels_of, matrix_of, pair_rows, read_source
from robustsparse.genomics.variants import find_variants, report_mismatches
from robustsparse.records import record


@record
class Panel:
    """The variants of a fit, which are the last columns of its design.

    Attributes
    ----------
    variants : DataFrame
        Indexed by name. It has columns only if the genotypes came from PLINK files.
    is_named : bool
        Whether the names are the user's. If not, new columns are taken by position.
    means : ndarray
        Each variant's mean in the fitted rows, which stands for a missing call.
    missing_code : float or None
    dosages : ndarray of bool, or None
        As in `Recipe`.
    n_rows_unmatched, n_samples_unmatched : int
        The rows of data that had no genotypes, and the samples that had no row.
    n_relatives : float
        The estimated number of close relatives of a row; zero if none were found.
    """

    variants: pd.DataFrame
    is_named: bool
    means: Floats
    missing_code: float | None
    dosages: Bools | None
    n_rows_unmatched: int
    n_samples_unmatched: int
    n_relatives: float = 0.0

    @property
    def has_map(self) -> bool:
        """Whether the variants' places and alleles are known."""
        return "chromosome" in self.variants

    def describe(self, index: Ints | slice) -> pd.DataFrame:
        """Return some variants' places, alleles and frequencies, as far as known."""
        names = {"allele_1": "effect_allele", "allele_2": "other_allele"}
        known = self.variants.iloc[index].drop(columns="id", errors="ignore")
        return known.rename(columns=names).assign(frequency=self.means[index] / 2)

    def scores(
        self, source: Any, slopes: Any, selected_only: bool, selected: Bools | None
    ) -> Floats:
        """Return each sample's sum of counts times slopes, for each row of slopes.

        The source must have the `selected` variants, by default all that have a slope.
        Any other that it lacks counts at its mean.
        """
        slopes = scipy.sparse.csr_array(slopes)
        used = np.ravel(abs(slopes).sum(axis=0)) > 0
        selected = used if selected is None else selected
        places, swapped = self._locate(source, used, selected, selected_only)
        unread = slopes @ (self.means * (places < 0))
        (index,) = (used & (places >= 0)).nonzero()
        slopes, places, swapped = slopes[:, index], places[index], swapped[index]
        # Where the other allele is counted, the fit's count is 2 less the new one.
        entries = np.where(swapped, -1.0, 1.0), (np.arange(index.size), places)
        move = scipy.sparse.csr_array(entries, shape=(index.size, source.shape[1]))
        fill = np.zeros(source.shape[1])
        fill[places] = np.where(swapped, 2 - self.means[index], self.means[index])
        matrix = matrix_of(source, self.missing_code)
        if self.dosages is not None and not isinstance(source, Genotypes):
            refuse_new_codes(matrix, np.sort(places[self.dosages[index]]))
        with np.errstate(invalid="ignore"):
            scores = matrix.raw_multiply(slopes @ move, fill)
        return scores + (slopes @ (2.0 * swapped) + unread)[:, None]

    def _locate(
        self, source: Any, used: Bools, selected: Bools, selected_only: bool
    ) -> tuple[Ints, Bools]:
        """Return each variant's new column, and whether it counts the other allele."""
        names, is_plink = self.variants.index, isinstance(source, Genotypes)
        swapped = other = np.zeros(len(names), bool)
        if is_plink and self.has_map:
            places, swapped, other = find_variants(self.variants, source.variants)
        elif self.is_named and (is_plink or isinstance(source, pd.DataFrame)):
            columns = source.variants.index if is_plink else source.columns
            if columns.has_duplicates:
                raise ValueError("The genotypes have two columns of one name.")
            places = columns.get_indexer(names)
        else:
            needed = used if selected_only else np.ones_like(used)
            if source.shape[1] != needed.sum():
                raise ValueError(
                    f"The new genotypes have {count(source.shape[1], 'column')}, but "
                    f"the prediction needs {needed.sum():,}."
                )
            places = np.where(needed, needed.cumsum() - 1, -1)
        report_mismatches(names, places < 0, other, used, selected, selected_only)
        return np.where(other, -1, places), swapped


@dataclass(frozen=True, eq=False, repr=False)
class GenotypedRows(NewRows):
    """New covariates, and each row's place among some new genotypes, or -1."""

    _reader: "GenotypeRecipe"
    _source: Any
    _places: Ints

    def linear(self, intercept: ArrayLike, slopes: Any) -> Floats:
        """Return the linear predictor, with NaN for rows that have no genotypes."""
        if not scipy.sparse.issparse(slopes) and np.ndim(slopes) == 1:
            return self.linear(intercept, np.asarray(slopes)[None])[0]
        reader, source, places = self._reader, self._source, self._places
        if isinstance(source, Genotypes):  # Read only the samples that are asked for.
            wanted, places = np.unique(np.maximum(places, 0), return_inverse=True)
            source = source[wanted]
        split = reader.n_columns
        needs = reader.selected_only, reader.selected
        scores = reader.panel.scores(source, slopes[:, split:], *needs)
        scores = np.where(self._places < 0, np.nan, scores[:, places])
        return super().linear(intercept, slopes[:, :split]) + scores


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class GenotypeRecipe(Recipe):
    """The recipe of the covariates, which are its `n_columns`, and their variants."""

    panel: Panel
    selected_only: bool = False
    selected: Bools | None = None  # The variants that new genotypes cannot do without.

    @classmethod
    def beside(cls, covariates: Recipe, panel: Panel, **own: Any) -> "GenotypeRecipe":
        """Add variants to the recipe of some covariates."""
        return cls(**_values(covariates, Recipe), panel=panel, **own)

    @property
    def covariates(self) -> Recipe:
        """The recipe without the variants."""
        return Recipe(**_values(self, Recipe))

    def read(self, new: Any, per_row: Mapping[str, Any] | None = None) -> NewRows:
        """Check new covariates, and pair them with `per_row`'s genotypes."""
        options = dict(per_row or {})
        genotypes, new = options.pop("genotypes", None), convert(new)
        if genotypes is None and (self.formula is None or isinstance(new, Genotypes)):
            genotypes, new = new, None
        if genotypes is None:
            raise ValueError(
                "The model was fitted with genotypes, so pass genotypes for the new "
                "rows too."
            )
        source = read_source(genotypes, getattr(new, "index", None))
        data = pd.DataFrame(index=labels_of(source)) if new is None else new
        rows = self.covariates.read(data, options)
        places = pair_rows(source, None if new is None else rows.index, len(rows.index))
        own = {"_reader": self, "_source": source, "_places": places}
        return GenotypedRows(**_values(rows, NewRows), **own)

    def narrow(self, used: Bools) -> tuple[Recipe, Ints]:
        """Return a recipe for the `used` columns, and the columns that it takes."""
        covariates, columns = self.covariates.narrow(used[: self.n_columns])
        narrowed = self.beside(covariates, self.panel, selected_only=True)
        return narrowed, np.append(columns, np.arange(self.n_columns, used.size))

    def __reduce__(self) -> tuple[Any, ...]:
        return self.beside, (self.covariates, self.panel)


def panel_of(recipe: Recipe) -> Panel | None:
    """Return the variants of a design's recipe, if it has any."""
    return recipe.panel if isinstance(recipe, GenotypeRecipe) else None


def _values(source: Any, kind: Any) -> dict[str, Any]:
    return {field.name: getattr(source, field.name) for field in fields(kind)}
