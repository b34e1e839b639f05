"""What to write in place of R's formula syntax, which Python lacks or misreads."""

import ast
import re
from collections.abc import Container, Sequence
from typing import Any

import numpy as np
import patsy.builtins

from robustsparse.data.messages import count

_FACTOR = "For a factor write C(x)."
_CLUSTERS = (
    'For rows that belong together, pass the option clusters="id", which is a random '
    "intercept in PenalizedMixedLM; for a fixed one of each group, add the term C(id)."
)
_TENSOR = "For a tensor product of splines write te(cr(x, df=4), cr(z, df=4))."
_FROM_R = {
    "Surv": (
        'Put the time alone on the left, as in "time ~ x", and give PenalizedPHReg '
        'the options status="column" and, for delayed entry, entry="column".'
    ),
    "strata": 'Strata are an option of PenalizedPHReg: pass strata="column".',
    "offset": 'An offset is an option of the model: pass offset="column".',
    "factor": _FACTOR,
    "as.factor": _FACTOR,
    "ordered": "For polynomial contrasts of ordered levels write C(x, Poly).",
    "relevel": 'For a reference level write C(x, Treatment("level")).',
    "interaction": "For an interaction write C(a):C(b).",
    "as.numeric": "Write I(x.astype(float)).",
    "scale": "Write standardize(x), or center(x).",
    "poly": "For a polynomial write x + I(x**2), or for a spline bs(x, df=4).",
    "ns": "For a natural spline write cr(x, df=4, constraints='center').",
    "s": "For a spline write bs(x, df=5).",
    "pspline": "For a spline write bs(x, df=5).",
    "ifelse": "Write np.where(condition, a, b).",
    "cut": "Write pd.cut(x, [edges]).",
    "cluster": _CLUSTERS,
    "frailty": _CLUSTERS,
    "Error": _CLUSTERS,
    "ti": _TENSOR,
    "t2": _TENSOR,
    "c": "For a vector write a list, [1, 2].",
    "pmin": "Write np.minimum(a, b).",
    "pmax": "Write np.maximum(a, b).",
    "cbind": 'For counts of successes and failures write "yes + no ~ x".',
}
_CONSTANTS = {
    "TRUE": "True",
    "FALSE": "False",
    "NULL": "None",
    "NA": "np.nan",
    "Inf": "np.inf",
    "pi": "np.pi",
}
# The first pattern that code matches gives the advice.
_NOT_PYTHON = {
    r"%in%": 'For R\'s %in% write x.isin(["a", "b"]), or for nested terms b / a.',
    r"%[/*]?%|%$": "For %% write I(a % b), for %/% I(a // b), and for %*% I(a @ b).",
    r"&&|\|\|": "For R's && and || write I(a & b) and I(a | b).",
    r"!(?!=)": "For R's ! write I(~flag), or compare: I(x == 0).",
    r"\$": 'For R\'s frame$x write x alone, or frame["x"].',
    r"`": 'For a name in backticks write Q("body weight").',
    r"\[\s*,": "For R's X[, 1] write X[:, 0].",
    r"\bis\.na\(": "Rows with gaps leave first, so add a column that marks the gaps.",
}
BAR_ADVICE = (
    "A formula here has no |, so no random effects such as (1 | id) and no absorbed "
    f"effects such as y ~ x | id. {_CLUSTERS} For either of two conditions write "
    "I(a | b)."
)


class DialectError(ValueError):
    """Code that runs in Python, but would not do what it does in R."""


def equivalent(function: str) -> str:
    """Return a sentence on what to write for a function that we lack, if any."""
    if function in _FROM_R:
        return f" {_FROM_R[function]}"
    return f" Did you mean np.{function}?" if hasattr(np, function) else ""


def constant_equivalent(name: Any) -> str:
    """Return a sentence on what to write for one of R's constants, if it is one."""
    return f" For R's {name} write {_CONSTANTS[name]}." if name in _CONSTANTS else ""


def syntax_equivalent(code: str) -> str:
    """Return a sentence on what to write for code that is not Python, if it is R."""
    if code.startswith("as.") and (hint := equivalent(code.split("(")[0])):
        return hint
    bare = re.sub(r"\"[^\"]*\"|'[^']*'", "", code)
    return next((f" {a}" for p, a in _NOT_PYTHON.items() if re.search(p, bare)), "")


def refuse_misreadings(code: str, columns: Container[Any]) -> None:
    """Raise for Python code that an R user would read in another way."""
    for node in ast.walk(ast.parse(f"({code})", mode="eval")):
        if isinstance(node, ast.Attribute) and (name := ast.unparse(node)) in columns:
            raise ValueError(
                f'In {code}, the name {name!r} needs quoting: Q("{name}").'
            )
        if isinstance(node, ast.Compare) and _swallows_logic(node):
            raise ValueError(
                f"In {code}, & and | would act before the comparison. Put each "
                "comparison in brackets, as in I((a > 1) & (b < 2))."
            )


def _swallows_logic(node: ast.Compare) -> bool:
    """Tell whether a side of a comparison is & or |, with no brackets round it."""
    first, *middle, last = node.left, *node.comparators
    bare = [first] * (first.col_offset == node.col_offset)
    bare += [last] * (last.end_col_offset == node.end_col_offset)
    operators = (getattr(side, "op", None) for side in bare + middle)
    return any(isinstance(op, ast.BitAnd | ast.BitOr) for op in operators)


def refuse_misread_operands(symbol: str, left: Any, right: Any) -> None:
    """Raise where +, & or | would give other values than in R."""
    kinds = {
        getattr(getattr(side, "dtype", None), "kind", None) for side in (left, right)
    }
    if symbol == "+" and kinds == {"b"}:
        raise DialectError(
            "In Python the sum of two booleans is their logical or. To count them "
            "write I(1 * a + b), and for either of them I(a | b)."
        )
    if symbol == "+" or kinds.isdisjoint("iuf"):
        return
    is_bit_mask = symbol == "&" and None in kinds
    if not (is_bit_mask or all(np.isin(side, (0, 1)).all() for side in (left, right))):
        raise DialectError(
            f"On numbers, Python's {symbol} works bit by bit. For a condition write "
            f"I((a != 0) {symbol} (b != 0)); for the bits, use np.bitwise_and or "
            "np.bitwise_or."
        )


def refuse_misread_call(function: Any, args: Sequence[Any]) -> None:
    """Raise where a function would take R's arguments, but for something else."""
    if function is patsy.builtins.te and all(np.ndim(arg) == 1 for arg in args):
        raise DialectError(f"It would only multiply its columns. {_TENSOR}")
    if isinstance(function, np.ufunc) and len(args) > function.nin:
        raise DialectError(
            f"np.{function.__name__} takes {count(function.nin, 'input')}, and would "
            "overwrite the next argument with its result."
        )
