"""The first page: what is in use, whether it is healthy, and what needs a person."""

import math
from collections.abc import Iterator
from dataclasses import asdict, dataclass
from functools import cached_property
from itertools import chain, islice

from liftgate.core.errors import SettingsError
from liftgate.core.storage import Json
from liftgate.dashboard.listings import list_address, list_name
from liftgate.dashboard.records import Records
from liftgate.dashboard.trends import batch_charts, list_charts
from liftgate.monitoring.health import GuardrailChange, Health
from liftgate.monitoring.history import MonitoredBatch
from liftgate.project.config import load_config
from liftgate.registry import Event
from liftgate.report.changes import changed_settings
from liftgate.report.drawing import Chart
from liftgate.report.run import rollout_in_words
from liftgate.report.tables import Badge, Link, guardrail_state
from liftgate.report.version import VersionView
from liftgate.stages.decision import read_decision

# A quarter of a year of weekly lists. The first page reads no more, however long the history.
_RECENT = 13


@dataclass(frozen=True)
class ToDo:
    """Something that needs a person."""

    badge: Badge
    words: str
    link: Link | None = None
    command: str | None = None


@dataclass(frozen=True)
class Status:
    records: Records

    @cached_property
    def batches(self) -> list[MonitoredBatch]:
        """Newest first."""
        return list(islice(self.records.real_batches(), _RECENT))

    @cached_property
    def lists(self) -> list[Json]:
        """Oldest first."""
        return self.records.sent_lists[-_RECENT:]

    @cached_property
    def champion(self) -> VersionView | None:
        number = self.records.history.champion
        return VersionView.of(self.records.registry.version(number).record) if number else None

    @property
    def latest_change(self) -> Event | None:
        """The decision that put in use what is now in use."""
        idle = ("rejected", "unresolved", "awaiting approval")
        return next(
            (e for e in reversed(self.records.history.events) if e.action not in idle), None
        )

    @property
    def measured(self) -> MonitoredBatch | None:
        """The latest batch with a realised gain."""
        return next((b for b in self.batches if b.health and b.health.realised_gain), None)

    @cached_property
    def chart(self) -> Chart | None:
        """What the recent lists earned, or else the recent batches."""
        if any(sent["earned"] for sent in self.lists):
            return next(list_charts(self.lists, self.records))
        events = self.records.history.events
        return next(batch_charts(self.batches[::-1], events)) if self.measured else None

    @property
    def in_use(self) -> str:
        history = self.records.history
        if rollout := history.rollout:
            return rollout_in_words(rollout.version, rollout.share, history.champion)
        if history.champion is None:
            return "No policy is in use."
        return f"Version {history.champion} is in use."

    @property
    def guide(self) -> int | None:
        """While none is in use, the version that guides `--explore auto`."""
        history = self.records.history
        latest = max((event.version or 0 for event in history.events), default=0)
        return None if history.in_use or history.is_barred(latest) else latest or None

    @property
    def health(self) -> Badge:
        if tasks := self.tasks:
            count = "One thing needs" if len(tasks) == 1 else f"{len(tasks)} things need"
            is_bad = any(task.badge.tone == "bad" for task in tasks)
            return Badge(f"{count} a person.", "bad" if is_bad else "warn")
        if not self.records.history.in_use:
            return Badge("", "warn" if self.latest_change else "plain")
        if not self.batches:
            return Badge("No batch has been monitored yet.")
        return Badge("Nothing needs a person.", "good")

    @cached_property
    def _today(self) -> Json | str:
        """params.yaml, or why it cannot be read."""
        try:
            return load_config(self.records.project.params).to_json()
        except SettingsError as error:
            return str(error)

    @property
    def changed_terms(self) -> list[tuple[str, str, str]]:
        """What `score` applies today that the champion was not judged on."""
        if not self.champion or isinstance(self._today, str):
            return []
        return changed_settings({"policy": self.champion.terms.policy}, self._today)

    @cached_property
    def guardrails(self) -> list[tuple[Json, str]]:
        """Today's guardrails, each with the champion's latest figure and where that comes from."""
        if not self.champion:
            return []
        today = (
            self.champion.terms.policy if isinstance(self._today, str) else self._today["policy"]
        )
        # Of equal times, the one that is yielded later is the later.
        figures, found = sorted(self._guardrail_figures(), key=lambda each: each[0])[::-1], []
        for outcome, bounds in (today.get("guardrails") or {}).items():
            own = (
                (g, source) for _, g, source in figures if g["outcome"] == outcome and g["change"]
            )
            latest, source = next(own, ({"outcome": outcome, "change": None}, ""))
            for direction in ("increase", "decrease"):
                if (limit := bounds.get(f"max_{direction}")) is not None:
                    rule = {"direction": direction, "limit": limit}
                    # An alert, or its absence, says nothing about another limit.
                    is_same = rule.items() <= latest.items()
                    kept = latest if is_same else {"outcome": outcome, "change": latest["change"]}
                    found.append((kept | rule, source))
        return found

    def _guardrail_figures(self) -> Iterator[tuple[str, Json, str]]:
        """The champion's: when each was measured, the figure, and its source in words."""
        assert self.champion is not None
        record, number = self.champion.record, self.records.history.champion
        for guardrail in record["metrics"].get("guardrails") or ():
            yield record["created"], guardrail, f"Measured when version {number} was made."
        for event in self.records.history.events:
            comparison = event.verdict and (event.verdict.look or {}).get("comparison")
            if comparison and comparison["champion_version"] == number:
                for guardrail in comparison["champion"]["guardrails"]:
                    yield event.time, guardrail, f"Measured for version {number} by a later run."
        for batch in reversed(self.batches):
            for part in parts_of(batch):
                for change in part.guardrails if part.version == number else ():
                    source = f"Measured for version {number} on {batch.name}."
                    yield batch.time, as_guardrail(change, part), source

    @cached_property
    def tasks(self) -> list[ToDo]:
        """The gravest first."""
        tasks = chain(
            self._run_tasks(), self._release_tasks(), self._batch_tasks(), self._list_tasks()
        )
        return sorted(tasks, key=lambda task: task.badge.tone != "bad")

    def _run_tasks(self) -> Iterator[ToDo]:
        if isinstance(self._today, str):
            yield ToDo(Badge("Settings", "bad"), self._today)
        decision, events = read_decision(self.records.project), self.records.history.events
        # Another machine may have decided since this one last ran.
        if not decision or (events and events[-1].time > decision.get("time", "")):
            return
        if decision["status"] == "failed":
            words = f"The last run failed. {decision['reason']}"
            yield ToDo(Badge("Failed run", "bad"), words, command="liftgate run")

    def _release_tasks(self) -> Iterator[ToDo]:
        history, latest = self.records.history, self.latest_change
        # It needs a person until a later run has made a new start.
        if latest and latest.action == "withdrawn" and latest.time == history.events[-1].time:
            words = (
                f"Version {latest.champion} was withdrawn. Find out what has changed, and retrain."
            )
            yield ToDo(Badge("Withdrawn", "bad"), words, command="liftgate run")
        for event in history.events[-1:]:
            if event.action == "unresolved":
                yield ToDo(Badge("Undecided", "warn"), event.reason)
        for guardrail, source in self.guardrails:
            # An alert on the latest batch is a task already.
            is_alerted = any(guardrail.get("message") == each.words for each in self._batch_tasks())
            if guardrail_state(guardrail).tone == "bad" and not is_alerted:
                words = f"The guardrail on {guardrail['outcome']} is broken. {source}"
                yield ToDo(Badge("Guardrail", "bad"), words, command="liftgate registry rollback")
        if number := history.awaiting:
            yield ToDo(
                Badge("Approval", "warn"),
                f"Version {number} passed the gate, and is awaiting approval.",
                Link("See what would change", f"version-{number}.html"),
                f"liftgate registry promote {number}",
            )
        if rollout := history.rollout:
            yield ToDo(
                Badge("Rollout", "warn"),
                f"Give version {rollout.version} to everybody once you trust it, or end the "
                "rollout with `liftgate registry rollback`.",
                command=f"liftgate registry promote {rollout.version}",
            )

    def _batch_tasks(self) -> Iterator[ToDo]:
        for batch in self.batches[:1]:
            link = Link(f"See {batch.name}", f"batch-{batch.id}.html")
            if batch.health is None:
                words = f"{batch.name} could not be monitored. {batch.failure}"
                yield ToDo(Badge("Failed batch", "bad"), words, link)
                continue
            is_current = any(p.version in self.records.history.in_use for p in parts_of(batch))
            for alert in batch.health.alerts:
                # What a version did is settled once it is gone. A fault in the data is not.
                if is_current or alert.kind not in ("realised_gain", "guardrail", "withdrawn"):
                    yield ToDo(Badge("Alert", "bad"), alert.message, link)

    def _list_tasks(self) -> Iterator[ToDo]:
        for sent in self.lists:
            if sent["state"] == "refused":
                words = f"The list {list_name(sent)} is not counted. {sent['reason']}"
                yield ToDo(Badge("Refused list", "bad"), words, Link("See it", list_address(sent)))


def parts_of(batch: MonitoredBatch) -> tuple[Health, ...]:
    """The health of each version's rows."""
    return (batch.health, *batch.health.other_versions) if batch.health else ()


def as_guardrail(change: GuardrailChange, health: Health) -> Json:
    """In the form of metrics.json. In a batch, it counts as broken only if it raised an alert."""
    broken = any(alert.message == change.message for alert in health.alerts)
    direction = "increase" if math.copysign(1, change.limit) > 0 else "decrease"
    return asdict(change) | {"direction": direction, "limit": abs(change.limit), "broken": broken}
