"""What tables and figures call a design's columns."""

import ast
import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import field, replace
from typing import Any, NamedTuple

import pandas as pd

from robustsparse.data.formula.spelling import (
    SPLINES,
    factors_of,
    find_terms,
    identity,
    outer_call,
    rename_variables,
)
from robustsparse.data.formula.terms import spell_level
from robustsparse.data.layout import Layout, Names, as_list, unknown_name
from robustsparse.data.recipe import Recipe
from robustsparse.records import lazy, record

Labels = Mapping[Any, str] | None

CROSSED = " × "
# What patsy puts after a factor's code: a level, a position, or a polynomial's degree.
_SUFFIX = r"(\[.*?\]|\.[A-Z][a-z]+|\^\d+|)"
_QUOTED = re.compile(r"""(?<!\w)(?:'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*")(?!\w)""")


class Part(NamedTuple):
    """One of the variables that a column multiplies, as it prints."""

    variable: str
    level: str = ""
    reference: str = ""
    is_pooled: bool = False


@record
class Naming:
    """Turns the names in `params` into those that a reader knows.

    Attributes
    ----------
    terms : dict
        The term of each column whose name a formula or a factor made.
    references : dict
        By a factor's code, the level that its dummies are compared with.
    labels : dict
        The user's text for a column, a term, a variable or a (variable, level) pair.
    classes : dict
        The column and the class behind each name that stands for such a pair.
    pooled : list of str
        The codes of the factors of which a fit dropped some levels. Those share the
        reference's coefficient of zero, so the others are not compared with it alone.
    """

    terms: dict[Any, str] = field(default_factory=dict)
    references: dict[str, str] = field(default_factory=dict)
    labels: dict[Any, str] = field(default_factory=dict)
    classes: dict[str, tuple[str, str]] = field(default_factory=dict)
    pooled: list[str] = field(default_factory=list)

    @classmethod
    def of_design(cls, layout: Layout, recipe: Recipe, response: str = "") -> "Naming":
        """Return the naming of a design's columns and of its response."""
        own = slice(recipe.n_columns if recipe.formula or layout.term_labels else 0)
        terms = layout.term_names[layout.term_of[own]]
        pairs = [*zip(layout.names[own], terms, strict=True), (response, response)]
        # The dot brings in columns under their own names, which are not code.
        plain = set(recipe.plain_names)
        coded = {
            name: term
            for name, term in pairs
            if name != term
            or (recipe.formula and name not in plain and re.search("[(:]", name))
        }
        return cls.of_terms(coded, recipe.factor_levels)

    @classmethod
    def of_terms(
        cls, terms: dict[Any, str], levels: Mapping[str, Sequence[Any]]
    ) -> "Naming":
        """Return the naming of some columns, given each factor's levels by its code."""
        suffixes: dict[str, set[str]] = {code: set() for code in levels}
        for name, term in terms.items():
            for code, suffix in _split(name, term, levels):
                suffixes.get(code, set()).add(suffix)
        references = {}
        for code, seen in suffixes.items():
            spelt = map(spell_level, levels[code])
            if len(left := [x for x in spelt if f"[T.{x}]" not in seen]) == 1:
                references[code] = left[0]
        return cls(terms=terms, references=references)

    @classmethod
    def merged(cls, namings: Sequence["Naming"]) -> "Naming":
        """Return one naming for several fits, with the references that they share."""
        references = {k: v for own in namings for k, v in own.references.items()}
        return cls(
            terms={name: term for own in namings for name, term in own.terms.items()},
            references={
                code: level
                for code, level in references.items()
                if all(own.references.get(code, level) == level for own in namings)
            },
            pooled=list(dict.fromkeys(code for own in namings for code in own.pooled)),
        )

    def dropping(self, names: Iterable[Any]) -> "Naming":
        """Return the naming of a fit that holds these columns at zero."""
        terms = {self.terms.get(name) for name in names}
        return replace(self, pooled=[code for code in self.references if code in terms])

    def pooling_notes(self, names: Iterable[Any]) -> list[str]:
        """Return what the rows of any partly selected factors are compared with."""
        terms = {self.terms.get(self.classes.get(name, [name])[0]) for name in names}
        factors = [
            f"'{self.term(code)}' (reference {self.level(code, self.references[code])})"
            if code in self.references
            else f"'{self.term(code)}'"
            for code in self.pooled
            if code in terms
        ]
        if not factors:
            return []
        return [
            f"Partly selected: {', '.join(factors)}. A level's coefficient or ratio is "
            "against the reference and the dropped levels together. Any debiased "
            "estimate, test or interval is against the reference alone."
        ]

    def labelled(self, labels: Labels) -> "Naming":
        """Return the naming with the user's labels."""
        if labels is None:
            return self
        if not isinstance(labels, Mapping | pd.Series):
            raise TypeError(
                "labels must map names to the text to print, such as "
                f'{{"bmi": "Body mass index"}}, but it is a {type(labels).__name__}'
            )
        texts = {name: str(text) for name, text in labels.items()}
        return replace(self, labels={str(k): text for k, text in texts.items()} | texts)

    def hidden(self, hide: Names, columns: Iterable[Any]) -> dict[Any, set[str]]:
        """Return the columns that each name in `hide` stands for, as text.

        A name is that of a column, a term or a variable, as in a model's options.
        """
        if hide is None:
            return {}
        term_of = {str(name): str(self.terms.get(name, name)) for name in columns}
        terms, found = list(dict.fromkeys(term_of.values())), {}
        for name in as_list(hide):
            if str(name) in term_of:
                found[name] = {str(name)}
            elif own := {terms[k] for k in find_terms(name, terms)}:
                found[name] = {key for key, term in term_of.items() if term in own}
            else:
                raise unknown_name("hide", name, terms)
        return found

    def row(self, name: Any) -> tuple[str, str]:
        """Return the heading that a column prints under, if any, and its own text."""
        if name in self.classes:
            column, group = self.classes[name]
            return self.column(column, with_reference=True), group
        parts = self._parts(name)
        levels = CROSSED.join(part.level for part in parts if part.level)
        if not levels or (name in self.labels and self._is_alone(name)):
            return "", self.column(name)
        heading = self._label(self.terms[name])
        heading = heading or CROSSED.join(part.variable for part in parts)
        if len(parts) == 1 and parts[0].is_pooled:
            heading += " (partly selected)"
        elif len(parts) == 1 and parts[0].reference:
            heading += f" (vs {parts[0].reference})"
        return heading, self.labels.get(name, levels)

    def column(self, name: Any, *, with_reference: bool = False) -> str:
        """Return a column's whole name on one line."""
        if name in self.labels:
            return self.labels[name]
        if name in self.classes:
            return f"{self.column(self.classes[name][0])}: {self.classes[name][1]}"
        parts = self._parts(name)
        if label := name in self.terms and self._label(self.terms[name]):
            level = CROSSED.join(part.level for part in parts if part.level)
            parts = [Part(label, level, parts[0].reference * (len(parts) == 1))]
        text = CROSSED.join(": ".join(filter(None, part[:2])) for part in parts)
        if with_reference and len(parts) == 1 and parts[0].reference:
            text += f" vs {parts[0].reference}"
        return text

    def term(self, term: Any) -> str:
        """Return the name of a term, or of a variable."""
        if term not in self._coded_terms:
            return self.labels.get(term, str(term))
        codes = [term] if term in self.references else factors_of(term)
        return self._label(term) or CROSSED.join(map(self.variable, codes))

    def variable(self, code: Any) -> str:
        """Return the name of a variable, given as a formula's code."""
        if label := self._label(code):
            return label
        function, arguments = outer_call(code)
        if function == "C":
            return self.variable(arguments[0])
        if function in SPLINES:
            inner = arguments if function == "te" else arguments[:1]
            names = (self.variable(x).removesuffix(" (spline)") for x in inner)
            return f"{CROSSED.join(names)} (spline)"
        if not (isinstance(code, str) and "(" in code):
            return str(code)
        plain = rename_variables(code, str)
        text = rename_variables(code, lambda name: self.labels.get(name, name))
        if text == plain:
            return text
        # With a label in it, it is no longer code.
        return text[2:-1] if function == "I" else re.sub(r"\bnp\.", "", text)

    def level(self, code: Any, level: str) -> str:
        """Return the name of a factor's level, given as columns' names spell it."""
        inner = code
        while (call := outer_call(inner))[0] == "C":
            inner = call[1][0]
        keys = [(identity(name), level) for name in (code, inner)]
        texts = [self._level_labels.get(key) for key in keys]
        return next(filter(None, texts), _interval(level))

    def sentence(self, text: str) -> str:
        """Return a note with the names that it quotes as they print."""

        def rename(match: re.Match[str]) -> str:
            name = (
                match[0][1:-1] if "\\" not in match[0] else ast.literal_eval(match[0])
            )
            new = self.column(name) if name in self.terms else self.term(name)
            return match[0] if new == name else f"'{new}'"

        return _QUOTED.sub(rename, text) if self.terms or self.labels else text

    def is_basis(self, name: Any) -> bool:
        """Tell whether a column is a piece of a spline, which means nothing alone."""
        codes = factors_of(self.terms[name]) if name in self.terms else []
        return any(outer_call(code)[0] in SPLINES for code in codes)

    def _parts(self, name: Any) -> list[Part]:
        pieces = name in self.terms and _split(name, self.terms[name], self.references)
        if not pieces:
            return [Part(self.labels.get(name, str(name)))]
        return [self._part(code, suffix) for code, suffix in pieces]

    def _part(self, code: str, suffix: str) -> Part:
        variable = self.variable(code)
        level = suffix[1:-1] if suffix.startswith("[") else suffix.lstrip(".")
        if outer_call(code)[0] in SPLINES and level.isdecimal():
            return Part(variable, f"basis {int(level) + 1}")
        if level == "T.True" and self.level(code, "True") == "True":
            return Part(variable)
        if level.startswith("T."):
            is_pooled = code in self.pooled
            reference = None if is_pooled else self.references.get(code)
            against = "" if reference is None else self.level(code, reference)
            level = self.level(code, level[2:]) or "(blank)"
            return Part(variable, level, against, is_pooled)
        if level.startswith("S.") and "Sum" in code:
            return Part(variable, self.level(code, level[2:]), "the mean")
        return Part(variable, level and self.level(code, level))

    def _label(self, term: Any) -> str | None:
        """Return the user's text for a term, however they spelt it."""
        if term in self.labels or not self.labels:
            return self.labels.get(term)
        return self._by_identity.get(identity(term))

    def _is_alone(self, name: Any) -> bool:
        return self._coded_terms[self.terms[name]] == 1

    @lazy
    def _coded_terms(self) -> Counter[str]:
        return Counter(self.terms.values())

    @lazy
    def _by_identity(self) -> dict[frozenset[Any], str]:
        return {identity(name): text for name, text in self.labels.items()}

    @lazy
    def _level_labels(self) -> dict[tuple[frozenset[Any], str], str]:
        pairs = {k: text for k, text in self.labels.items() if isinstance(k, tuple)}
        return {
            (identity(key[0]), spelling): text
            for key, text in pairs.items()
            # Whole numbers with a gap among them are stored as floats.
            for spelling in (str(key[-1]), f"{key[-1]}.0")
        }


def _split(name: Any, term: str, factors: Iterable[str]) -> list[tuple[str, str]]:
    """Return the code and the suffix of each variable in a column's name."""
    codes = [term] if term in factors else factors_of(term)
    # A product leaves out a factor whose main effect the formula lacks.
    pattern = "".join(
        f"(?:(?:^|:)({re.escape(str(code))}){_SUFFIX})?" for code in codes
    )
    match = re.fullmatch(pattern, str(name), re.DOTALL)
    groups = match.groups() if match else ()
    return [pair for pair in zip(groups[::2], groups[1::2], strict=True) if pair[0]]


def _interval(level: str) -> str:
    """Write the levels of `pandas.cut` as pandas prints them."""
    match = re.fullmatch(r"Interval\((\S+), (\S+), closed='(\w+)'\)", level)
    if not match:
        return level
    left = "[" if match[3] in ("left", "both") else "("
    right = "]" if match[3] in ("right", "both") else ")"
    return f"{left}{match[1]}, {match[2]}{right}"
