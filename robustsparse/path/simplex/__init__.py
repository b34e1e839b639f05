"""The simplex method, for the check loss of quantile regression."""
