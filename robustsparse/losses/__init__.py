"""The losses that the path engine can penalise, a file each."""
