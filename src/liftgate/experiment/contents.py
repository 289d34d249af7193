"""What reading yields and storage keeps."""

from dataclasses import dataclass, field

from liftgate.compression.buckets import Buckets
from liftgate.compression.seen import SeenRows
from liftgate.experiment.audit import Audit
from liftgate.experiment.cells import Cells
from liftgate.experiment.design import Design
from liftgate.experiment.row_sample import RowSample
from liftgate.schema.features import Schema
from liftgate.schema.roles import NOTHING_CARRIED, ExtraColumns
from liftgate.schema.settings import DataSettings


@dataclass(frozen=True, eq=False, repr=False)
class Contents:
    """The fields of an `Experiment`, which adds the ways to make, divide and summarise one."""

    settings: DataSettings
    schema: Schema
    # Control comes first.
    arms: tuple[str, ...]
    strata: tuple[str, ...]
    design: Design
    buckets: Buckets
    # With several partitions there are none to read. See `Experiment.sum` and `sample`.
    cells: Cells
    # The outcomes that are always 0 or 1.
    binary_outcomes: tuple[str, ...]
    # In order of time; and the people in each wave of the whole log, whatever subset this is.
    waves: tuple[str, ...]
    log_waves: tuple[int, ...]
    # The columns of `Cells.context`, and of `Cells.other_means`, in this order.
    extra_columns: ExtraColumns = NOTHING_CARRIED
    context_schema: Schema = field(default_factory=lambda: Schema(()))
    # People who were given an arm but lack an outcome. Only validation looks at them.
    lost: Cells | None = None
    audit: Audit = field(default_factory=Audit)
    # The record of the whole log's rows that no earlier run had read.
    new_rows: SeenRows | None = None
    # Only a whole log has one, and only until it is stored.
    row_sample: RowSample | None = None
