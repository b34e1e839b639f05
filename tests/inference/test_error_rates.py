"""Small seeded simulations; `python -m benchmarks inference` runs the full one."""

import numpy as np
import pytest

from benchmarks.selection import Scenario, draw, tally


@pytest.mark.parametrize(
    ("scenario", "alpha"),
    [
        (Scenario("linear", 80, 300, effects="none"), 0.1),
        (Scenario("linear", 80, 300, 0.5, penalty="lasso"), 0.2),
        (Scenario("linear", 80, 300, 0.8, "adjacent"), 0.2),
        (Scenario("linear", 120, 160, 0.5, grouped=True, penalty="lasso"), 0.12),
        (Scenario("logistic", 300, 80, 0.5, penalty="lasso"), 0.04),
        (Scenario("overdispersed", 200, 80, 0.8, "mixed", "lasso"), 0.5),
    ],
    ids=["overfitted", "lasso", "stand-ins", "groups", "logistic", "overdispersed"],
)
def test_stars_and_intervals_can_be_believed(scenario, alpha):
    rng, totals = np.random.default_rng(7), np.zeros((4, 2))
    for _ in range(30):
        model, slopes = draw(scenario, rng)
        totals += tally(model.fit(alpha, alphas=alpha * np.geomspace(4, 1, 8)), slopes)

    false_stars, power, effects, noise = totals[:, 0] / np.maximum(totals[:, 1], 1)
    assert false_stars <= 0.1
    assert noise >= 0.85
    if scenario.effects != "none":
        assert effects >= 0.9
        assert power >= 0.9 or scenario.ar > 0.5
