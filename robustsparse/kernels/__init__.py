"""Numba kernels: arrays in, arrays out, with no names and no checks."""
