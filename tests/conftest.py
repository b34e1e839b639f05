"""Fixtures that several test modules use."""

import pytest


@pytest.fixture
def pyplot():
    """Matplotlib with no window, whose figures are closed afterwards."""
    from matplotlib import pyplot

    pyplot.switch_backend("agg")
    yield pyplot
    pyplot.close("all")
