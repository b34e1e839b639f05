"""High-breakdown regression, and the starts that its searches share."""
