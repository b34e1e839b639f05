import numpy as np
from numpy.testing import assert_allclose

from robustsparse.models.base import Model

fit = Model.from_formula


def columns(model):
    """Return the model's predictors as a dense array."""
    matrix = model.design.matrix
    return matrix.raw_columns(np.arange(matrix.shape[1])).T


def new_columns(model, new):
    """Return the predictors that the model's recipe makes of new data."""
    recipe = model.design.recipe
    return recipe.read(new).columns(np.arange(recipe.n_columns)).T


def assert_same(model, expected):
    assert model.exog_names == expected.exog_names
    assert_allclose(model.endog, expected.endog, rtol=1e-13)
    assert_allclose(columns(model), columns(expected), rtol=1e-12, atol=1e-13)
