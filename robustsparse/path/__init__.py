"""The engine that solves a penalised loss along a path of alphas."""
