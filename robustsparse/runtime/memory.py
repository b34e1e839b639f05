"""Refusing a design that cannot fit in memory, before any of it is built."""

from collections.abc import Iterator
from pathlib import Path

from robustsparse.exceptions import DesignTooLargeError

# A column's name, term and statistics, measured on pairwise interactions.
_BYTES_PER_LABEL = 1000
_ALWAYS_FITS = 2**25
_OWN_CGROUPS = Path("/proc/self/cgroup")
_CGROUP_ROOT = Path("/sys/fs/cgroup")
# By controller, which version 2 leaves unnamed: the file that has a group's limit, and
# the statistic of the memory that its processes hold and the kernel cannot reclaim.
_CGROUP_NAMES = {
    "": ("memory.max", "anon"),
    "memory": ("memory.limit_in_bytes", "total_rss"),
}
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
    return max(min([*room, *_room_in_cgroups(used.rss)]), 0)


def _room_in_cgroups(own_bytes: int) -> Iterator[int]:
    """Yield what is left under the limit of each control group that we are within.

    A container sets its limit at the root, and SLURM or systemd further down.
    """
    for line in _read(_OWN_CGROUPS).splitlines():
        _, controller, own = line.split(":", 2)
        if controller not in _CGROUP_NAMES:
            continue
        limit_file, statistic = _CGROUP_NAMES[controller]
        group = Path(own.lstrip("/"))
        for level in (group, *group.parents):
            folder = _CGROUP_ROOT / controller / level
            if (limit := _read(folder / limit_file).strip()).isdigit():
                held = dict(map(str.split, _read(folder / "memory.stat").splitlines()))
                yield int(limit) - int(held.get(statistic, own_bytes))


def _read(path: Path) -> str:
    try:
        return path.read_text()
    except OSError:  # Not Linux, or a group that is hidden from us.
        return ""
