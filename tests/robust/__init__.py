"""Tests of least trimmed squares, and of what it shares with least quantile."""
