"""A summary: facts, tables and notes, ready for any of five formats."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any, ClassVar

from robustsparse.data.messages import listing
from robustsparse.data.naming import Naming
from robustsparse.records import record
from robustsparse.report.cells import Page, printable
from robustsparse.report.formats import csv, html, latex, markdown, text
from robustsparse.report.numbers import (
    STAR_LEGEND,
    Number,
    format_probability,
    format_value,
)
from robustsparse.report.tables import AS_GIVEN, Table

__all__ = ["Facts", "ShortRepr", "Summary", "Table"]

Facts = list[tuple[str, Any]]


@record
class Summary:
    """A fit's report. Print it, show it in a notebook, or export it.

    Attributes
    ----------
    title : str
    facts : sequence of (str, value)
        Labelled values about the whole fit.
    tables : sequence of Table
        Each has its numbers in ``frame``.
    notes : sequence of str
        Sentences on what the reader should check or change, printed last.
    naming : Naming
        How the names in all of these print. The frames keep those of `params`.
    """

    title: str
    facts: Sequence[tuple[str, Any]] = ()
    tables: Sequence[Table] = ()
    notes: Sequence[str] = ()
    naming: Naming = AS_GIVEN

    def as_text(self) -> str:
        """Return plain text, aligned for a fixed-width font."""
        return text.render(self._page())

    def as_html(self) -> str:
        """Return a fragment of HTML that needs no style sheet."""
        return html.render(self._page())

    def as_latex(self, label: str | None = None) -> str:
        """Return a LaTeX table for ``booktabs`` and ``graphicx``, with this label."""
        return latex.render(self._page(), label)

    def as_markdown(self) -> str:
        """Return Markdown with pipe tables, as GitHub and Pandoc read it."""
        return markdown.render(self._page())

    def as_csv(self) -> str:
        """Return CSV with every row, and every digit of the numbers."""
        tables = [replace(t, frame=t.named(self.naming)) for t in self.tables]
        return csv.render(self.title, self._named_facts, tables, self._named_notes)

    def in_full(self) -> "Summary":
        """Return this summary with no limit on the rows that print."""
        return replace(self, tables=[replace(t, max_rows=None) for t in self.tables])

    def __repr__(self) -> str:
        return self.as_text()

    def _repr_html_(self) -> str:
        return self.as_html()

    @property
    def _named_facts(self) -> Facts:
        return [
            (label, self.naming.column(value) if label == "Response" else value)
            for label, value in self.facts
        ]

    @property
    def _named_notes(self) -> list[str]:
        names = (x for t in self.tables for x in t.frame.index.get_level_values(0))
        pooling = self.naming.pooling_notes(names)
        return [*map(self.naming.sentence, self.notes), *pooling]

    def _page(self) -> Page:
        grids = [table.grid(self.naming) for table in self.tables]
        cells = (cell for grid in grids for row in grid.body for cell in row)
        has_stars = any(isinstance(c, Number) and c.endswith("*") for c in cells)
        return Page(
            title=printable(self.title),
            facts=_format_facts(self._named_facts),
            grids=grids,
            notes=[*map(printable, self._named_notes), *[STAR_LEGEND] * has_stars],
        )


class ShortRepr:
    """Gives a class a short repr, in text and HTML, from its `_headline`."""

    # The members that other layers use, but that tab completion should not offer.
    _internal: ClassVar[str] = ""

    def __dir__(self) -> list[str]:
        hidden = " ".join(vars(c).get("_internal", "") for c in type(self).__mro__)
        return sorted(set(super().__dir__()) - set(hidden.split()))

    def _headline(self) -> Facts:
        """Return a few labelled values, which must cost nothing to get."""
        raise NotImplementedError

    def __repr__(self) -> str:
        facts = _format_facts(self._headline())
        listed = "; ".join(f"{label}: {value}" for label, value in facts)
        return f"<{type(self).__name__} | {listed}>"

    def _repr_html_(self) -> str:
        return Summary(title=type(self).__name__, facts=self._headline()).as_html()


def hidden_notes(names: Iterable[Any]) -> list[str]:
    """Return the sentence on any terms that the user keeps out of a table."""
    listed = list(names)
    return [f"Not shown: {listing(listed, len(listed))}."] if listed else []


def _format_facts(facts: Sequence[tuple[str, Any]]) -> list[tuple[str, str]]:
    """Format each value, and leave out those that are None or NaN."""
    cells = []
    for label, value in facts:
        write = format_probability if label.endswith(", p") else format_value
        cells.append((printable(label), printable(write(value))))
    return [(label, cell) for label, cell in cells if cell]
