"""The charts of lists and of batches over time."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from functools import cached_property
from itertools import accumulate

from liftgate.dashboard.listings import list_name
from liftgate.dashboard.records import Records
from liftgate.dashboard.timeline import Moment, Timeline
from liftgate.monitoring.history import MonitoredBatch
from liftgate.monitoring.methods import SMALLEST_DISTANCE
from liftgate.registry import Event
from liftgate.report.drawing import (
    BLUE,
    GREY,
    RED,
    TEAL,
    Chart,
    style,
)
from liftgate.report.wording import PER, Json

# More lines than this cannot be told apart.
_MOST_LINES = 6


@dataclass(frozen=True)
class ListTrends:
    # Oldest first.
    lists: Sequence[Json]
    events: Sequence[Event]
    records: Records

    @cached_property
    def _timeline(self) -> Timeline:
        times = accumulate(map(self._time, self.lists), max)
        moments = [
            Moment(
                list_name(each), each["date"] or "", time, each["state"] == "refused", _newest(each)
            )
            for each, time in zip(self.lists, times, strict=True)
        ]
        return Timeline(moments, self.events)

    def _time(self, sent: Json) -> str:
        """A scored file that was found on disk is placed just after its newest version was made."""
        made = next((event.time for event in self.events if event.version == _newest(sent)), "")
        return str(sent.get("time") or f"{made} and later")

    @property
    def earnings(self) -> list[Chart]:
        """By list, and then in total."""
        timeline, earned = self._timeline, [each["earned"] for each in self.lists]
        if not any(earned):
            return []
        promised = [self.records.promised(each) for each in self.lists]
        holdout = [each["holdout"] and each["holdout"]["total"] for each in self.lists]
        by_list = [
            timeline.values("Promised", promised, GREY, "dash"),
            timeline.estimates("Earned, with its 95% interval", earned, BLUE, 1),
            timeline.values("Against the holdout", _values(holdout), TEAL, "dot"),
        ]
        in_total = [
            timeline.values("Promised", _running_total(promised), GREY, "dash"),
            timeline.values("Earned", _running_total(_values(earned)), BLUE),
            timeline.values("Against the holdout", _running_total(_values(holdout)), TEAL, "dot"),
        ]
        reading = "What each list earned over control for all. The promise leaves out exploring."
        return [
            timeline.chart("Earnings by list", reading, "Earned", by_list),
            timeline.chart("Earnings in total", "The same, added up.", "Earned so far", in_total),
        ]

    @property
    def mix(self) -> Chart:
        shares = [{a: rows / s["rows"] for a, rows in s["arms"].items()} for s in self.lists]
        return self._timeline.mix("Arms sent", "What people got, exploring included.", shares)

    @property
    def exploring(self) -> list[Chart]:
        timeline, costs = self._timeline, [each["exploration_cost"] for each in self.lists]
        share = timeline.values("Explored", [each["explored"] for each in self.lists], BLUE)
        reading = "The people who got another arm than their likeliest."
        charts = [
            timeline.chart("Share explored", reading, "Share of people", [share], tickformat=".0%")
        ]
        if any(costs):
            cost = timeline.estimates("Cost, with its 95% interval", costs, BLUE, 1)
            reading = "What each list would have earned in addition, had it not explored."
            charts.append(timeline.chart("Cost of exploring", reading, "Cost", [cost]))
        return charts


def _values(estimates: Sequence[Json | None]) -> list[float | None]:
    return [each["value"] if each else None for each in estimates]


def _running_total(values: Sequence[float | None]) -> list[float | None]:
    totals = accumulate(value or 0.0 for value in values)
    return [None if value is None else total for value, total in zip(values, totals, strict=True)]


@dataclass(frozen=True)
class BatchTrends:
    # Oldest first.
    batches: Sequence[MonitoredBatch]
    events: Sequence[Event]

    @property
    def _timeline(self) -> Timeline:
        moments = [
            Moment(
                b.name, b.time[:10], b.time, b.status != "ok", b.health.version if b.health else 0
            )
            for b in self.batches
        ]
        return Timeline(moments, self.events)

    @property
    def gain(self) -> list[Chart]:
        timeline, healths = self._timeline, [batch.health for batch in self.batches]
        realised = [asdict(h.realised_gain) if h and h.realised_gain else None for h in healths]
        promised = [PER * h.promised_gain.value if h and h.promised_gain else None for h in healths]
        traces = [
            timeline.values("Promised", promised, GREY, "dash"),
            timeline.estimates("Realised, with its 95% interval", realised, BLUE, PER),
        ]
        reading = (
            "The gain over control of the version that scored each batch, had it not explored."
        )
        chart = timeline.chart("Realised gain", reading, "Gain per 1,000 people", traces)
        return [chart] if any(realised) else []

    @property
    def guardrails(self) -> list[Chart]:
        timeline, charts = self._timeline, []
        found = [
            {(g.outcome, g.limit < 0): g for g in b.health.guardrails} if b.health else {}
            for b in self.batches
        ]
        for key in dict.fromkeys(key for each in found for key in each if each[key].change):
            own = [each.get(key) for each in found]
            traces = [
                timeline.values("Limit", [PER * g.limit if g else None for g in own], RED, "dash"),
                timeline.estimates(
                    "Change, with its 95% interval",
                    [asdict(g)["change"] if g else None for g in own],
                    BLUE,
                    PER,
                ),
            ]
            reading = "The guardrail is broken where the whole interval lies beyond the limit."
            charts.append(
                timeline.chart(f"Guardrail: {key[0]}", reading, "Change per 1,000 people", traces)
            )
        return charts

    @property
    def mix(self) -> Chart:
        reading = "The arms that the policy picks for each batch, before exploring."
        return self._timeline.mix("Arm mix", reading, self._shifts("arm_mix", "batch"))

    @property
    def drift(self) -> list[Chart]:
        timeline, charts = self._timeline, []
        for kind, title in (("score_drift", "Score drift"), ("feature_drift", "Feature drift")):
            found, largest = self._shifts(kind, "distance"), dict[str, float]()
            for name, distance in (entry for each in found for entry in each.items()):
                largest[name] = max(largest.get(name, 0), distance)
            names = sorted(largest, key=lambda name: -largest[name])[:_MOST_LINES]
            traces = [
                timeline.values(name, [each.get(name) for each in found], *style(number))
                for number, name in enumerate(names)
            ]
            bar = timeline.values(
                "Large enough to matter", [SMALLEST_DISTANCE] * len(found), GREY, "dash"
            )
            reading = "The largest distances from the people whom the version was trained on."
            charts.append(timeline.chart(title, reading, "Standard deviations", [*traces, bar]))
        return charts

    def _shifts(self, kind: str, field: str) -> list[dict[str, float]]:
        shifts = (batch.health.shifts if batch.health else () for batch in self.batches)
        return [{s.name: getattr(s, field) for s in each if s.kind == kind} for each in shifts]


def _newest(sent: Json) -> int:
    return max(map(int, sent["versions"]), default=0)
