"""Penalised least trimmed squares: scaling, concentration steps and the search."""
