"""How much clusters and sampling weights add to the variance of a column's score."""

import numpy as np
from scipy import sparse

from robustsparse.arrays import Floats
from robustsparse.inference.core import searched
from robustsparse.inference.quadratic import noise_length
from robustsparse.matrices.tiling import batches
from robustsparse.path.problem import Problem

SAMPLED_COLUMNS = 200


def design_effect(problem: Problem, linear: Floats) -> float:
    """Return the sandwich over the classical variance, for a typical column.

    This is the first-order correction of Rao and Scott (1981), and at least 1. Searches
    among many columns use it, since a sandwich for each would cost too much.
    """
    loss, clusters = problem.loss, problem.clusters
    index = np.flatnonzero(searched(problem) & ~problem.matrix.constant)
    even = np.ptp(loss.unit_weights) < 1e-12
    if not index.size or (clusters is None and even):
        return 1.0
    score, curvature = loss.score(linear) / loss.score_scale, loss.curvature(linear)
    dispersion = noise_length(loss, score, curvature) ** 2 / loss.nobs
    if clusters is None:
        clusters, score = np.arange(curvature.size), score / np.sqrt(loss.counts)
    places = np.arange(curvature.size), clusters
    by_class = [sparse.csr_array((own, places)) for own in np.atleast_2d(score)]
    ratios = []
    for batch in batches(index[:: -(-index.size // SAMPLED_COLUMNS)], curvature.size):
        columns = problem.matrix.columns(batch)
        columns -= (columns @ curvature / curvature.sum())[:, None]
        # A column's own effect is in the mean of its parts.
        spread = sum((columns @ own).var(axis=1) * own.shape[1] for own in by_class)
        ratios.append(spread / (columns**2 @ curvature))
    return max(float(np.concatenate(ratios).mean() / (dispersion or np.inf)), 1.0)
