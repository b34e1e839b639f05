"""Minimising the q-th smallest absolute residual, and proving the minimum."""
