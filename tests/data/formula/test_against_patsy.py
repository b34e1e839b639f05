"""Seeded random formulas give patsy's columns, or fail where patsy fails."""

import pickle
import random

import numpy as np
import pandas as pd
import patsy
import pytest
from numpy.testing import assert_allclose

from tests.data.support import columns, fit, new_columns

ATOMS = [
    *("a", "b", "k", "g", "h", "t") * 3,
    *("np.log(b)", "I(a**2)", "I( a+b )", "center(a)", "standardize(center(b))"),
    *("bs(b, df=4)", "cr(a, df=3)", "cc(b,df=3)", "te(cr(a, df=3), cr(b, df=3))"),
    *("C(k)", "C(k, Sum)", "C(g, Treatment('q'))", "C(h, Poly)", "C(k,Helmert)"),
    *("C(g, levels=['r', 'p', 'q'])", "C(t, Diff)", "C(g, [[1, 0], [2, 1], [0, 3]])"),
    *('Q("odd name")', "a > 1e-1", "k // 2", "g == 'a + (b'", "pd.cut(b, [0, 2, 9])"),
    *("np.c_[a, b]", "0", "1"),
]
OPERATORS = [*["+"] * 7, "-", "-", "*", "*", ":", ":", ":", "/"]
NOISE = [
    "+",
    "-",
    "*",
    ":",
    "**",
    "~",
    "(",
    ")",
    "[",
    "2",
    "1",
    "-1",
    "z",
    ",",
    "'",
    "a",
]


@pytest.fixture
def frame(data):
    rng = np.random.default_rng(1)
    order = pd.Categorical(rng.choice(["lo", "hi"], len(data)), ["lo", "hi"])
    return data.assign(h=order, **{"odd name": rng.normal(size=len(data))})


def random_terms(rng, depth, atoms):
    if depth == 0 or rng.random() < 0.15:
        return rng.choice(atoms)
    left, right = (random_terms(rng, depth - 1, atoms) for _ in range(2))
    space = rng.choice(["", " "])
    text = f"{left}{space}{rng.choice(OPERATORS)}{space}{right}"
    return rng.choice([text, text, text, f"({text})", f"({text})", f"({text})**2"])


def compare(formula, frame, spelled_out=None):
    """Check one formula against patsy, and return whether it was valid."""
    try:
        _, expected = patsy.dmatrices(spelled_out or formula, frame)
    except Exception:
        expected = None
    if expected is None or not expected.shape[1]:
        with pytest.raises((ValueError, TypeError), match=r"\w+ \w+ \w+"):
            fit(formula, frame)
        return False
    model, info = fit(formula, frame), expected.design_info
    layout = model.design.layout
    slopes = layout.slope_positions
    assert model.exog_names == info.column_names, formula
    assert_allclose(columns(model), expected[:, slopes], atol=1e-12, err_msg=formula)
    for term, name in enumerate(layout.term_names):
        span = np.arange(expected.shape[1])[info.term_name_slices[name]]
        assert slopes[layout.term_of == term].tolist() == span.tolist(), formula
    revived = pickle.loads(pickle.dumps(model))
    again = new_columns(revived, frame.iloc[3:8, ::-1])
    assert_allclose(again, expected[3:8, slopes], atol=1e-12, err_msg=formula)
    return True


@pytest.mark.parametrize("atom", sorted(set(ATOMS) - {"0"}))
def test_each_kind_of_factor(atom, frame):
    assert compare(f"y ~ {atom}", frame)


@pytest.mark.parametrize("seed", range(2))
def test_random_formulas(seed, frame):
    rng = random.Random(seed)
    endings = ["", "", " - 1", " + 0"]
    valid = sum(
        compare(f"y ~ {random_terms(rng, 2, ATOMS)}{rng.choice(endings)}", frame)
        for _ in range(40)
    )
    assert valid > 25


def test_random_algebra_with_the_dot(frame):
    rng, frame = random.Random(3), frame[["a", "y", "g", "t"]]
    formulas = [random_terms(rng, 3, [*"agt.agt.01"]) for _ in range(80)]
    formulas = [f for f in formulas if not any(d in f for d in ("0.", "1.", "2."))]
    valid = sum(
        compare(f"y ~ {f}", frame, f"y ~ {f.replace('.', '(a + g + t)')}")
        for f in formulas
    )
    assert valid > 25


@pytest.mark.parametrize("seed", range(2))
def test_damaged_formulas(seed, frame):
    rng, outcomes = random.Random(seed), set()
    for _ in range(100):
        pieces = rng.choice(["a + g * ( b - 1 )", "( a + t ) ** 2 / g : a"]).split()
        at = rng.randrange(len(pieces))
        pieces[at : at + rng.randrange(3)] = rng.choices(NOISE, k=rng.randrange(3))
        # patsy never evaluates a subtracted term, where we refuse an unknown one.
        if "-" not in pieces or pieces[-3:] == ["-", "1", ")"]:
            outcomes.add(compare(f"y ~ {' '.join(pieces)}", frame))
    assert outcomes == {True, False}
