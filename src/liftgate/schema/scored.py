"""What the columns that scoring adds say of a row."""

import numpy as np

from liftgate.core.arrays import Flags
from liftgate.schema.rows import Rows
from liftgate.schema.settings import POLICY_VERSION, PROPENSITY, DataSettings
from liftgate.schema.spelling import Spelling

# True in a decision that the service made after a limit had closed an arm.
LIMIT_REACHED = "limit_reached"
# The column of times in a project without `data.time`.
DECIDED_AT = "decided_at"


def logs_taken_arm(rows: Rows) -> bool:
    """Scoring writes `propensity` after the version. One before it came with the input."""
    return (rows.place_of(PROPENSITY) or 0) > (rows.place_of(POLICY_VERSION) or 0)


def explored(rows: Rows, data: DataSettings) -> Flags:
    """The rows whose arm was drawn with a logged chance."""
    name = f"{PROPENSITY}_{data.control}"
    if not rows.has(name) and logs_taken_arm(rows):
        name = PROPENSITY
    return ~np.isnan(rows.column(name, "", Spelling(data.missing), optional=True).numbers())
