"""Iteratively reweighted least squares, for the other smooth losses."""
