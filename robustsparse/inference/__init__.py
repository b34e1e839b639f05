"""Error rates, intervals, scales and diagnostics for finished fits."""
