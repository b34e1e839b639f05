"""The Python code inside a formula: what it refers to, and what it learns."""

import ast
import builtins
import operator
import re
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import lru_cache
from types import CodeType
from typing import Any

import numpy as np
import patsy
import patsy.builtins

from robustsparse.data.formula.dialect import (
    DialectError,
    refuse_misread_call,
    refuse_misread_operands,
)
from robustsparse.data.formula.splines import extrapolate, separate_knots
from robustsparse.data.formula.syntax import CARET_ADVICE
from robustsparse.data.internals import new_transform

# Called by these names, they are always ours, whatever else has the name.
_RESERVED = {"C": patsy.builtins.C, "I": patsy.builtins.I}
PROVIDED: dict[str, Any] = {
    **vars(builtins),
    **{name: getattr(patsy.builtins, name) for name in patsy.builtins.__all__},
    "np": np,
}
_WATCHED = {ast.Add: "+", ast.BitAnd: "&", ast.BitOr: "|"}
_OPERATORS = {"+": operator.add, "&": operator.and_, "|": operator.or_}
_ELEMENTWISE = re.compile(
    r"(C|I|np\.(log|log1p|sqrt|exp)|center|standardize|bs|cr|cc)\([\w\s*/+\-,=]*\)"
)


@dataclass(frozen=True)
class FreeName:
    """A name in an expression, and how it is used."""

    name: Any
    called: bool = False
    quoted: bool = False
    in_keyword: bool = False


@dataclass(frozen=True)
class CompiledCode:
    """Compiled code, in which the i-th mention has become the variable ``_i``."""

    text: str
    program: CodeType
    mentions: tuple[FreeName, ...]
    is_lookup: bool
    multiplies: bool


class _Rewriter(ast.NodeTransformer):
    """Numbers the free names, and routes each call through ``_call``.

    The operators that R reads otherwise go through ``_operate``.
    """

    def __init__(self, source: str, tree: ast.AST) -> None:
        self.source = source
        self.mentions: list[FreeName] = []
        self.in_keyword = False
        self.bound = {
            node.arg if isinstance(node, ast.arg) else node.id
            for node in ast.walk(tree)
            if isinstance(node, ast.arg)
            or (isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store))
        }

    def mention(self, name: Any, *, called: bool = False, quoted: bool = False) -> Any:
        self.mentions.append(FreeName(name, called, quoted, self.in_keyword))
        return ast.Name(f"_{len(self.mentions) - 1}", ast.Load())

    def visit_Name(self, node: ast.Name, called: bool = False) -> Any:
        if node.id in self.bound:
            return node
        # Python normalises identifiers: it would turn a micro sign into a mu.
        plain = self.source.isascii()
        name = node.id if plain else ast.get_source_segment(self.source, node)
        return self.mention(name, called=called)

    def visit_keyword(self, node: ast.keyword) -> Any:
        outer, self.in_keyword = self.in_keyword, True
        self.generic_visit(node)
        self.in_keyword = outer
        return node

    def visit_BinOp(self, node: ast.BinOp) -> Any:
        node.left, node.right = self.visit(node.left), self.visit(node.right)
        if type(node.op) not in _WATCHED:
            return node
        operands = [ast.Constant(_WATCHED[type(node.op)]), node.left, node.right]
        return ast.Call(ast.Name("_operate", ast.Load()), operands, [])

    def visit_Call(self, node: ast.Call) -> Any:
        if not isinstance(node.func, ast.Name):
            function = self.visit(node.func)
        elif node.func.id == "Q":
            if len(node.args) != 1 or not isinstance(node.args[0], ast.Constant):
                raise ValueError(f'In {self.source}, Q takes a quoted name: Q("a b").')
            return self.mention(node.args[0].value, quoted=True)
        elif node.func.id in _RESERVED:
            function = node.func
        else:
            function = self.visit_Name(node.func, called=True)
        return ast.Call(
            ast.Name("_call", ast.Load()),
            [function, *map(self.visit, node.args)],
            [self.visit(keyword) for keyword in node.keywords],
        )


