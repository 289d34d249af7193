"""Whether a version still meets the people it was trained on, and earns what it promised."""

from typing import TYPE_CHECKING

from liftgate.core.lazy import on_first_use
from liftgate.monitoring.health import Alert, Health
from liftgate.monitoring.reference import Reference, build_reference

if TYPE_CHECKING:
    from liftgate.monitoring.batch import monitor_batch

__all__ = ["Alert", "Health", "Reference", "build_reference", "monitor_batch"]

# Validation takes seconds to import, which building a reference must not cost.
__getattr__ = on_first_use(__name__, batch=("monitor_batch",))
