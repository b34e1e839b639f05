"""A random effect: its covariance, its estimate, and the problems that it whitens."""
