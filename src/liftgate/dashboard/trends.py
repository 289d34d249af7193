"""The charts of lists and of batches over time. Both are given oldest first."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict
from itertools import accumulate

from liftgate.core.storage import Json
from liftgate.dashboard.listings import gain_of, list_name
from liftgate.dashboard.records import Records
from liftgate.dashboard.timeline import Moment, Timeline, Values
from liftgate.monitoring.health import SMALLEST_DISTANCE
from liftgate.monitoring.history import MonitoredBatch
from liftgate.registry import Event
from liftgate.report.drawing import BLUE, GREY, RED, TEAL, Chart, style
from liftgate.report.wording import PER

# More lines than this cannot be told apart.
_MOST_LINES = 6


def list_charts(lists: Sequence[Json], records: Records) -> Iterator[Chart]:
    timeline = _timeline_of_lists(lists, records.history.events)
    if any(earned := [each["earned"] for each in lists]):
        promised = [records.promised(each) for each in lists]
        holdout = _values([each["holdout"] and each["holdout"]["total"] for each in lists])
        traces = [
            timeline.values("Promised", promised, GREY, "dash"),
            timeline.estimates("Earned, with its 95% interval", earned, BLUE, 1),
            timeline.values("Against the holdout", holdout, TEAL, "dot"),
        ]
        reading = "What each list earned over control for all. The promise leaves out exploring."
        yield timeline.chart("Earnings by list", reading, "Earned", traces)
        traces = [
            timeline.values("Promised", _running_total(promised), GREY, "dash"),
            timeline.values("Earned", _running_total(_values(earned)), BLUE),
            timeline.values("Against the holdout", _running_total(holdout), TEAL, "dot"),
        ]
        yield timeline.chart("Earnings in total", "The same, added up.", "Earned so far", traces)

    shares = [{arm: rows / each["rows"] for arm, rows in each["arms"].items()} for each in lists]
    yield timeline.mix("Arms sent", "What people got, exploring included.", shares)

    traces = [timeline.values("Explored", [each["explored"] for each in lists], BLUE)]
    reading = "The people who got another arm than their likeliest."
    yield timeline.chart("Share explored", reading, "Share of people", traces, tickformat=".0%")
    if any(costs := [each["exploration_cost"] for each in lists]):
        traces = [timeline.estimates("Cost, with its 95% interval", costs, BLUE, 1)]
        reading = "What each list would have earned in addition, had it not explored."
        yield timeline.chart("Cost of exploring", reading, "Cost", traces)


def _timeline_of_lists(lists: Sequence[Json], events: Sequence[Event]) -> Timeline:
    moments, time = [], ""
    for sent in lists:
        newest = max(map(int, sent["versions"]), default=0)
        # A scored file that was found on disk is placed just after its newest version was made.
        made = next((event.time for event in events if event.version == newest), "")
        time = max(time, sent.get("time") or f"{made} and later")
        is_refused = sent["state"] == "refused"
        moments.append(Moment(list_name(sent), sent["date"] or "", time, is_refused, newest))
    return Timeline(moments, events)


def _values(estimates: Sequence[Json | None], scale: float = 1) -> Values:
    return [scale * each["value"] if each else None for each in estimates]


def _running_total(values: Values) -> Values:
    totals = accumulate(value or 0.0 for value in values)
    return [None if value is None else total for value, total in zip(values, totals, strict=True)]


def batch_charts(batches: Sequence[MonitoredBatch], events: Sequence[Event]) -> Iterator[Chart]:
    moments = [
        Moment(b.name, b.time[:10], b.time, b.status != "ok", b.health.version if b.health else 0)
        for b in batches
    ]
    timeline = Timeline(moments, events)
    if any(realised := [gain_of(batch, "realised_gain") for batch in batches]):
        promised = _values([gain_of(batch, "promised_gain") for batch in batches], PER)
        traces = [
            timeline.values("Promised", promised, GREY, "dash"),
            timeline.estimates("Realised, with its 95% interval", realised, BLUE, PER),
        ]
        reading = (
            "The gain over control of the version that scored each batch, had it not explored."
        )
        yield timeline.chart("Realised gain", reading, "Gain per 1,000 people", traces)
    yield from _guardrail_charts(batches, timeline)
    reading = "The arms that the policy picks for each batch, before exploring."
    yield timeline.mix("Arm mix", reading, _shifts(batches, "arm_mix", "batch"))
    yield _drift_chart("Score drift", _shifts(batches, "score_drift", "distance"), timeline)
    yield _drift_chart("Feature drift", _shifts(batches, "feature_drift", "distance"), timeline)


def _guardrail_charts(batches: Sequence[MonitoredBatch], timeline: Timeline) -> Iterator[Chart]:
    found = [
        {(g.outcome, g.limit < 0): g for g in batch.health.guardrails} if batch.health else {}
        for batch in batches
    ]
    for key in dict.fromkeys(key for each in found for key in each if each[key].change):
        own = [each.get(key) for each in found]
        changes = [asdict(g)["change"] if g else None for g in own]
        traces = [
            timeline.values("Limit", [PER * g.limit if g else None for g in own], RED, "dash"),
            timeline.estimates("Change, with its 95% interval", changes, BLUE, PER),
        ]
        reading = "The guardrail is broken where the whole interval lies beyond the limit."
        yield timeline.chart(f"Guardrail: {key[0]}", reading, "Change per 1,000 people", traces)


def _drift_chart(title: str, distances: list[dict[str, float]], timeline: Timeline) -> Chart:
    ordered = sorted((entry for each in distances for entry in each.items()), key=lambda e: -e[1])
    names = list(dict.fromkeys(name for name, _ in ordered))[:_MOST_LINES]
    traces = [
        timeline.values(name, [each.get(name) for each in distances], *style(number))
        for number, name in enumerate(names)
    ]
    bar = [SMALLEST_DISTANCE] * len(distances)
    traces.append(timeline.values("Large enough to matter", bar, GREY, "dash"))
    reading = "The largest distances from the people whom the version was trained on."
    return timeline.chart(title, reading, "Standard deviations", traces)


def _shifts(batches: Sequence[MonitoredBatch], kind: str, field: str) -> list[dict[str, float]]:
    shifts = (batch.health.shifts if batch.health else () for batch in batches)
    return [{s.name: getattr(s, field) for s in each if s.kind == kind} for each in shifts]
