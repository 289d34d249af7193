"""The dashboard's tables."""

from collections.abc import Iterable, Sequence
from dataclasses import asdict
from pathlib import PurePath

from liftgate.core.estimate import Estimate
from liftgate.core.storage import hash_content
from liftgate.monitoring.health import Health
from liftgate.monitoring.history import MonitoredBatch
from liftgate.registry import Event, History, Version
from liftgate.report.run import TONES
from liftgate.report.tables import Badge, Cell, Link, Number, TextTable, count, estimated
from liftgate.report.wording import PER, Json, capital, moment, percent


def figure(estimate: Estimate | None, scale: float = PER) -> Number:
    return estimated(asdict(estimate), scale) if estimate else Number("")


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
        if event.champion == number and event.action in ("withdrawn", "rolled back"):
            return decision_badge(event)
        if event.champion == number and event.action.startswith("promoted"):
            return Badge("Replaced")
    return Badge("Not promoted")


def decision_badge(event: Event) -> Badge:
    share = f" to {percent(event.share)}" if event.share else ""
    return Badge(capital(event.action) + share, TONES.get(event.action, "plain"))


def versions(found: Sequence[Version], history: History, comparable: Sequence[int]) -> TextTable:
    """Newest first."""
    before = dict(zip(comparable[1:], comparable, strict=False))

    def row(version: Version) -> list[Cell]:
        number, record = version.number, version.record
        other = before.get(number)
        return [
            version_link(number),
            version_state(number, history),
            moment(record["created"]),
            record["method"] if record["personalised"] else "best single arm",
            estimated(record["gain_over_control"], PER),
            Link(f"with version {other}", f"compare-{other}-{number}.html") if other else "",
        ]

    headers = ("Report", "State", "Made", "Method", "Gain per 1,000 when made", "Compare")
    return TextTable(headers, [row(version) for version in reversed(found)])


def decisions(events: Sequence[Event]) -> TextTable:
    """Newest first."""

    def row(event: Event) -> list[Cell]:
        is_removal = event.action in ("withdrawn", "rolled back")
        return [
            version_link(event.champion if is_removal else event.version),
            decision_badge(event),
            moment(event.time),
            event.author or ("a person" if event.action in _BY_HAND else "the gate"),
            event.reason,
        ]

    headers = ("Version", "Decision", "Time", "By", "Reason")
    return TextTable(headers, [row(event) for event in reversed(events)])


_BY_HAND = ("promoted by hand", "rolled out", "rolled back")


def batch_state(batch: MonitoredBatch) -> Badge:
    if batch.health is None:
        return Badge("Failed", "bad")
    alerts = len(batch.health.alerts)
    words = f"{alerts} alert{'s' * (alerts > 1)}" if alerts else "Healthy"
    if batch.is_trial:
        return Badge(f"Trial: {words.lower()}")
    return Badge(words, "bad" if alerts else "good")


def batches(found: Iterable[MonitoredBatch]) -> TextTable:
    def row(batch: MonitoredBatch) -> list[Cell]:
        start: list[Cell] = [
            Link(batch.name, f"batch-{batch.id}.html"),
            batch_state(batch),
            moment(batch.time),
        ]
        if (health := batch.health) is None:
            return [*start, "", *[Number("")] * 3]
        gains = map(figure, (health.realised_gain, health.promised_gain))
        return [*start, version_link(health.version), count(health.rows), *gains]

    headers = ("Batch", "State", "Checked", "Judged under", "Rows")
    return TextTable((*headers, "Gain per 1,000", "Promised"), [row(batch) for batch in found])


def shifts(health: Health) -> TextTable:
    """Alerts first, and then by distance."""
    alerts = [alert.message for alert in health.alerts]

    def is_alert(description: str) -> bool:
        return any(message.startswith(description) for message in alerts)

    ordered = sorted(health.shifts, key=lambda s: (not is_alert(s.description), -s.distance))
    return TextTable(
        ("Comparison", "Finding", "Distance", "p, corrected"),
        [
            (
                shift.description,
                Badge("Alert", "bad") if is_alert(shift.description) else Badge("No alert"),
                Number(f"{shift.distance:.3f}"),
                Number("under 0.001" if shift.p_value < 0.001 else f"{shift.p_value:.2g}"),
            )
            for shift in ordered
        ],
    )


def list_name(sent: Json) -> str:
    """People know a list by the file that `score` wrote."""
    return PurePath(sent["file"]).name if sent["file"] else str(sent["name"])


def list_address(sent: Json) -> str:
    """A list's name may hold any character."""
    return f"list-{hash_content(sent['name'])[:16]}.html"


def list_state(sent: Json) -> Badge:
    states = {
        "known": Badge("Outcomes known", "good"),
        "waiting": Badge("Waiting for outcomes"),
        "refused": Badge("Refused", "bad"),
        "retracted": Badge("Retracted"),
    }
    return states[sent["state"]]


def lists(found: Sequence[Json]) -> TextTable:
    """Newest first."""

    def row(sent: Json) -> list[Cell]:
        return [
            Link(list_name(sent), list_address(sent)),
            list_state(sent),
            sent["date"] or "",
            ", ".join("none" if number == "0" else number for number in sent["versions"]),
            count(sent["rows"]),
            Number(percent(sent["explored"])),
            estimated(sent["earned"]) if sent["earned"] else Number(""),
        ]

    headers = ("List", "State", "Sent", "Version", "Rows", "Explored", "Earned")
    return TextTable(headers, [row(sent) for sent in reversed(found)])


def rollouts(found: Sequence[Json]) -> TextTable:
    return TextTable(
        ("Version", "Rows that got it", "Other rows", "Its lead per 1,000 people"),
        [
            (
                version_link(each["version"]),
                count(each["rows"]),
                count(each["other_rows"]),
                estimated(each["per_person"], PER),
            )
            for each in found
        ],
    )
