"""The penalties and their slopes as the papers write them, to judge fits by."""

import numpy as np

GAMMA = {"mcp": 3.0, "scad": 3.7, "lasso": None}


def penalty_value(name, size, level, gamma=None):
    gamma = gamma or GAMMA[name]
    if name == "lasso":
        return level * size
    if name == "mcp":
        inner = level * size - size**2 / (2 * gamma)
        return np.where(size <= gamma * level, inner, gamma * level**2 / 2)
    middle = (2 * gamma * level * size - size**2 - level**2) / (2 * (gamma - 1))
    flat = (gamma + 1) * level**2 / 2
    return np.select(
        [size <= level, size <= gamma * level], [level * size, middle], flat
    )


def penalty_slope(name, size, level, gamma=None):
    gamma = gamma or GAMMA[name]
    if name == "lasso":
        return level + 0 * size
    if name == "mcp":
        return np.maximum(level - size / gamma, 0)
    return np.minimum(level, np.maximum(gamma * level - size, 0) / (gamma - 1))
