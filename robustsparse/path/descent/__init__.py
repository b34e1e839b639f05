"""Coordinate descent and Newton steps, for penalised least squares."""
