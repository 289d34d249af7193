"""An experiment as cells."""

from liftgate.compression.seen import SeenRows
from liftgate.experiment.audit import Audit
from liftgate.experiment.cells import Cells
from liftgate.experiment.design import Design
from liftgate.experiment.experiment import Experiment
from liftgate.experiment.log import CompressedLog
from liftgate.experiment.reading import read_experiment
from liftgate.experiment.row_sample import RowSample

__all__ = [
    "Audit",
    "Cells",
    "CompressedLog",
    "Design",
    "Experiment",
    "RowSample",
    "SeenRows",
    "read_experiment",
]
