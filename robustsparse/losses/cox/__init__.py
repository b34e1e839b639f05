"""Cox's partial likelihood, its risk sets, and concordance."""
