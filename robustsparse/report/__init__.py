"""Tables and plots, which format numbers and compute none."""
