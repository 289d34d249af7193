"""The cells of an experiment that has several partitions."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NoReturn, cast

from liftgate.core.arrays import Floats, sum_by
from liftgate.experiment.cells import Cells

# The people who have an outcome, and any who lack one.
CellsAndLost = tuple[Cells, Cells | None]


@dataclass(frozen=True, eq=False)
class PartitionHandle:
    """One partition. If it is on disk, this is small enough to send to a worker."""

    source: Path | CellsAndLost
    arm_rows: Floats
    # What was done to the experiment's cells since, in order.
    changes: tuple[Callable[[CellsAndLost], CellsAndLost], ...] = ()

    @classmethod
    def of(
        cls, cells: Cells, lost: Cells | None, arms: int, path: Path | None = None
    ) -> "PartitionHandle":
        """Writes the cells to `path` if there is one, and else holds them."""
        if path is not None:
            cells.save(path)
            _beside(path).unlink(missing_ok=True)
            if lost is not None:
                lost.save(_beside(path))
        return cls(path or (cells, lost), sum_by(cells.arm, cells.count, arms))

    def then(self, change: Callable[[CellsAndLost], CellsAndLost]) -> "PartitionHandle":
        return replace(self, changes=(*self.changes, change))

    def load(self) -> CellsAndLost:
        if isinstance(path := self.source, Path):
            found = Cells.load(path), Cells.load(_beside(path)) if _beside(path).exists() else None
        else:
            found = path
        for change in self.changes:
            found = change(found)
        return found


def _beside(path: Path) -> Path:
    return path.with_suffix(".lost.npz")


@dataclass(frozen=True, eq=False)
class Partitions:
    """Stands where an experiment's cells would be, and refuses to be read as they are. A part of
    the cells must never pass for all of them."""

    handles: tuple[PartitionHandle, ...]

    @classmethod
    def as_cells(cls, handles: tuple[PartitionHandle, ...]) -> CellsAndLost:
        """An experiment's `cells` and `lost`."""
        return handles[0].load() if len(handles) == 1 else (cast(Cells, cls(handles)), None)

    def __len__(self) -> NoReturn:
        self.__getattr__("length")

    def __getattr__(self, name: str) -> NoReturn:
        # Copying and pickling probe for special methods.
        error = AttributeError if name.startswith("__") else TypeError
        raise error("This experiment has several partitions. Use its sum, map or sample.")
