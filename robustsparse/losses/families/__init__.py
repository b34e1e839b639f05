"""The families of generalised linear models, a file each."""
