"""Refusing a design that cannot fit in memory, before any of it is built."""

from pathlib import Path

from robustsparse.exceptions import DesignTooLargeError

# A column's name, term and statistics, measured on pairwise interactions.
_BYTES_PER_LABEL = 1000
_ALWAYS_FITS = 2**25
_CONTAINER_LIMITS = (
    Path("/sys/fs/cgroup/memory.max"),
    Path("/sys/fs/cgroup/memory/memory.limit_in_bytes"),
)
_REMEDY = (
    "Use fewer terms or levels, or pass exog as a sparse, memory-mapped or Dask array."
)


def require_room(
    n_rows: int, n_columns: int, cause: str, itemsize: int = 8, remedy: str = _REMEDY
) -> None:
    """Raise if a dense design of this shape would not fit in memory."""
    needed = n_columns * (itemsize * n_rows + _BYTES_PER_LABEL)
    if needed > _ALWAYS_FITS and needed > (room := _free_bytes()):
        raise DesignTooLargeError(
            f"{cause} makes a design of {n_rows:,} rows and {n_columns:,} columns, "
            f"which needs {needed // 10**6:,} MB where {room // 10**6:,} MB of memory "
            f"is free. {remedy}"
        )


def require_room_to_trim(shape: tuple[int, int], model: str, copies: int) -> None:
    """Raise if a model's dense working copies of the design would not fit."""
    remedy = "Use fewer rows or columns, or PenalizedRLM, which reads exog in place."
    cause = f"{model}, with its {copies} working copies,"
    require_room(*shape, cause, 8 * copies, remedy)


def _free_bytes() -> int:
    import psutil

    process = psutil.Process()
    used = process.memory_info()
    room = [psutil.virtual_memory().available]
    if hasattr(psutil, "RLIMIT_AS"):
        limit, _ = process.rlimit(psutil.RLIMIT_AS)
        if limit != psutil.RLIM_INFINITY:
            room.append(limit - used.vms)
    limits = [path.read_text().strip() for path in _CONTAINER_LIMITS if path.exists()]
    room += [int(limit) - used.rss for limit in limits if limit != "max"]
    return max(min(room), 0)
