"""Small parts that every layer shares: errors, arrays, files and workers."""

from liftgate.core.lazy import on_first_use

__getattr__ = on_first_use(__name__, errors=("LiftgateError",), estimate=("Estimate",))
