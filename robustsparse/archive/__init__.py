"""Files of plain data: a zip archive of one JSON document and NumPy arrays."""
