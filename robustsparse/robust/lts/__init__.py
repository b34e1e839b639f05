"""Least trimmed squares."""
