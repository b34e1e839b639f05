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
        clusters, score = np.arange(score.size), score / np.sqrt(loss.counts)
    totals = sparse.csr_array((score, (np.arange(score.size), clusters)))
    ratios = []
    for batch in batches(index[:: -(-index.size // SAMPLED_COLUMNS)], score.size):
        columns = problem.matrix.columns(batch)
        columns -= (columns @ curvature / curvature.sum())[:, None]
        parts = columns @ totals
        # A column's own effect is in the mean of its parts.
        ratios.append(parts.var(axis=1) * parts.shape[1] / (columns**2 @ curvature))
    return max(float(np.concatenate(ratios).mean() / (dispersion or np.inf)), 1.0)
