"""The choice of alpha and gamma, for every loss."""
