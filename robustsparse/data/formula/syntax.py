"""The algebra of formulas: patsy's, with R's dot and without recursion over sums.

A factor is whatever hashable key the caller's `resolve` gives for a piece of
Python code. A term is a tuple of factors, and equals any reordering of itself.
"""

import math
import re
from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass, field

from robustsparse.data.formula.dialect import BAR_ADVICE
from robustsparse.runtime.memory import require_room

Term = tuple[Hashable, ...]
Terms = dict[frozenset[Hashable], Term]

_STRING = r'"(?:[^"\\]|\\.)*"' + r"|'(?:[^'\\]|\\.)*'"
_STRING_OR_COMMENT = re.compile(rf"({_STRING})|#.*")
_TOKEN = re.compile(rf"{_STRING}|\d+\.?\d*[eE][-+]\d+|\w+|\*\*|//|\S")
_PRECEDENCE = {"+": 1, "-": 1, "*": 2, "/": 2, ":": 3, "**": 4}
_SEPARATORS = {*_PRECEDENCE, "~", ")"}
_NESTING = {"(": 1, "[": 1, "{": 1, ")": -1, "]": -1, "}": -1}
_NUMBER = re.compile(r"(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?")

CARET_ADVICE = "In Python ^ is exclusive or: write ** for a power, as in I(x**2)."


def split_formula(formula: str) -> tuple[list[str], list[str]]:
    """Return the code of each response, and the right side as operators and code."""
    pieces = _pieces(_STRING_OR_COMMENT.sub(r"\1", formula))
    if pieces.count("~") != 1 or pieces[0] == "~":
        raise ValueError(
            f"A formula has the form 'response ~ terms', but this is {formula[:80]!r}."
        )
    tilde = pieces.index("~")
    left = pieces[:tilde]
    while left[0] == "(" and left[-1] == ")" and len(left) > 2:
        left = left[1:-1]
    responses = left[::2] if len(left) == 3 and left[1] == "+" else left[:1]
    if len(left) > 2 * len(responses) - 1 or {*_SEPARATORS, "(", "."} & {*responses}:
        raise ValueError(
            f"The response must be one column, but it is {' '.join(pieces[:tilde])!r}. "
            'Wrap arithmetic in I(...), and an awkward name in Q("...").'
        )
    return responses, pieces[tilde + 1 :]


def _pieces(formula: str) -> list[str]:
    """Cut a formula into its own operators and the Python code between them."""
    pieces = []
    start, depth = None, 0
    for match in _TOKEN.finditer(formula):
        token = match.group()
        if depth == 0 and token == "|":
            raise ValueError(BAR_ADVICE)
        if depth == 0 and (token in _SEPARATORS or (token == "(" and start is None)):
            if start is not None:
                pieces.append(formula[start : match.start()].rstrip())
            pieces.append(token)
            start = None
        else:
            start = match.start() if start is None else start
            depth += _NESTING.get(token, 0)
    if start is not None:
        if depth:
            raise ValueError(f"Unbalanced brackets in {formula[start:][:80]!r}.")
        pieces.append(formula[start:].rstrip())
    return pieces


@dataclass
class _Sum:
    """Terms, with what they say of the intercept: add, remove or nothing."""

    terms: Terms = field(default_factory=dict)
    intercept: bool | None = None
    number: str | None = None


