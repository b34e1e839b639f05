"""Splines of columns whose values pile up, as at a cap or at zero."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import robustsparse as rs
from tests.data.support import columns, fit, new_columns
from tests.every_model import MODELS, QUICK, SPECIAL, make_frame

EVEN = np.linspace(0, 1, 200)
PILED = {
    "capped": np.minimum(160 * EVEN, 100),
    "mostly capped": np.minimum(900 * EVEN, 100),
    "zero-inflated": np.maximum(160 * EVEN - 90, 0),
    "mostly zero": np.maximum(900 * EVEN - 800, 0),
    "both ends": np.clip(400 * EVEN - 150, 0, 100),
    "in the middle": np.sign(EVEN - 0.5) * np.maximum(abs(EVEN - 0.5) - 0.4, 0),
    "capped counts": np.minimum(np.floor(30 * EVEN), 12),
}
TERMS = [
    "bs(x, df=4)",
    "bs(x, df=6)",
    "bs(x, df=8)",
    "bs(x, 5, degree=1)",
    "bs(x, df=6, include_intercept=True) - 1",
    "cr(x, df=5, constraints='center')",
    "te(bs(x, df=6, include_intercept=True), cr(z, df=3)) - 1",
    "te(cr(x, df=4), cc(z, df=3)) - 1",
]


@pytest.mark.parametrize("term", TERMS)
@pytest.mark.parametrize("x", PILED.values(), ids=PILED)
def test_a_straight_line_is_recovered_over_the_whole_range(term, x):
    z = np.random.default_rng(0).uniform(size=200)
    model = fit(f"y ~ {term}", {"x": x, "z": z, "y": 3 + x})
    grid = np.linspace(x.min(), x.max(), 101)
    basis, new = columns(model), new_columns(model, {"x": grid, "z": 0.5})
    if model.design.intercept:
        basis, new = np.c_[basis, np.ones(200)], np.c_[new, np.ones(101)]

    coefs, _, rank, _ = np.linalg.lstsq(basis, 3 + x)

    assert rank == basis.shape[1]
    assert_allclose(new @ coefs, 3 + grid, atol=1e-6)


def test_a_cyclic_spline_of_a_capped_column_has_full_rank():
    x = PILED["mostly capped"]
    basis = columns(fit("y ~ cc(x, df=5) - 1", {"x": x, "y": x}))

    assert np.linalg.matrix_rank(basis) == 5
    assert_allclose(basis.sum(axis=1), 1)


@pytest.mark.parametrize(
    ("name", "knots"),
    [
        # attr(splines::bs(x, df = 6), "knots") in R 4.5.3
        ("capped", [40, 80, 97.5]),
        ("zero-inflated", [3.75, 3.75, 30]),
        ("both ends", [6.25, 50, 93.75]),
    ],
)
def test_knots_move_off_the_boundary_as_in_r(name, knots):
    data = {"x": PILED[name], "y": EVEN}

    found, expected = (
        fit("y ~ bs(x, df=6)", data),
        fit(f"y ~ bs(x, knots={knots})", data),
    )

    assert_allclose(columns(found), columns(expected), atol=1e-12)


def test_given_knots_on_the_boundary_add_no_columns():
    data = {"x": PILED["capped"], "y": EVEN}

    found = fit("y ~ bs(x, knots=[0, 50, 100])", data)

    assert_allclose(columns(found), columns(fit("y ~ bs(x, knots=[50])", data)))


@pytest.mark.parametrize("name", MODELS)
def test_every_model_is_continuous_at_the_cap(name):
    response, options = SPECIAL.get(name, ("y", {}))
    frame = make_frame(200).assign(x=lambda frame: np.minimum(frame.x, 0.3))
    model = getattr(rs, name).from_formula(
        f"{response} ~ bs(x, df=6)", frame, **options
    )
    results = model.fit(**{"alpha": 0} if "Penalized" in name else QUICK.get(name, {}))

    least, near, capped = results.predict(
        pd.DataFrame({"x": [frame.x.min(), 0.3 - 1e-9, 0.3]})
    ).to_numpy()

    assert capped == pytest.approx(near, abs=1e-4)
    assert capped != pytest.approx(least, abs=0.1)
