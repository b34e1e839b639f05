"""Why a search for q rows within a target has returned."""

OPEN = 0  # The steps ran out.
EXHAUSTED = 1  # There are no such rows.
FOUND = 2  # Here are some. The search can go on with a lower target.
FULL = 3  # It needs more room.
STALLED = 4  # It cannot decide.
