"""The exponential and the logarithm, written so that loops over them vectorise.

The C library's versions are scalar calls, and would take most of a loss's time.
Both are good to a few units in the last place.
"""

import math

import numpy as np

from robustsparse.runtime.jit import leaf

LOG_2 = math.log(2.0)
# exp is clipped here, which leaves room to sum many values without overflow.
LARGEST_EXPONENT = 600.0
# Taylor coefficients, highest power first: of exp(x), and of artanh(x) / x in x^2.
EXP_SERIES = tuple(1.0 / math.factorial(k) for k in range(12, -1, -1))
ARTANH_SERIES = tuple(1.0 / (2 * k + 1) for k in range(9, -1, -1))
# The bits of sqrt(1/2), where a mantissa is cut so that it lies close to one.
ROOT_HALF_BITS = 0x3FE6A09E667F3BCD


@leaf
def exp(x: float) -> float:
    """Return e^x, with x clipped to +-`LARGEST_EXPONENT`."""
    x = LARGEST_EXPONENT if x > LARGEST_EXPONENT else x
    x = -LARGEST_EXPONENT if x < -LARGEST_EXPONENT else x
    power = np.rint(x * (1.0 / LOG_2))
    rest = x - power * LOG_2
    series = 0.0
    for k in range(len(EXP_SERIES)):
        series = series * rest + EXP_SERIES[k]
    exponent = np.int64(np.int32(power)) + 1023  # Only 32 bits convert in vectors.
    return series * np.int64(exponent << 52).view(np.float64)


@leaf
def log(x: float) -> float:
    """Return the logarithm of a positive, normal number."""
    bits = np.float64(x).view(np.int64)
    power = (bits - ROOT_HALF_BITS) >> 52
    mantissa = np.int64(bits - (power << 52)).view(np.float64)
    ratio = (mantissa - 1.0) / (mantissa + 1.0)
    series = 0.0
    for k in range(len(ARTANH_SERIES)):
        series = series * (ratio * ratio) + ARTANH_SERIES[k]
    return np.int32(power) * LOG_2 + 2.0 * ratio * series
