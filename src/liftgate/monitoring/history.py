"""Every batch that was monitored, as one small record each, which never changes."""

import gzip
import json
import re
import secrets
from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import TYPE_CHECKING

import numpy as np
from pydantic import TypeAdapter

from liftgate.core.errors import StorageError
from liftgate.core.estimate import Z_95, Estimate
from liftgate.core.storage import Json, seal, unseal
from liftgate.monitoring.health import Alert, GuardrailChange, Health, Shift
from liftgate.report.wording import PER

if TYPE_CHECKING:
    from liftgate.registry.stores import Store

_FORMAT = 3


@dataclass(frozen=True)
class MonitoredBatch:
    # Those of this format sort by time.
    id: str
    time: str
    name: str
    # None if the batch could not be read.
    health: Health | None
    failure: str | None = None
    # It was judged under a version that it was not meant for, so it says nothing of what is in use.
    is_trial: bool = False

    @property
    def status(self) -> str:
        return self.health.status if self.health else "failed"


_BATCH = TypeAdapter(MonitoredBatch)


@dataclass(frozen=True)
class MonitoringHistory:
    store: "Store"
    # Records by id. A server passes the same dict each time, so that it reads each record once.
    known: dict[str, MonitoredBatch] = field(default_factory=dict)

    def add(self, health: Health, when: datetime, is_trial: bool = False) -> None:
        """`when` is the start of the check, so that it comes before any withdrawal it caused."""
        record_id, time = _stamp(when)
        if widgets := [widget for shift in health.shifts for widget in shift.widgets]:
            content = json.dumps(widgets, default=np.ndarray.tolist).encode()
            self.store.write(f"evidently/{record_id}.json.gz", gzip.compress(content))
        self._write(record_id, time, health.batch, health=health.to_json(), is_trial=is_trial)

    def add_failure(self, name: str, message: str) -> None:
        self._write(*_stamp(datetime.now()), name, health=None, failure=message)

    def newest_first(self) -> Iterator[MonitoredBatch]:
        """Records are read as they are asked for."""
        for name in sorted(self.store.under("batches").sizes(), reverse=True):
            yield self._read(name.removesuffix(".json"), f"batches/{name}")
        earlier = [self._read(record_id, name) for record_id, name in self._snapshots().items()]
        yield from sorted(earlier, key=lambda batch: batch.time, reverse=True)

    def widgets(self, batch: MonitoredBatch) -> list[Json]:
        """The content of Evidently's report. A batch of very few rows has none."""
        if (stored := self.store.read(f"evidently/{batch.id}.json.gz")) is not None:
            return list(json.loads(gzip.decompress(stored)))
        snapshot = self._snapshots().get(batch.id) if batch.health else None
        return json.loads(self.store.read(snapshot) or b"")["widgets"] if snapshot else []

    def _write(self, record_id: str, time: str, name: str, **content: object) -> None:
        record = seal(_FORMAT, {"time": time, "name": name, **content})
        self.store.write(f"batches/{record_id}.json", record)

    def _snapshots(self) -> dict[str, str]:
        """The files of formats 1 and 2, which were an Evidently workspace."""
        names = (name for name in self.store.under("workspace").sizes() if "/snapshots/" in name)
        return {n.rpartition("/")[2].removesuffix(".json"): f"workspace/{n}" for n in names}

    def _read(self, record_id: str, name: str) -> MonitoredBatch:
        if record_id not in self.known:
            stored, place = self.store.read(name) or b"", f"{self.store}/{name}"
            try:
                if name.startswith("batches/"):
                    record = unseal(stored, place, _FORMAT) | {"id": record_id}
                    self.known[record_id] = _BATCH.validate_python(record)
                else:
                    self.known[record_id] = _of_snapshot(record_id, json.loads(stored))
            except (StorageError, ValueError, LookupError) as error:
                # One record must not hide the rest of the history.
                why = str(error) if isinstance(error, StorageError) else f"{place} is damaged."
                return MonitoredBatch(record_id, "", "A record that cannot be read", None, why)
        return self.known[record_id]


def _stamp(when: datetime) -> tuple[str, str]:
    """A new record's id, and its time."""
    moment = when.astimezone(UTC)
    return f"{moment:%Y%m%d-%H%M%S%f}-{secrets.token_hex(3)}", moment.isoformat(timespec="seconds")


def _of_snapshot(record_id: str, snapshot: Json) -> MonitoredBatch:
    """A snapshot holds a table of findings, a table of shifts, and the points that were plotted."""
    _, time = _stamp(datetime.fromisoformat(snapshot["timestamp"]))
    name, tags = snapshot["name"].replace("\N{FULLWIDTH LESS-THAN SIGN}", "<"), snapshot["tags"]
    findings, *compared = (widget["params"]["data"] for widget in snapshot["widgets"])
    if "failed" in tags:
        return MonitoredBatch(record_id, time, name, None, findings[0][0])
    points = {}
    for result in snapshot["metric_results"].values():
        series = result["metric_value_location"]["metric"]["params"]["series"]
        points[result["display_name"], series] = result["value"]
    # Format 1 gave gains per person.
    per = PER if "unit" in snapshot["metadata"] else 1

    def estimate(metric: str, series: str, *ends: str) -> Estimate | None:
        """Only the realised gain was kept with its interval."""
        if (metric, series) not in points:
            return None
        value, low, high = (points[metric, s] / per for s in (series, *(ends or [series] * 2)))
        return Estimate(value, (high - low) / (2 * Z_95), low, high)

    def shift(kind: str, description: str, distance: str, p_value: str) -> Shift:
        quoted = re.search(r"""(['"])(.*?)\1""", description)
        subject = quoted[2] if quoted else ""
        share = points.get((kind, subject)) if kind == "arm_mix" else None
        return Shift(kind, subject, None, float(distance), float(p_value), None, share, description)  # type: ignore[arg-type]

    def guardrail(outcome: str) -> GuardrailChange:
        said = (words for kind, words in findings if kind == "guardrail" and repr(outcome) in words)
        limit = points["guardrail", f"{outcome}: limit"] / per
        return GuardrailChange(outcome, limit, estimate("guardrail", outcome), next(said, ""))

    # Alerts come first among the findings. A trial has no points, so only its first is known.
    alerts = int(points.get(("alerts", "alerts"), "alert" in tags))
    limits = (s for metric, s in points if metric == "guardrail" and s.endswith(": limit"))
    rows = re.findall(r"on ([\d,]+) rows", snapshot["widgets"][0]["title"])[-1]
    health = Health(
        batch=name,
        version=int(snapshot["metadata"]["version"]),
        rows=int(rows.replace(",", "")),
        alerts=tuple(Alert(*finding) for finding in findings[:alerts]),
        shifts=tuple(shift(*row) for row in compared[0]),
        promised_gain=estimate("gain", "promised"),
        realised_gain=estimate("gain", "realised", "95% low", "95% high"),
        gain_message=" ".join(words for kind, words in findings if kind == "realised_gain"),
        guardrails=tuple(guardrail(series.removesuffix(": limit")) for series in limits),
    )
    return MonitoredBatch(record_id, time, name, health, is_trial="trial" in tags)
