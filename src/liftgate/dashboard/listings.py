"""The dashboard's tables."""

from collections.abc import Iterable, Sequence
from dataclasses import asdict
from itertools import pairwise
from pathlib import PurePath

from liftgate.core.storage import Json, hash_content
from liftgate.monitoring.health import Health
from liftgate.monitoring.history import MonitoredBatch
from liftgate.registry import Event, History, Version
from liftgate.report.run import TONES
from liftgate.report.tables import Badge, Cell, Link, Number, TextTable, count, estimated, share
from liftgate.report.wording import PER, capital, moment, percent

_BY_HAND = ("promoted by hand", "rolled out", "rolled back")
_LIST_STATES = {
    "known": Badge("Outcomes known", "good"),
    "waiting": Badge("Waiting for outcomes"),
    "refused": Badge("Refused", "bad"),
    "retracted": Badge("Retracted"),
}


def is_removal(event: Event) -> bool:
    return event.action in ("withdrawn", "rolled back")


def subject_of(event: Event) -> int | None:
    """The version that a decision is about."""
    return event.champion if is_removal(event) else event.version


def version_link(number: int | None) -> Cell:
    return "" if number is None else Link(f"Version {number}", f"version-{number}.html")


def version_state(number: int, history: History) -> Badge:
    if number == history.champion:
        return Badge("In use", "good")
    if history.rollout and number == history.rollout.version:
        return Badge(f"In use for {percent(history.rollout.share)}", "good")
    if number == history.awaiting:
        return Badge("Awaiting approval", "warn")
    for event in reversed(history.events):
        if event.champion == number and is_removal(event):
            return decision_badge(event)
        if event.champion == number and event.action.startswith("promoted"):
            return Badge("Replaced")
    return Badge("Not promoted")


def decision_badge(event: Event) -> Badge:
    extent = f" to {percent(event.share)}" if event.share else ""
    return Badge(capital(event.action) + extent, TONES.get(event.action, "plain"))


def versions(found: Sequence[Version], history: History, comparable: Sequence[int]) -> TextTable:
    """Newest first."""
    links = {b: Link(f"with version {a}", f"compare-{a}-{b}.html") for a, b in pairwise(comparable)}
    return [
        {
            "Report": version_link(each.number),
            "State": version_state(each.number, history),
            "Made": moment(each.record["created"]),
            "Method": each.record["method"] if each.record["personalised"] else "best single arm",
            "Gain per 1,000 when made": estimated(each.record["gain_over_control"], PER),
            "Compare": links.get(each.number, ""),
        }
        for each in reversed(found)
    ]


def decisions(events: Sequence[Event]) -> TextTable:
    """Newest first."""
    return [
        {
            "Version": version_link(subject_of(event)),
            "Decision": decision_badge(event),
            "Time": moment(event.time),
            "By": event.author or ("a person" if event.action in _BY_HAND else "the gate"),
            "Reason": event.reason,
        }
        for event in reversed(events)
    ]


def batch_state(batch: MonitoredBatch) -> Badge:
    if batch.health is None:
        return Badge("Failed", "bad")
    alerts = len(batch.health.alerts)
    words = f"{alerts} alert{'s' * (alerts > 1)}" if alerts else "Healthy"
    if batch.is_trial:
        return Badge(f"Trial: {words.lower()}")
    return Badge(words, "bad" if alerts else "good")


def batches(found: Iterable[MonitoredBatch]) -> TextTable:
    return [
        {
            "Batch": Link(batch.name, f"batch-{batch.id}.html"),
            "State": batch_state(batch),
            "Checked": moment(batch.time),
            "Judged under": version_link(batch.health.version) if batch.health else "",
            "Rows": count(batch.health.rows) if batch.health else "",
            "Gain per 1,000": estimated(gain_of(batch, "realised_gain"), PER, unknown=""),
            "Promised": estimated(gain_of(batch, "promised_gain"), PER, unknown=""),
        }
        for batch in found
    ]


def gain_of(batch: MonitoredBatch, which: str) -> Json | None:
    gain = getattr(batch.health, which, None)
    return asdict(gain) if gain else None


def shifts(health: Health) -> TextTable:
    """Alerts first, and then by distance."""

    def is_alert(description: str) -> bool:
        return any(alert.message.startswith(description) for alert in health.alerts)

    return [
        {
            "Comparison": shift.description,
            "Finding": Badge("Alert", "bad") if is_alert(shift.description) else Badge("No alert"),
            "Distance": Number(f"{shift.distance:.3f}"),
            "p, corrected": Number(
                "under 0.001" if shift.p_value < 0.001 else f"{shift.p_value:.2g}"
            ),
        }
        for shift in sorted(health.shifts, key=lambda s: (not is_alert(s.description), -s.distance))
    ]


def list_name(sent: Json) -> str:
    """People know a list by the file that `score` wrote."""
    return PurePath(sent["file"]).name if sent["file"] else str(sent["name"])


def list_address(sent: Json) -> str:
    """A list's name may hold any character."""
    return f"list-{hash_content(sent['name'])[:16]}.html"


def list_state(sent: Json) -> Badge:
    return _LIST_STATES[sent["state"]]


def lists(found: Sequence[Json]) -> TextTable:
    """Newest first."""
    return [
        {
            "List": Link(list_name(sent), list_address(sent)),
            "State": list_state(sent),
            "Sent": sent["date"] or "",
            "Version": ", ".join("none" if each == "0" else each for each in sent["versions"]),
            "Rows": count(sent["rows"]),
            "Explored": share(sent["explored"]),
            "Earned": estimated(sent["earned"], unknown=""),
        }
        for sent in reversed(found)
    ]


def rollouts(found: Sequence[Json]) -> TextTable:
    return [
        {
            "Version": version_link(each["version"]),
            "Rows that got it": count(each["rows"]),
            "Other rows": count(each["other_rows"]),
            "Its lead per 1,000 people": estimated(each["per_person"], PER),
        }
        for each in found
    ]
