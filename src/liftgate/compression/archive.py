"""Named arrays in one NumPy archive, whose checksums reveal damage."""

import zipfile
from pathlib import Path

import numpy as np

from liftgate.core.arrays import Columns
from liftgate.core.errors import StorageError


def save_arrays(path: Path, arrays: Columns) -> None:
    np.savez(path, allow_pickle=False, **arrays)


def load_arrays(path: Path) -> Columns:
    try:
        with np.load(path) as arrays:
            return dict(arrays)
    except (OSError, ValueError, EOFError, zipfile.BadZipFile):
        raise StorageError(
            f"{path} is damaged or gone. If it is in data/cells, delete that folder and run again."
        ) from None
