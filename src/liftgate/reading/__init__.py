"""Users' files: one reader for training, scoring and monitoring, and one writer."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from liftgate.reading.folder import data_files

if TYPE_CHECKING:
    from liftgate.reading.log import read_experiment
    from liftgate.reading.table import Table, open_table
    from liftgate.reading.writing import write_table

__all__ = ["Table", "data_files", "open_table", "read_experiment", "write_table"]

_HOMES = {
    "Table": "table",
    "open_table": "table",
    "read_experiment": "log",
    "write_table": "writing",
}


def __getattr__(name: str) -> Any:
    # Listing files must not cost the import of pandas and Arrow.
    if name not in _HOMES:
        raise AttributeError(name)
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
