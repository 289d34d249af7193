"""Whether a candidate replaces the champion."""

from typing import TYPE_CHECKING

from liftgate.core.lazy import on_first_use

if TYPE_CHECKING:
    from liftgate.promotion.learning import Result, learn
    from liftgate.promotion.planning import plan

__all__ = ["Result", "learn", "plan"]

__getattr__ = on_first_use(__name__, learning=("Result", "learn"), planning=("plan",))
