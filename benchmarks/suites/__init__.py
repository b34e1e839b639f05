"""One module per suite; each prints Markdown tables and nothing else."""
