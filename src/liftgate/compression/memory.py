"""How much memory is free, and how much a cell takes."""

from collections.abc import Iterator
from pathlib import Path

from liftgate.schema.roles import ExtraColumns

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


def bytes_per_cell(features: int, extra_columns: ExtraColumns) -> int:
    """With room to train. A further outcome takes a mean and squares of eight bytes each."""
    return 3 * (36 + 4 * (features + len(extra_columns.context)) + 16 * len(extra_columns.outcomes))
