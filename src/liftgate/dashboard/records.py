"""What one page reads of a project. Each part is read on first use."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

from liftgate.monitoring.history import MonitoredBatch, MonitoringHistory
from liftgate.project.folder import Project
from liftgate.project.registry import open_records, open_registry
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

    def real_batches(self) -> Iterator[MonitoredBatch]:
        """Newest first, without the trials."""
        return (batch for batch in self.monitoring.newest_first() if not batch.is_trial)
