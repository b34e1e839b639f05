"""Coordinate descent on residuals, for more columns than square matrices suit."""
