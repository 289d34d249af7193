"""What one page reads of a project. Each part is read on first use."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property

from liftgate.core.errors import LiftgateError
from liftgate.core.storage import Json
from liftgate.monitoring.history import MonitoredBatch, MonitoringHistory
from liftgate.project.folder import Project
from liftgate.project.registry import open_records, open_registry
from liftgate.project.sent import statement
from liftgate.registry import History, Registry


@dataclass(frozen=True)
class Records:
    project: Project
    # See `MonitoringHistory.known`.
    known_batches: dict[str, MonitoredBatch]

    @cached_property
    def registry(self) -> Registry:
        return open_registry(self.project)

    @cached_property
    def history(self) -> History:
        return self.registry.history()

    @cached_property
    def monitoring(self) -> MonitoringHistory:
        return MonitoringHistory(open_records(self.project, "monitoring"), self.known_batches)

    @cached_property
    def batches(self) -> dict[str, MonitoredBatch]:
        """By id, newest first."""
        return {batch.id: batch for batch in self.monitoring.newest_first()}

    @cached_property
    def statement(self) -> Json:
        """The ledger's figures, as in reports/earnings.json."""
        return statement(self.project)

    @property
    def sent_lists(self) -> list[Json]:
        """Oldest first, without those that were retracted."""
        return [each for each in self.statement["lists"] if each["state"] != "retracted"]

    def promised(self, sent: Json) -> float | None:
        """What its versions promised for the rows of a list that are counted, in total."""
        versions = {int(number): rows for number, rows in sent["versions"].items()}
        with suppress(LiftgateError):
            # Version 0 is control for all, which promises nothing.
            total = sum(
                self.registry.version(n).promised.value * rows for n, rows in versions.items() if n
            )
            return total * sent["counted"] / sent["rows"] if sent["counted"] else None
        return None

    def real_batches(self) -> Iterator[MonitoredBatch]:
        """Newest first, without the trials."""
        return (batch for batch in self.monitoring.newest_first() if not batch.is_trial)
