"""Why a search for a fit within a target has returned."""

OPEN = 0  # The steps ran out.
EXHAUSTED = 1  # There is no such fit.
FOUND = 2  # Here is one. The search can go on with a lower target.
FULL = 3  # It needs more room.
STALLED = 4  # It cannot decide.
