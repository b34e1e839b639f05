"""The curvature that a concave penalty, or a ridge part, is measured against.

With b a column's coefficients and H the loss's Hessian in them, it is |b|^2 / b' H^+ b:
the curvature along b that is left once b may also turn. It vanishes as soon as the
column separates some of the classes, and the penalty then holds the fit again. A group
has the mean H of its columns. Where bounds keep b from summing to zero, it is centred.

H is the Laplacian of a graph, in which two classes are linked by the mean of x^2 times
their probabilities. Eliminating one class after another needs no subtraction.
"""

from robustsparse.linalg.vectors import add_multiple
from robustsparse.path.classes.state import ClassState
from robustsparse.path.panels import measure
from robustsparse.runtime.jit import leaf

# A row adds at least this much, so that a class of no rows does not decide.
LEAST_ROW_CURVATURE = 1e-6


@leaf
def measure_links(state: ClassState, count: int) -> None:
    """Fill `links` for the first `count` slots, after `evaluate`."""
    rows, pair = state.rows, 0
    n_classes, products, weights = rows.mean.shape[0], rows.scratch[0], rows.weights
    least, chosen = LEAST_ROW_CURVATURE / n_classes, state.slots[:count]
    for k in range(n_classes):
        for m in range(k + 1, n_classes):
            left, right = rows.mean[k], rows.mean[m]
            for i in range(products.size):
                product = left[i] * right[i]
                products[i] = weights[i] * (product if product > least else least)
            unused, squares = state.packed[0], state.links[pair]
            measure(state.columns, chosen, products, products, unused, squares)
            pair += 1
    state.progress.work += pair * products.size * count


@leaf
def curvature_of(state: ClassState, slot: int) -> float:
    """Return that of the group that starts at a slot, after `measure_links`."""
    first, graph, flows = state.slots[slot], state.graph, state.packed
    width, n_classes = state.groups.width[first], graph.shape[0]
    rank = pair = 0
    for j in range(width):
        rank += state.links[0, slot + j] > 0.0
    square = 0.0
    for j in range(width):
        mean = 0.0
        for k in range(n_classes):
            mean += state.coef[k, first + j] / n_classes
        for k in range(n_classes):
            flows[k, j] = state.coef[k, first + j] - mean
            square += flows[k, j] * flows[k, j]
    for k in range(n_classes):
        for m in range(k + 1, n_classes):
            graph[k, m] = 0.0
            for j in range(width):
                graph[k, m] += state.links[pair, slot + j] / rank
            pair += 1
    energy = 0.0
    for k in range(n_classes - 1):
        degree = 0.0
        for m in range(k + 1, n_classes):
            degree += graph[k, m]
        for j in range(width):
            energy += flows[k, j] * flows[k, j] / degree
        for m in range(k + 1, n_classes):
            share = graph[k, m] / degree
            add_multiple(share, flows[k], flows[m], width)
            for other in range(m + 1, n_classes):
                graph[m, other] += share * graph[k, other]
    return square / energy
