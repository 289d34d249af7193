"""The cells of an experiment that has several partitions."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import NoReturn, cast

from liftgate.core.arrays import Floats, sum_by
from liftgate.experiment.cells import Cells

# The people who have an outcome, and any who lack one.
CellsAndLost = tuple[Cells, Cells | None]


def save_partition(path: Path, people: CellsAndLost, arms: int) -> tuple[Path, Floats]:
    """Returns its entry in `Partitions.files`."""
    cells, lost = people
    cells.save(path)
    path.with_suffix(".lost.npz").unlink(missing_ok=True)
    if lost is not None:
        lost.save(path.with_suffix(".lost.npz"))
    return path, sum_by(cells.arm, cells.count, arms)


def load_partition(path: Path) -> CellsAndLost:
    lost = path.with_suffix(".lost.npz")
    return Cells.load(path), Cells.load(lost) if lost.exists() else None


@dataclass(frozen=True, eq=False)
class Partitions:
    """Stands where an experiment's cells would be, and refuses to be read as they are. A part of
    the cells must never pass for all of them."""

    # Each with its people by arm.
    files: dict[Path, Floats]
    # Reads a file, and repeats on it what was done to the experiment since it was written.
    read: Callable[[Path], CellsAndLost] = load_partition

    def as_cells(self) -> CellsAndLost:
        """An experiment's `cells` and `lost`."""
        return self.read(*self.files) if len(self.files) == 1 else (cast(Cells, self), None)

    def __len__(self) -> NoReturn:
        self.__getattr__("length")

    def __getattr__(self, name: str) -> NoReturn:
        # Copying and pickling probe for special methods.
        error = AttributeError if name.startswith("__") else TypeError
        raise error("This experiment has several partitions. Use its sum, map or sample.")
