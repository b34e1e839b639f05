"""The best subset of columns for least squares: swaps, tuning and proofs."""
