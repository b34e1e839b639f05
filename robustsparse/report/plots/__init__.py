"""Plots of plain numbers. Each takes ``ax=`` and returns the figure."""