@lru_cache(maxsize=1024)
def parse(code: str) -> CompiledCode:
    """Compile one factor's code. Raises SyntaxError if it is not Python."""
    tree = ast.parse(source := f"({code})", mode="eval")
    operators = {type(node) for node in ast.walk(tree)}
    if ast.BitXor in operators:
        raise ValueError(f"Cannot use {code}. {CARET_ADVICE}")
    rewriter = _Rewriter(source, tree)
    tree = ast.fix_missing_locations(rewriter.visit(tree))
    return CompiledCode(
        text=patsy.EvalFactor(code).name(),
        program=compile(tree, "<formula>", "eval"),
        mentions=tuple(rewriter.mentions),
        is_lookup=isinstance(tree.body, ast.Name),
        multiplies=bool(operators & {ast.Mult, ast.Pow}) and not code.startswith("C("),
    )


@dataclass
class Expression:
    """Code bound to its inputs.

    Attributes
    ----------
    code : str
        The code, spaced as patsy spaces it.
    inputs : dict
        For each mention of per-row data, by position, the name of that data.
    constants : dict
        For each mention of any other variable of the caller's, its value.
    learned : list of dict
        The state of each stateful transform, such as a spline, in calling order.
    """

    code: str
    inputs: dict[int, Any]
    constants: dict[int, Any]
    learned: list[dict[str, Any]] = field(default_factory=list)

    @property
    def is_elementwise(self) -> bool:
        """Whether the code plainly treats each row on its own."""
        return not self.constants and bool(_ELEMENTWISE.fullmatch(self.code))

    def evaluate(self, read: Callable[[Any], Any], *, learn: bool = False) -> Any:
        """Run the code on the data that `read` gives by name."""
        parsed = parse(self.code)

        def operate(symbol: str, left: Any, right: Any) -> Any:
            if learn:  # A saved fit keeps the meaning that it was fitted with.
                refuse_misread_operands(symbol, left, right)
            return _OPERATORS[symbol](left, right)

        scope = {**_RESERVED, "_call": self._caller(learn), "_operate": operate}
        for i, mention in enumerate(parsed.mentions):
            if i in self.inputs:
                value = read(self.inputs[i])
                # Products of integers overflow in silence.
                if parsed.multiplies and getattr(value, "dtype", None) == np.int64:
                    value = value.astype(float)
            else:
                value = self.constants.get(i, PROVIDED.get(mention.name))
            scope[f"_{i}"] = value
        try:
            with np.errstate(all="ignore"):
                return eval(parsed.program, scope)
        except DialectError as error:
            raise ValueError(f"Cannot use {self.code}. {error}") from None
        except Exception as error:
            raise ValueError(
                f"Cannot evaluate {self.code}: {type(error).__name__}: {error}"
            ) from error

    def forget(self, value: Any) -> None:
        """Drop a caller's variable that has done its work."""
        self.constants = {
            i: None if constant is value else constant
            for i, constant in self.constants.items()
        }

    def _caller(self, learn: bool) -> Callable[..., Any]:
        """Return what makes the code's calls, keeping its transforms' state."""
        states = iter(self.learned)

        def call(function: Any, /, *args: Any, **kwargs: Any) -> Any:
            if learn:
                refuse_misread_call(function, args)
            if (transform := new_transform(function)) is None:
                return function(*args, **kwargs)
            if learn:
                transform.memorize_chunk(*args, **kwargs)
                transform.memorize_finish()
                if function is patsy.bs:
                    separate_knots(vars(transform), *args, **kwargs)
                self.learned.append(vars(transform))
            else:
                transform.__dict__ = dict(next(states))
                if function is patsy.bs:
                    return extrapolate(transform, self.code, *args, **kwargs)
            return transform.transform(*args, **kwargs)

        return call
