"""An experiment as cells, and the way from rows to cells."""

from liftgate.experiment.audit import Audit
from liftgate.experiment.buckets import Buckets
from liftgate.experiment.cells import Cells
from liftgate.experiment.design import Design
from liftgate.experiment.experiment import Experiment
from liftgate.experiment.schema import Feature, Schema
from liftgate.experiment.settings import DataSettings

__all__ = ["Audit", "Buckets", "Cells", "DataSettings", "Design", "Experiment", "Feature", "Schema"]
