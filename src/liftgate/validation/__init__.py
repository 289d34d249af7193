"""Whether a log is a sound experiment, and large enough to learn from."""

from collections.abc import Iterable
from typing import TYPE_CHECKING

from liftgate.core.lazy import on_first_use
from liftgate.validation.result import Check, Validation
from liftgate.validation.settings import ValidateSettings

if TYPE_CHECKING:
    from liftgate.experiment import Experiment
    from liftgate.sources import Table
    from liftgate.validation.overlap import require_overlap

__all__ = ["Check", "ValidateSettings", "Validation", "require_overlap", "validate"]

__getattr__ = on_first_use(__name__, overlap=("require_overlap",))


def validate(
    experiment: "Experiment",
    waive: Iterable[str] = (),
    suite: object = None,
    *,
    table: "Table | None" = None,
) -> Validation:
    """Run every check. Those named in `waive` are reported, but do not fail the experiment.

    `suite` is a Great Expectations suite, its JSON or that file's path. It is run on the frame that
    the experiment was made from, or on `table`, the files that it was read from.
    """
    # Great Expectations takes seconds to import, which reading the settings must not cost.
    from liftgate.experiment.experiment import require_experiment
    from liftgate.validation.checklist import run_checks

    waivers = [waive] if isinstance(waive, str) else list(waive)
    return run_checks(require_experiment(experiment, "validate"), waivers, suite, table)
