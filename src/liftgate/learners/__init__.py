"""From an experiment to a policy."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from liftgate.learners.fitting import fit, fit_policy

__all__ = ["fit", "fit_policy"]


def __getattr__(name: str) -> Any:
    # Imported on first use, so that reading `learners.settings` loads nothing that trains.
    if name not in __all__:
        raise AttributeError(f"module 'liftgate.learners' has no attribute {name!r}")
    return getattr(import_module("liftgate.learners.fitting"), name)
