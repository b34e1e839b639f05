"""Reading a formula against a table: its response, variables and terms."""

import copy
import keyword
from collections.abc import Hashable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from robustsparse.data.formula.dialect import (
    constant_equivalent,
    equivalent,
    refuse_misreadings,
    syntax_equivalent,
)
from robustsparse.data.formula.expressions import PROVIDED, Expression, FreeName, parse
from robustsparse.data.formula.factors import Factor
from robustsparse.data.formula.syntax import TermParser, split_formula
from robustsparse.data.frames import convert
from robustsparse.data.messages import listing, near_match, show
from robustsparse.data.table import ModelFrame


@dataclass(frozen=True)
class Formula:
    """A formula, standing in for `endog` while its data stands in for `exog`."""

    text: str
    variables: Mapping[str, Any]
    subset: Any = None
    genotypes: Any = None


class ParsedFormula:
    """What a formula means for one table.

    A column of the frame is known by its position, and any other factor by its
    code.

    Attributes
    ----------
    responses : list of Factor
        One, or the successes and failures of ``yes + no ~ x``.
    terms : list of tuple
        The factors of each term, in the order written.
    intercept : bool
    implicit : set of int
        The columns that only the dot brought in.
    """

    def __init__(
        self, formula: Formula, table: ModelFrame, reserved: Iterable[Any]
    ) -> None:
        self._variables, self._table = formula.variables, table
        self._spellings: dict[Hashable, str] = {}
        self._factors: dict[Hashable, Factor] = {}
        self.implicit: set[int] = set()
        with self._advising_quotes(formula.text):
            left, right = split_formula(formula.text)
        self._has_dot = "." in right
        responses = [self._resolve(code) for code in left]
        self.responses = [self.factor(key) for key in responses]
        self.response_inputs = {n for factor in self.responses for n in factor.inputs}
        self._not_in_dot = {*self.response_inputs, *reserved}
        with self._advising_quotes(formula.text):
            parser = TermParser(right, self._resolve, self._dot, table.rows.n)
            self.terms, self.intercept = parser.run()
        self.implicit.difference_update(self._spellings)
        for response in responses:
            self._refuse_response_on_right(response)

    def spelling(self, key: Any) -> Any:
        """Return what a factor is called in the names of columns."""
        return self._spellings.get(key) or self._table.labels[key]

    def factor(self, key: Any) -> Factor:
        """Return the factor for a key."""
        if isinstance(key, int):
            return Factor(str(self.spelling(key)), column=self._table.labels[key])
        return self._factors[key]

    def withholds(self, label: Any) -> bool:
        """Tell whether a dot left out a column of which the formula says nothing."""
        position = self._table.position.get(label)
        mentioned = position in self._spellings or any(
            label in factor.inputs for factor in self._factors.values()
        )
        return self._has_dot and position is not None and not mentioned

    def _dot(self) -> list[int]:
        labels, skip = self._table.labels, self._not_in_dot
        positions = [j for j, label in enumerate(labels) if label not in skip]
        self.implicit.update(positions)
        return positions

    def _resolve(self, code: str) -> Hashable:
        position = self._table.position
        if code in position and _is_bare(code):
            self._spellings.setdefault(position[code], code)
            return position[code]
        if code in position and "(" not in code:
            raise ValueError(f"The name {code!r} needs quoting: write {_quote(code)}.")
        try:
            parsed = parse(code)
        except SyntaxError as error:
            if hint := syntax_equivalent(code):
                raise ValueError(f"{code} is R's, not Python's.{hint}") from None
            raise ValueError(
                f"Cannot read {code!r} in the formula ({error.msg}). A name that is "
                f'not a Python identifier goes in Q("...").'
                f"{near_match(code, self._table.labels)}"
            ) from None
        if parsed.is_lookup and parsed.mentions[0].name in position:
            key: Hashable = position[parsed.mentions[0].name]
        elif (key := parsed.text) not in self._factors:
            refuse_misreadings(parsed.text, position)
            expression = Expression(parsed.text, {}, {})
            for i, mention in enumerate(parsed.mentions):
                self._bind(expression, i, mention)
            if not expression.inputs:
                raise self._unknown(
                    parsed.mentions[0].name if parsed.is_lookup else code
                )
            self._factors[key] = Factor(parsed.text, expression=expression)
        self._spellings.setdefault(key, parsed.text)
        return key

    def _bind(self, expression: Expression, i: int, mention: FreeName) -> None:
        """Tie a name to a column, a variable of the caller's or a built-in."""
        name, table = mention.name, self._table
        if name in table and not mention.called:
            expression.inputs[i] = name
        elif name in self._variables and (
            not mention.called
            or callable(self._variables[name])
            or name not in PROVIDED
        ):
            value = convert(self._variables[name], table.rows.index)
            if not mention.in_keyword and _has_rows(value, table.rows.n):
                table.add(name, value)
                expression.inputs[i] = name
            else:
                expression.constants[i] = _snapshot(value)
        elif mention.called and name not in PROVIDED:
            hint = equivalent(name)
            raise ValueError(f"The formula calls an unknown function, {name}.{hint}")
        elif mention.quoted or name not in PROVIDED:
            raise self._unknown(name)

    def _unknown(self, name: Any) -> ValueError:
        labels = self._table.labels
        hint = constant_equivalent(name) or near_match(name, labels)
        if not hint and len(labels) == 1:
            hint = f" Its only column is {show(labels[0])}: check the separator."
        elif not hint and labels:
            hint = f" Its columns are {listing(labels)}."
        return ValueError(
            f"The formula uses {show(name)}, which is neither a column of the data nor "
            f"a variable with one value for each of its {self._table.rows.n:,} rows."
            f"{hint}"
        )

    @contextmanager
    def _advising_quotes(self, text: str) -> Iterator[None]:
        try:
            yield
        except ValueError as error:
            if hint := self._quoting_hint(text, str(error)):
                raise type(error)(f"{error} {hint}") from None
            raise

    def _quoting_hint(self, text: str, said: str) -> str:
        """Advise quoting for a column whose awkward name stands bare in the text."""
        for label in self._table.labels:
            awkward = isinstance(label, str) and len(label) > 1 and not _is_bare(label)
            if awkward and label in text and not any(q + label in text for q in "'\""):
                advice = f"For the column {label!r} write {_quote(label)}."
                return "" if _quote(label) in said else advice
        return ""

    def _refuse_response_on_right(self, response: Hashable) -> None:
        used = {key for term in self.terms for key in term}
        inputs = self.response_inputs
        clash = response in used
        # A response made of several columns, like a change, may be adjusted for one.
        if len(inputs) == 1:
            (name,) = inputs
            clash |= self._table.position.get(name, -1) in used or any(
                name in factor.inputs and name in self._table.position
                for key, factor in self._factors.items()
                if key in used
            )
        if clash:
            raise ValueError(
                f"The response, {self.factor(response).name}, is also used on the "
                "right side of the formula. Remove it there."
            )


def as_written(label: Any) -> str:
    """Return how a formula refers to a column."""
    if not isinstance(label, str):
        return f"Q({show(label)})"
    return label if _is_bare(label) else _quote(label)


def _is_bare(name: str) -> bool:
    return name.isidentifier() and not keyword.iskeyword(name)


def _quote(name: str) -> str:
    return f"Q({name!r})" if '"' in name or "\\" in name else f'Q("{name}")'


def _has_rows(value: Any, n: int) -> bool:
    sized = list | tuple | range | pd.Series | pd.DataFrame | pd.Index | pd.Categorical
    is_array = isinstance(value, np.ndarray) and value.ndim > 0
    return (is_array or isinstance(value, sized)) and len(value) == n


def _snapshot(value: Any) -> Any:
    """Copy a caller's container, so that later edits do not reach predictions."""
    holds = isinstance(value, list | set | Mapping) or hasattr(value, "__array__")
    return copy.copy(value) if holds and not callable(value) else value
