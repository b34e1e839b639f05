import numpy as np
import pandas as pd
import pytest


@pytest.fixture
def data():
    rng = np.random.default_rng(0)
    n = 60
    return pd.DataFrame(
        {
            "y": rng.normal(size=n),
            "a": rng.normal(size=n),
            "b": rng.uniform(1, 5, size=n),
            "k": rng.permutation(np.arange(n) % 3 + 1),
            "g": rng.permutation(np.resize(["p", "q", "r"], n)),
            "t": rng.permutation(np.arange(n) % 2 == 0),
        },
        index=np.arange(n) + 100,
    )
