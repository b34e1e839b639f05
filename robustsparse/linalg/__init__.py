"""Vectors, Cholesky factors and order statistics."""
