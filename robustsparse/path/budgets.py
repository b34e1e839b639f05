"""How much the path engine takes on at once, and when it uses threads.

Candidates and segments can decide which local minimum a non-convex path follows. So
they never depend on the number of threads, and only through the limits on memory on
the kind of matrix. A kernel's own `WORK_LIMIT` says when it returns to Python.
"""

import math

from robustsparse.matrices import Matrix

# A pass over this many entries costs less than the Python of a round.
SMALL_MATRIX = 2**20
# With this many columns, all their products cost less than screening does, and a
# segment is seldom rolled back.
FEW_COLUMNS = 200
# The most columns whose whole Gram matrix is formed.
LARGEST_GRAM = 2500
# Sweeps begin once they outweigh their Python, within these numbers of columns.
FEWEST_SWEPT, MOST_UNSWEPT = 200, 1000

# The columns that a path holds as candidates, or this share of them if that is more.
CANDIDATES, CANDIDATE_SHARE = 400, 24
# The memory for a path's own candidates, for those that paths share, and for all that
# paths in step hold.
CANDIDATE_BYTES, SHARED_BYTES, BATCH_BYTES = 2**25, 2**29, 3 * 2**29
# A vector of so many rows is worth keeping only while its path is being solved.
MANY_ROWS = 2**16

# The alphas in a segment: after a rollback, usually, and for a whole grid.
SHORT_SEGMENT, SEGMENT, WHOLE_GRID = 10, 17, 128
# The entries of a segment's scores. Its gradients may have twice as many, and those of
# all paths in step six times.
SEGMENT_ENTRIES = 2**23

# With less work than this, a step is nearly all Python, and threads only get in each
# other's way: the entries of a matrix, and the columns in the check of a segment.
THREAD_ENTRIES, THREAD_COLUMNS = 2**12, 30_000


def is_small(matrix: Matrix) -> bool:
    """Tell whether a pass over the matrix costs less than the Python of a round."""
    return math.prod(matrix.shape) <= SMALL_MATRIX


def fits_gram(matrix: Matrix) -> bool:
    """Tell whether least squares is cheaper on the Gram matrix of all columns."""
    nobs, size = matrix.shape
    return size <= min(max(nobs, FEW_COLUMNS), LARGEST_GRAM)


def count_for_sweeps(nobs: int) -> int:
    """Return from how many selected columns to try sweeps, and not square matrices."""
    return min(max(SMALL_MATRIX // nobs, FEWEST_SWEPT), MOST_UNSWEPT)


def count_candidates(matrix: Matrix, n_paths: int = 1, share: bool = False) -> int:
    """Return how many of the strongest columns each of so many paths should hold."""
    nobs, size = matrix.shape
    wanted = max(CANDIDATES, size // CANDIDATE_SHARE)
    if is_small(matrix) and size <= 3 * wanted:
        wanted = size
    if matrix.is_sparse:
        return wanted
    # Up to five paths get a full allowance, and more than that share five.
    room = SHARED_BYTES if share else 5 * CANDIDATE_BYTES // max(n_paths, 5)
    return min(wanted, max(64, room // 8 // nobs))


def count_reserved(matrix: Matrix, itemsize: int) -> int:
    """Return for how many shared columns to set address space aside."""
    return BATCH_BYTES // (itemsize * matrix.shape[0])


def needs_no_passes(matrix: Matrix) -> bool:
    """Tell whether the columns are so few that every path holds them all."""
    return matrix.shape[1] <= min(FEW_COLUMNS, count_candidates(matrix, share=True))


def longest_segment(matrix: Matrix, n_paths: int) -> int:
    """Return the most alphas that each of so many paths solves between passes."""
    nobs, size = matrix.shape
    wanted = SEGMENT
    if is_small(matrix):  # A round then costs more than a rollback wastes.
        wanted = WHOLE_GRID if size <= FEW_COLUMNS else 2 * SEGMENT
    alone = SEGMENT_ENTRIES // max(nobs, size // 2)
    # Together, the scores may fill a sixteenth of the matrix, if that is more.
    scores = max(SEGMENT_ENTRIES // nobs, size // 16)
    together = min(scores, 6 * SEGMENT_ENTRIES // max(size, 1))
    return max(2, min(wanted, alone, together // n_paths))


def batch_size(matrix: Matrix, is_ridge: bool, share: bool) -> int:
    """Return how many paths may hold their candidates in memory at once."""
    nobs, size = matrix.shape
    if is_ridge:  # All the columns, and a few square matrices.
        held = size * (not matrix.is_sparse) + 4 * min(nobs, size)
    elif share or matrix.is_sparse:
        held = 0
    else:
        held = min(size, 4 * count_candidates(matrix))
    return max(2, BATCH_BYTES // (8 * nobs * max(held, 16)))


def count_independent(matrix: Matrix, n_paths: int, share: bool) -> int:
    """Return into how many sets to split paths, each making passes of its own."""
    if needs_no_passes(matrix) and (share or matrix.has_cheap_passes):
        return n_paths
    # BLAS repacks the matrix for each pass, so more sets would cost too much.
    return min(2, n_paths) if matrix.has_cheap_passes else 1
