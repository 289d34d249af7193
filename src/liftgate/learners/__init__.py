"""From an experiment to a policy."""

from typing import TYPE_CHECKING

from liftgate.core.lazy import on_first_use

if TYPE_CHECKING:
    from liftgate.learners.fitting import fit, fit_policy

__all__ = ["fit", "fit_policy"]

__getattr__ = on_first_use(__name__, fitting=("fit", "fit_policy"))
