"""Any two versions, judged on the same rows."""

from dataclasses import dataclass

from liftgate.dashboard.records import Records
from liftgate.report.changes import Changes


@dataclass(frozen=True)
class Comparisons:
    records: Records

    def of(self, earlier: int, later: int) -> tuple[Changes, str]:
        """The two side by side, and a sentence on the rows that judge them."""
        before, after = (self.records.registry.version(n).record for n in (earlier, later))
        return Changes(before, after), "No rows can judge both, so their gains are not compared."
