"""Formulas, frames and arrays, checked and turned into numbers."""
