"""What a penalised fit on genotypes adds: its variants, their plot and their scores."""

from dataclasses import replace
from os import PathLike
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from scipy.special import log_ndtr

from robustsparse.arrays import Floats
from robustsparse.data import Design
from robustsparse.data.naming import Labels
from robustsparse.fitting import solve_unpenalized
from robustsparse.genomics.recipe import Panel, panel_of
from robustsparse.genomics.relatives import describe_relatives
from robustsparse.genomics.scores import write_scores
from robustsparse.genomics.variants import set_unplaced_apart
from robustsparse.inference.marginal import score_statistics
from robustsparse.path.problem import Problem
from robustsparse.records import lazy
from robustsparse.report.plots.manhattan import plot_manhattan
from robustsparse.report.summary import Facts, Table
from robustsparse.results.base import FittedModel, Results
from robustsparse.results.path import PenalizedPath
from robustsparse.runtime.parallel import own_threads

# What a row of a table says of its variant, and the heading that a summary prints.
HEADINGS = {
    "chromosome": "chr",
    "position": "position",
    "effect_allele": "allele",
    "frequency": "freq",
}


class VariantResults(Results):
    """The members of a penalised fit that need it to have been given genotypes."""

    if TYPE_CHECKING:
        path: PenalizedPath

        @lazy
        def signals(self) -> pd.DataFrame: ...  # noqa: D102

    @lazy
    def variants(self) -> pd.DataFrame | None:
        """A row for each variant; None if the model has no genotypes.

        `coef` is per copy of the `effect_allele`, whose `frequency` is that of the
        fitted rows. `marginal_pvalue` is from the score test of that variant alone
        beside the covariates, and does not allow for a search. PLINK files also give
        `chromosome`, `position` and `other_allele`. A mixed model whose kinship comes
        from the genotypes adds each variant's `polygenic` effect, in the random part.
        Several classes have a `coef` each, such as `coef_A`, and one test.
        """
        if panel_of(self.model.design.recipe) is None:
            return None
        return self._weights().assign(marginal_pvalue=np.exp(self._log_pvalues()))

    def plot_manhattan(
        self, *, max_labels: int = 10, labels: Labels = None, ax: Any = None
    ) -> Any:
        """Draw each variant's own test along the genome, and return the figure.

        The heights are from `marginal_pvalue` in `variants`, and the dashed line is at
        5e-8. The members of `signals` are marked. Of other points that coincide to
        within a pixel or so, only one is drawn. Variants whose position is zero or
        negative are drawn apart, after the last chromosome.

        Parameters
        ----------
        max_labels : int
            How many of the strongest signals to name.
        labels : mapping, optional
            The text to print for a variant, such as its gene.
        ax : Axes, optional
        """
        variants = self._panel("plot_manhattan").variants
        sets = [variants.index.get_indexer(list(m)) for m in self.signals["members"]]
        return plot_manhattan(
            set_unplaced_apart(variants),
            -self._log_pvalues() / np.log(10),
            [members[members >= 0] for members in sets if members.max() >= 0],
            max_labels=max_labels,
            spell=self.model.design.naming.labelled(labels).column,
            ax=ax,
        )

    def write_scores(self, path: str | PathLike[str]) -> None:
        """Write the selected variants' coefficients, for ``plink2 --score``.

        With ``--read-freq PATH --score PATH header cols=+scoresums``, plink2's sum is
        the genetic part of the linear predictor. It has no intercept or covariates.
        Several classes have a column each, from the third on, for ``--score-col-nums``.

        Parameters
        ----------
        path : str or path-like
        """
        panel = self._panel("write_scores")
        if not panel.has_map:
            raise ValueError(
                "write_scores needs each variant's alleles, so the genotypes must come "
                "from read_plink"
            )
        weights = self._weights()
        if "polygenic" in weights:
            weights["coef"] += weights["polygenic"]
        selected = weights.filter(regex="^coef").to_numpy().any(axis=1)
        write_scores(weights[selected], panel.variants["id"][selected], path)

    def __dir__(self) -> list[str]:
        """Offer these members for completion only where they work."""
        idle = () if panel_of(self.model.design.recipe) else vars(VariantResults)
        return [n for n in super().__dir__() if n not in idle or n.startswith("_")]

    def _panel(self, what: str) -> Panel:
        if (panel := panel_of(self.model.design.recipe)) is None:
            raise ValueError(f"{what} needs a model that was given genotypes")
        return panel

    def _weights(self) -> pd.DataFrame:
        described = self._panel("variants").describe(slice(None))
        design = self.model.design
        slopes = self.slopes[..., design.recipe.n_columns :]
        if slopes.ndim == 1:
            return described.assign(coef=slopes)
        names = [f"coef_{label}" for label in design.endog_levels or ()]
        return described.join(pd.DataFrame(slopes.T, described.index, names))

    def _scanned_problem(self) -> Problem:
        return self.path.problem

    def _log_pvalues(self) -> Floats:
        return np.log(2) + log_ndtr(-np.abs(self._marginal_statistics))

    @lazy
    def _marginal_statistics(self) -> Floats:
        if panel_of(self.model.design.recipe) is None:
            return np.empty(0)
        settings = self.path.settings
        index = np.arange(self.model.design.recipe.n_columns)
        with own_threads(settings.n_jobs):
            problem = self._scanned_problem()
            covariates = problem.matrix.require_unchanged().raw_columns(index)
            null = problem.on_columns(index, covariates)
            linear = solve_unpenalized(null, settings)[0].linear(null.matrix)[0]
            robust = settings.cov_type != "nonrobust"
            return score_statistics(problem, index.size, linear, robust)[index.size :]


def with_variants(frame: pd.DataFrame, design: Design) -> pd.DataFrame:
    """Add the places, effect alleles and frequencies of any rows that are variants."""
    panel = panel_of(design.recipe)
    if panel is None or not panel.has_map:
        return frame
    places = panel.variants.index.get_indexer(frame.index)
    described = panel.describe(places[places >= 0])[list(HEADINGS)]
    return frame.join(described.astype({"position": "Int64"}))


def table_with_variants(table: Table, design: Design) -> Table:
    """Start each row of a summary's table with what is known of its variant."""
    frame = table.frame
    names = pd.Index(frame["lead"]) if "lead" in frame else frame.index
    described = with_variants(pd.DataFrame(index=names), design)
    if described.columns.empty:
        return table
    frame = frame.copy()
    for place, (name, heading) in enumerate(HEADINGS.items(), "lead" in frame):
        # As objects they print one by one, so a rare allele lengthens no other's row.
        values = described[name].astype(object).where(described[name].notna(), None)
        frame.insert(place, heading, values.set_axis(frame.index))
    return replace(table, frame=frame)


def relatedness_notes(model: FittedModel, n_clusters: int) -> list[str]:
    """Return a note if the samples look related and the model does not allow for it."""
    panel = panel_of(model.design.recipe)
    if panel is None or model.has_kinship or not panel.n_relatives:
        return []
    return [describe_relatives(panel.n_relatives, n_clusters > 0)]


def matching_facts(design: Design) -> Facts:
    """Count the samples that only the data or only the genotypes have."""
    if (panel := panel_of(design.recipe)) is None:
        return []
    return [
        ("Rows without genotypes", panel.n_rows_unmatched or None),
        ("Samples without data", panel.n_samples_unmatched or None),
    ]