class TermParser:
    """Expands the right side of a formula into terms."""

    def __init__(
        self,
        pieces: list[str],
        resolve: Callable[[str], Hashable],
        dot: Callable[[], Iterable[Hashable]],
        n_rows: int,
    ) -> None:
        self._ahead = pieces[::-1]
        self._resolve, self._dot, self._n_rows = resolve, dot, n_rows

    def run(self) -> tuple[list[Term], bool]:
        """Return the terms in order, and whether there is an intercept."""
        total = _no_number(self._expression(1))
        if self._ahead:
            raise self._unexpected(self._ahead[-1], "an operator")
        return list(total.terms.values()), total.intercept is not False

    def _expression(self, precedence: int) -> _Sum:
        left = self._operand()
        while self._ahead and _PRECEDENCE.get(self._ahead[-1], 0) >= precedence:
            operator = self._ahead.pop()
            operands = [self._expression(_PRECEDENCE[operator] + 1)]
            if operator == "*":
                while self._ahead[-1:] == ["*"]:
                    self._ahead.pop()
                    operands.append(self._expression(_PRECEDENCE[operator] + 1))
                self._foresee_product([left, *operands])
            for right in operands:
                left = self._apply(operator, _no_number(left), right)
        return left

    def _foresee_product(self, operands: list[_Sum]) -> None:
        """Refuse a * b * c ... at once, as it doubles with each new factor."""
        seen: set[Hashable] = set()
        size = 1
        for operand in operands:
            size *= 1 + sum(seen.isdisjoint(key) for key in operand.terms)
            seen.update(*operand.terms)
            require_room(self._n_rows, size - 1, "The product of terms")

    def _operand(self) -> _Sum:
        piece = self._ahead.pop() if self._ahead else None
        if piece == "(":
            inner = self._expression(1)
            closing = self._ahead.pop() if self._ahead else None
            if closing != ")":
                raise self._unexpected(closing, "')'")
            return inner
        if piece in ("+", "-"):
            operand = _no_number(self._expression(2))
            if piece == "+":
                return _Sum(operand.terms, operand.intercept)
            if operand.number is None:
                raise ValueError("A leading minus in a formula applies only to 0 or 1.")
            return _Sum(intercept=operand.number == "0")
        if piece is None or piece in _SEPARATORS:
            raise self._unexpected(piece, "a term")
        if piece == ".":
            return _Sum({frozenset((factor,)): (factor,) for factor in self._dot()})
        if _NUMBER.fullmatch(piece):
            return _Sum(intercept=piece != "0", number=piece)
        term = (self._resolve(piece),)
        return _Sum({frozenset(term): term})

    def _apply(self, operator: str, left: _Sum, right: _Sum) -> _Sum:
        if operator == "**":
            return _Sum(self._power(_crossable(left), right.number))
        terms, right = left.terms, _no_number(right)
        if operator == "+":
            _extend(terms, right.terms.values())
            decides = right.intercept or right.number == "0"
            return _Sum(terms, right.intercept if decides else left.intercept)
        if operator == "-":
            for key in right.terms:
                terms.pop(key, None)
            decides = right.intercept or right.number == "0"
            return _Sum(terms, not right.intercept if decides else left.intercept)
        terms, others = _crossable(left), _crossable(right)
        if operator == "/":
            nest = tuple(factor for term in terms.values() for factor in term)
            crossed = self._cross({frozenset(nest): nest}, others)
            return _Sum(_extend(terms, crossed.values()))
        crossed = self._cross(terms, others)
        if operator == ":":
            return _Sum(crossed)
        return _Sum(_extend(terms, [*others.values(), *crossed.values()]))

    def _cross(self, left: Terms, right: Terms) -> Terms:
        mirrored = math.comb(len(left.keys() & right.keys()), 2)
        require_room(self._n_rows, len(left) * len(right) - mirrored, "The interaction")
        return _products(left, right)

    def _power(self, base: Terms, exponent: str | None) -> Terms:
        if exponent is None or not exponent.isdecimal() or int(exponent) < 1:
            raise ValueError(
                "In a formula ** takes a positive integer, and crosses terms. For the "
                "power of a number write I(x**0.5)."
            )
        order = min(int(exponent), len(base))
        cross: Callable[[Terms, Terms], Terms] = self._cross
        if all(len(term) == 1 for term in base.values()):  # the count is known
            size = 0
            for k in range(1, order + 1):
                size += math.comb(len(base), k)
                require_room(self._n_rows, size, f"Crossing {k} terms at a time")
            cross = _products
        total, highest = dict(base), base
        for _ in range(order - 1):
            highest = cross(base, highest)
            _extend(total, highest.values())
        return total

    @staticmethod
    def _unexpected(piece: str | None, expected: str) -> ValueError:
        found = "ends" if piece is None else f"has {piece!r}"
        advice = f" {CARET_ADVICE}" if piece and piece.startswith("^") else ""
        return ValueError(f"The formula {found} where {expected} should be.{advice}")


def _extend(terms: Terms, more: Iterable[Term]) -> Terms:
    for term in more:
        terms.setdefault(frozenset(term), term)
    return terms


def _products(left: Terms, right: Terms) -> Terms:
    pairs = (a + b for a in left.values() for b in right.values())
    return _extend({}, (tuple(dict.fromkeys(pair)) for pair in pairs))


def _no_number(operand: _Sum) -> _Sum:
    if operand.number not in (None, "0", "1"):
        raise ValueError(
            f"The number {operand.number} cannot be a term of a formula. Wrap "
            f'arithmetic in I(...); for a column so named write Q("{operand.number}").'
        )
    return operand


def _crossable(operand: _Sum) -> Terms:
    if operand.intercept:
        raise ValueError(
            "The intercept, 1, cannot be part of an interaction. Wrap arithmetic in "
            "I(...)."
        )
    return operand.terms
