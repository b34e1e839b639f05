"""Saving results as plain data, and loading them."""

from robustsparse.results.storage.archive import load, save

__all__ = ["load", "save"]
