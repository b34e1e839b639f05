"""Options take terms as a formula spells them, and tables print plain names."""

import numpy as np
import pandas as pd
import pytest

import robustsparse as rs


@pytest.fixture(scope="module")
def frame():
    rng = np.random.default_rng(0)
    numbers = ["y", "x", "z", "age", "type", "body mass", "a:b", "f(t)", "x[1]"]
    return pd.DataFrame(rng.uniform(1, 2, (90, len(numbers))), columns=numbers).assign(
        g=np.resize(["a", "b", "c"], 90),
        k=rng.integers(1, 4, 90),
        flag=rng.random(90) < 0.5,
        odd=rng.choice(["1) it's", "2] x:y", "0"], 90),
    )


def design(formula, frame):
    return rs.PenalizedOLS.from_formula(f"y ~ {formula}", frame).design


@pytest.mark.parametrize(
    ("formula", "name", "terms"),
    [
        ("x + bs(age,df=4)", "bs(age,df=4)", ["bs(age, df=4)"]),
        ("x + bs(age,df=4)", "age", ["bs(age, df=4)"]),
        ("x + I(z**2)", "I(z**2)", ["I(z ** 2)"]),
        ("C(k, Sum) * x", "k", ["C(k, Sum)"]),
        ("x + C(g, Treatment('b'))", 'C(g,Treatment("b"))', ["C(g, Treatment('b'))"]),
        ("x * g + z", "g : x", ["x:g"]),
        ("x * g + z", "x*g", ["g", "x", "x:g"]),
        ("np.log(type) + I(type**2) + x", "type", ["np.log(type)", "I(type ** 2)"]),
        ("x + I(x**2)", "x", ["x"]),
        ("x + Q('body mass')", "body mass", ["Q('body mass')"]),
        (". - odd", 'Q("body mass")', ["body mass"]),
        (". - odd", "Q('a:b')", ["a:b"]),
    ],
)
def test_unpenalized_takes_any_spelling_or_a_variable(formula, name, terms, frame):
    model = rs.PenalizedOLS.from_formula(f"y ~ {formula}", frame, unpenalized=name)

    free = model.design.term_names[model.design.term_of[model.penalty_weights == 0]]
    assert free.unique().tolist() == terms


def test_the_other_options_take_them_too(frame):
    model = rs.PenalizedOLS.from_formula(
        "y ~ C(k) + np.log(x) + I(z**2)",
        frame,
        penalty_weights={"k": 2},
        groups={"C( k )": "levels"},
        bounds={"x": (0, None)},
    )

    assert model.penalty_weights.tolist() == [2, 2, 1, 1]
    assert model.groups.tolist() == [0, 0, 1, 2]
    assert model.bounds[0].tolist() == [-np.inf, -np.inf, 0, -np.inf]


@pytest.mark.parametrize("name", ["z", "bs(age, df=5)", "x + (", "", 7, "x^2", "df"])
def test_a_name_without_terms_of_its_own_is_refused(name, frame):
    with pytest.raises(ValueError, match="unpenalized names"):
        rs.PenalizedOLS.from_formula(
            "y ~ x + x:z + bs(age, df=4)", frame, unpenalized=[name]
        )


@pytest.mark.parametrize(
    ("formula", "rows"),
    [
        ("C(k)", [("k (vs 1)", "2"), ("k (vs 1)", "3")]),
        ("C(g, Treatment('b'))", [("g (vs b)", "a"), ("g (vs b)", "c")]),
        ("C(g, Sum)", [("g (vs the mean)", "a"), ("g (vs the mean)", "b")]),
        ("C(g, Poly)", [("g", "Linear"), ("g", "Quadratic")]),
        ("0 + g", [("g", "a"), ("g", "b"), ("g", "c")]),
        ("flag", [("", "flag")]),
        ("odd", [("odd (vs 0)", "1) it's"), ("odd (vs 0)", "2] x:y")]),
        ("x + x:odd", [("", "x"), ("x × odd", "1) it's"), ("x × odd", "2] x:y")]),
        ("x:Q('body mass')", [("", "x × body mass")]),
        ("bs(age, df=3)", [("age (spline)", f"basis {k}") for k in (1, 2, 3)]),
        (
            "pd.cut(x, [0, 1.5, 2])",
            [("pd.cut(x, [0, 1.5, 2]) (vs (0.0, 1.5])", "(1.5, 2.0]")],
        ),
        ("np.log(x)", [("", "np.log(x)")]),
    ],
)
def test_levels_print_under_their_factor(formula, rows, frame):
    own = design(formula, frame)

    assert list(map(own.naming.row, own.names)) == rows


def test_a_columns_own_name_is_never_read_as_code(frame):
    columns = frame[["a:b", "f(t)", "x[1]"]]

    for own in (
        design(".", frame[["y", *columns]]),
        rs.PenalizedOLS(frame.y, columns).design,
    ):
        assert list(map(own.naming.column, own.names)) == list(columns)


def test_labels_reach_variables_terms_levels_and_columns(frame):
    own = design("C(k) * x + np.log(z) + I(age**2) + bs(type, df=3) + g", frame)
    labels = {"k": "Stage", ("k", 1): "I", ("k", 2): "II", "x": "Dose", "z": "Income"}
    labels |= {"I(age**2)": "Age squared", "type": "Size", "g[T.b]": "Treated"}

    naming = own.naming.labelled(labels)

    assert naming.row("C(k)[T.2]") == ("Stage (vs I)", "II")
    assert naming.row("C(k)[T.3]:x") == ("Stage × Dose", "3")
    assert naming.column("C(k)[T.2]:x") == "Stage: II × Dose"
    assert naming.column("np.log(z)") == "log(Income)"
    assert naming.column("I(age ** 2)") == "Age squared"
    assert naming.row("bs(type, df=3)[0]")[0] == "Size (spline)"
    assert naming.row("g[T.b]") == ("g (vs a)", "Treated")
    assert naming.sentence("The fit's 'x' and 'C(k)', not 'w'.") == (
        "The fit's 'Dose' and 'Stage', not 'w'."
    )
    with pytest.raises(TypeError, match="labels must map"):
        own.naming.labelled(["Stage"])
