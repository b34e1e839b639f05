"""Each public model gives the clean data's fit and predictions for untidy data."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import robustsparse as rs
from robustsparse.models.base import Model

MODELS = [
    value
    for value in map(vars(rs).get, rs.__all__)
    if isinstance(value, type) and issubclass(value, Model)
]


@pytest.fixture(params=MODELS, ids=lambda model: model.__name__)
def model(request):
    return request.param


@pytest.fixture
def clean(data, model):
    y = np.exp(1 + data.a / 2 + data.y / 5)
    y = y.round() if model.__name__ == "PenalizedGLM" else y
    y = pd.qcut(y + data.index % 5, 3, False) if model is rs.PenalizedMNLogit else y
    return data[["a", "k", "t"]].assign(y=y, t=np.where(data.t, "on", "off"))


def options(model, frame):
    if model is rs.PenalizedMixedLM:
        return {"kinship": "genotypes"}
    if model.__name__ == "PenalizedPHReg":
        return {"status": np.ones(len(frame))}
    return {"family": "poisson"} if model.__name__ == "PenalizedGLM" else {}


def test_untidy_data_gives_the_clean_fit(model, clean):
    expected = model.from_formula("y ~ .", clean, **options(model, clean)).fit()
    untidy = clean.reindex([0, *clean.index, 1]).set_axis(np.arange(62) % 5)
    untidy.iloc[-1] = [0.5, np.nan, "stray", 3.0]
    untidy = untidy.astype({"a": object, "k": "Int64", "t": "string[pyarrow]"})

    fit = model.from_formula("y ~ .", untidy, **options(model, untidy)).fit()

    assert fit.params.index.equals(expected.params.index)
    assert_allclose(fit.params, expected.params, rtol=1e-8)
    assert fit.nobs == 60
    predicted = fit.predict(untidy.iloc[:, ::-1])
    assert predicted.index.equals(untidy.index)
    assert_allclose(predicted.iloc[1:-1], expected.predict(clean), rtol=1e-8)
    assert predicted.iloc[[0, -1]].isna().to_numpy().all()


def test_a_frame_with_integer_labels_is_fitted_and_summarised(model, clean):
    exog = clean[["a", "k"]].set_axis([7, 0], axis=1)
    fit = model(clean.y, exog, **options(model, clean)).fit()
    bare = model(clean.y.to_numpy(), exog.to_numpy(), **options(model, clean)).fit()

    assert_allclose(fit.params.loc[7], bare.params.loc["x1"], rtol=1e-8)
    assert_allclose(fit.predict(exog[[0, 7]]), bare.predict(exog.to_numpy()), rtol=1e-8)
    assert "\n7 " in str(fit.summary())
