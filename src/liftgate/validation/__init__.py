"""Whether a log is a sound experiment, and large enough to learn from."""

from collections.abc import Iterable
from typing import TYPE_CHECKING

from liftgate.core.lazy import on_first_use
from liftgate.validation.result import Check, Validation
from liftgate.validation.settings import ValidateSettings

if TYPE_CHECKING:
    from liftgate.experiment import CompressedLog, Experiment
    from liftgate.sources import Table
    from liftgate.validation.assignment import require_overlap

__all__ = ["Check", "ValidateSettings", "Validation", "require_overlap", "validate"]

__getattr__ = on_first_use(__name__, assignment=("require_overlap",))


def validate(
    experiment: "Experiment | CompressedLog",
    waive: Iterable[str] = (),
    suite: object = None,
    *,
    table: "Table | None" = None,
) -> Validation:
    """Check that a log is a sound experiment, and large enough to learn from.

    Args:
        experiment: The log, from `Experiment.from_frame`.
        waive: Checks that are reported but do not fail the experiment, such as `sample_ratio`, or
            `balance:age` for one feature.
        suite: Your own Great Expectations suite, its JSON content, or the path of that file.
        table: The files that the experiment was read from, if it was not made from a frame.

    Returns:
        Every check's verdict, the rows that were left out, and each arm's mean and effect.
    """
    # Great Expectations takes seconds to import, which reading the settings must not cost.
    from liftgate.experiment.experiment import log_of
    from liftgate.validation.checklist import run_checks

    waivers = [waive] if isinstance(waive, str) else list(waive)
    return run_checks(log_of(experiment, "validate"), waivers, suite, table)
