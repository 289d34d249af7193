"""Whether a log is a sound experiment, and large enough to learn from."""

from collections.abc import Iterable
from typing import TYPE_CHECKING

from liftgate.validation.result import Check, Validation
from liftgate.validation.settings import ValidateSettings

if TYPE_CHECKING:
    from liftgate.experiment import Experiment

__all__ = ["Check", "ValidateSettings", "Validation", "validate"]


def validate(experiment: "Experiment", waive: Iterable[str] = ()) -> Validation:
    """Run every check. Those named in `waive` are reported, but do not fail the experiment."""
    # Great Expectations takes seconds to import, which reading the settings must not cost.
    from liftgate.validation.verdict import judge

    return judge(experiment, [waive] if isinstance(waive, str) else list(waive))
