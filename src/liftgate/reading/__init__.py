"""Users' files: one reader for training, scoring and monitoring, and one writer."""

from typing import TYPE_CHECKING

from liftgate.lazy import on_first_use
from liftgate.reading.folder import data_files

if TYPE_CHECKING:
    from liftgate.reading.log import read_experiment
    from liftgate.reading.table import Table, open_table
    from liftgate.reading.writing import write_table

__all__ = ["Table", "data_files", "open_table", "read_experiment", "write_table"]

__getattr__ = on_first_use(
    __name__, log=("read_experiment",), table=("Table", "open_table"), writing=("write_table",)
)
