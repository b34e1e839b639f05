"""The check of finished solutions, which is the same for every loss."""

from robustsparse.arrays import Floats
from robustsparse.path.blocks import Groups
from robustsparse.path.descent.quadratic import cost, norm, violation
from robustsparse.penalties.thresholds import Shape
from robustsparse.runtime.jit import kernel

# Rows of the output of `audit`.
PENALTY, MISSED, WORST, WORST_IN_UNITS = range(4)


@kernel
def audit(
    groups: Groups,
    units: Floats,
    gradients: Floats,
    coefs: Floats,
    curvatures: Floats,
    alphas: Floats,
    shape: Shape,
    out: Floats,
) -> None:
    """Fill a column of `out`, which starts at zero, for each alpha.

    It gets the penalty, and the largest violation of optimality: among zero groups,
    among all, and among all after multiplying by their `units`. `curvatures` has no
    rows if they are all one.
    """
    for i in range(alphas.size):
        gradient, coef = gradients[i], coefs[i]
        for j in range(coef.size):
            width = groups.width[j]
            if width == 0:
                continue
            l1, l2 = alphas[i] * groups.l1_weight[j], alphas[i] * groups.l2_weight[j]
            size = norm(coef, j, width)
            v = curvatures[i, j] if curvatures.shape[0] > 0 and size != 0.0 else 1.0
            excess = violation(gradient, coef, j, width, v, l1, l2, shape)
            if size != 0.0:
                out[PENALTY, i] += cost(size, v, l1, l2, shape)
            elif excess > out[MISSED, i]:
                out[MISSED, i] = excess
            # A NaN must come through, and stay.
            if excess > out[WORST, i] or excess != excess:
                out[WORST, i] = excess
            if excess * units[j] > out[WORST_IN_UNITS, i] or excess != excess:
                out[WORST_IN_UNITS, i] = excess * units[j]
