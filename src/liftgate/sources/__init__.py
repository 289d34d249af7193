"""Users' files: one reader for training, scoring and monitoring, and one writer."""

from typing import TYPE_CHECKING

from liftgate.core.lazy import on_first_use
from liftgate.sources.folder import data_files

if TYPE_CHECKING:
    from liftgate.sources.table import Table, open_table
    from liftgate.sources.writing import write_table

__all__ = ["Table", "data_files", "open_table", "write_table"]

__getattr__ = on_first_use(__name__, table=("Table", "open_table"), writing=("write_table",))
