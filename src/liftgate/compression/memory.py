"""How much memory is free, and whether cells will fit in it."""

from collections.abc import Iterator
from pathlib import Path

from liftgate.core.errors import DataError

_OWN_GROUPS, _GROUPS = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")
# By controller, in cgroup v2 and v1: the limit's file, and the entry for memory that is no cache.
_CONTROLLERS = {"": ("memory.max", "anon"), "memory": ("memory.limit_in_bytes", "total_rss")}


def usable_memory() -> int:
    """Bytes that this process can still take, within any limit on it or on its container."""
    import psutil

    free = [psutil.virtual_memory().available, *_room_in_groups()]
    process = psutil.Process()
    # Windows has no such limit, and macOS does not enforce it.
    if psutil.LINUX and (most := process.rlimit(psutil.RLIMIT_AS)[0]) != psutil.RLIM_INFINITY:
        free.append(most - process.memory_info().rss)
    return max(int(min(free)), 0)


def _room_in_groups() -> Iterator[int]:
    """A limit may sit on the process's own control group, or on any above it."""
    for line in _OWN_GROUPS.read_text().splitlines() if _OWN_GROUPS.exists() else ():
        _, controller, own = line.split(":", 2)
        if controller not in _CONTROLLERS:
            continue
        limit_file, in_use = _CONTROLLERS[controller]
        for group in (Path(own), *Path(own).parents):
            folder = _GROUPS / controller / group.relative_to("/")
            path, stat = folder / limit_file, folder / "memory.stat"
            if path.exists() and (limit := path.read_text().strip()).isdigit():
                lines = stat.read_text().splitlines() if stat.exists() else []
                yield int(limit) - int(dict(map(str.split, lines)).get(in_use, 0))


def bytes_per_cell(columns: int) -> int:
    """With so many features and context columns, and room to train."""
    return 3 * (4 * columns + 36)


def require_room(cells: float, columns: int, memory: int, cause: str) -> None:
    """Refuse `cells` that would not fit in `memory` bytes."""
    needed = cells * bytes_per_cell(columns)
    if needed > memory:
        raise DataError(
            f"This data makes about {cells:,.0f} cells, which need about {needed / 1e9:,.1f} GB, "
            f"and {memory / 1e9:,.1f} GB of memory is free. {cause} Or read fewer files, or use a "
            "machine with more memory."
        )
