"""Plain Python that drives the kernels: paths, tuning and searches."""
