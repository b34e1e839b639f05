"""Reading the names of terms: the variables that they use, however they are spaced."""

import ast
import re
from collections.abc import Callable, Sequence
from typing import Any

from robustsparse.data.formula.expressions import PROVIDED, parse
from robustsparse.data.formula.syntax import TermParser, split_formula

SPLINES = ("bs", "cr", "cc", "te")


def factors_of(term: Any) -> list[Any]:
    """Return the code of each factor that a term crosses."""
    try:
        pieces = split_formula(f"y ~ {term}")[1] if ":" in str(term) else []
    except ValueError:
        return [term]
    return pieces[::2] if set(pieces[1::2]) == {":"} else [term]


def find_terms(name: Any, terms: Sequence[Any]) -> list[int]:
    """Return the positions of the terms that a name means; none if it is unknown.

    It is a piece of a formula, in any spacing and order, or else a variable, which
    means the terms that use no other.
    """
    if not isinstance(name, str):
        return []
    # Only a term that shares a word with the name is worth parsing.
    words = re.findall(r"\w+", name) or [name]
    near = {k: t for k, t in enumerate(terms) if any(w in str(t) for w in words)}
    known = {identity(term): k for k, term in near.items()}
    known |= {frozenset([term]): k for k, term in near.items()}
    for asked in ([frozenset([name])], _expand(name)):
        if asked and all(term in known for term in asked):
            return [known[term] for term in asked]
    return [k for k, term in near.items() if _uses_only(term, _canonical(name))]


def identity(term: Any) -> frozenset[Any]:
    """Return what is the same for every spelling of a term."""
    return frozenset(map(_canonical, factors_of(term)))


def outer_call(code: Any) -> tuple[str, list[str]]:
    """Return the name of the function that some code calls last, and its arguments."""
    match _tree(code):
        case ast.Call(func=ast.Name(id=function), args=[_, *_] as arguments):
            return function, [ast.get_source_segment(code, a) or "" for a in arguments]
    return "", []


def rename_variables(code: str, rename: Callable[[str], str]) -> str:
    """Return code with each variable, bare or in ``Q``, under another name."""

    def replace(match: re.Match[str]) -> str:
        if match["quoted"]:
            return rename(ast.literal_eval(match["quoted"]))
        return rename(match["bare"]) if match["bare"] else match[0]

    text = r"""(?:"(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*')"""
    bare = r"(?<![\w.])(?P<bare>[^\W\d]\w*)(?![\w(]|=[^=])"
    return re.sub(rf"\bQ\((?P<quoted>{text})\)|{text}|{bare}", replace, code)


def _tree(code: Any) -> ast.expr | None:
    try:
        return ast.parse(code, mode="eval").body if "(" in str(code) else None
    except (SyntaxError, ValueError, TypeError):
        return None


def _canonical(code: Any) -> Any:
    """Return a factor's code in one spacing, or the name that it quotes."""
    match tree := _tree(code):
        case ast.Call(func=ast.Name(id="Q"), args=[ast.Constant(value=name)]):
            return name
    return code if tree is None else ast.unparse(tree)


def _expand(text: str) -> list[frozenset[Any]]:
    """Return the identity of each term in a piece of a formula, such as ``a * b``."""
    try:
        pieces = split_formula(f"y ~ {text}")[1]
        terms, _ = TermParser(pieces, _canonical, list, 1).run()
    except ValueError:
        return []
    return list(map(frozenset, terms))


def _uses_only(term: Any, variable: Any) -> bool:
    used = set()
    for code in factors_of(term):
        if _tree(code) is None:
            used.add(code)
            continue
        try:
            mentions = parse(code).mentions
        except ValueError:  # A column's own name, which only looks like code.
            return False
        names = {m.name for m in mentions if not (m.called or m.in_keyword)}
        used |= {name for name in names if name == variable or name not in PROVIDED}
    return used == {variable}
