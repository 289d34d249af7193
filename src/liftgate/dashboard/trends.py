"""Charts of lists and batches in the order in which they came, with the decisions between them."""

import math
from bisect import bisect_right
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from functools import cached_property
from itertools import accumulate

from liftgate.dashboard.listings import list_name
from liftgate.dashboard.records import Records
from liftgate.monitoring.history import MonitoredBatch
from liftgate.monitoring.methods import SMALLEST_DISTANCE
from liftgate.registry import Event
from liftgate.report.drawing import (
    BLUE,
    GREY,
    ORANGE,
    Chart,
    axes,
    fill,
    line,
    style,
    text,
    whiskered,
)
from liftgate.report.wording import PER, Json

# More names than this overlap on a phone, and more lines cannot be told apart.
_MOST_TICKS, _LONGEST_TICK, _MOST_LINES = 3, 14, 6
_GREEN, _RED, _TEAL = "#15803d", "#b91c1c", "#0f8a6a"
# The name, colour and symbol of an alert, and of each decision that changes what is in use.
_ALERT = ("Alert", "#d97706", "diamond")
_MARKS = {
    "promoted": ("Promotion", _GREEN, "triangle-up"),
    "promoted by hand": ("Promotion", _GREEN, "triangle-up"),
    "rolled out": ("Rollout", BLUE, "triangle-up"),
    "withdrawn": ("Withdrawal", _RED, "triangle-down"),
    "rolled back": ("Rollback", ORANGE, "triangle-down"),
}
# Pages show it once, in the place of a copy above every chart.
MARKS_LEGEND = [*dict.fromkeys(_MARKS.values()), _ALERT]


@dataclass(frozen=True)
class Moment:
    """A list or a batch, on the horizontal axis."""

    name: str
    day: str
    # When it was recorded, which places it among the decisions.
    time: str
    has_alert: bool = False


@dataclass(frozen=True)
class Timeline:
    """Moments are evenly spaced, oldest first, since several may share a day."""

    moments: Sequence[Moment]
    events: Sequence[Event]

    def estimates(self, name: str, found: Sequence[Json | None], colour: str, scale: float) -> Json:
        known = {place: each for place, each in enumerate(found) if each}
        return self._named(whiskered(name, list(known), list(known.values()), colour, scale))

    def values(
        self, name: str, found: Sequence[float | None], colour: str, dash: str = "solid"
    ) -> Json:
        known = {place: each for place, each in enumerate(found) if each is not None}
        return self._named(line(name, list(known), list(known.values()), colour, dash))

    def mix(self, title: str, reading: str, shares: Sequence[Mapping[str, float]]) -> Chart:
        """Stacked bars. Control comes first, and is grey."""
        traces = []
        for number, arm in enumerate(dict.fromkeys(arm for each in shares for arm in each)):
            trace = self.values(arm, [each.get(arm) for each in shares], fill(number))
            traces.append(
                {key: trace[key] for key in trace.keys() - {"mode", "line"}}
                | {"type": "bar", "width": 0.8}
            )
        chart = self.chart(title, reading, "Share of people", traces, tickformat=".0%")
        chart.layout["barmode"] = "stack"
        return chart

    def chart(self, title: str, reading: str, unit: str, traces: list[Json], **y: object) -> Chart:
        last = len(self.moments) - 1
        ticks = range(last, -1, -max(math.ceil(len(self.moments) / _MOST_TICKS), 1))
        labels = [f"{text(_short(self.moments[t].name))}<br>{self.moments[t].day}" for t in ticks]
        across = {"tickvals": list(ticks), "ticktext": labels, "range": [-0.9, last + 0.9]}
        layout = axes(
            "",
            unit,
            xaxis=across
            | {"zeroline": False, "showgrid": False, "tickangle": 0, "tickfont": {"size": 11}},
            yaxis={"rangemode": "tozero", "domain": [0, 0.88], **y},
        )
        # The marks get a strip of their own, above the figures.
        layout["yaxis2"] = {
            "domain": [0.9, 1],
            "range": [-1, 1],
            "visible": False,
            "fixedrange": True,
        }
        layout["margin"] = {"l": 60, "r": 12, "t": 8, "b": 36}
        return Chart(title, reading, [t for t in traces if t["x"]] + self._marks(), layout)

    def _named(self, trace: Json) -> Json:
        names = [text(f"{self.moments[x].name}, {self.moments[x].day}") for x in trace["x"]]
        return trace | {"hovertext": names, "hoverinfo": "text+y+name"}

    def _marks(self) -> list[Json]:
        times = [each.time for each in self.moments]
        marks: dict[tuple[str, str, str], dict[float, str]] = {}
        for event in self.events:
            if event.action in _MARKS:
                number = (
                    event.version if _MARKS[event.action][2] == "triangle-up" else event.champion
                )
                place = bisect_right(times, event.time) - 0.5
                marks.setdefault(_MARKS[event.action], {})[place] = (
                    f"Version {number} {event.action}"
                )
        for place, each in enumerate(self.moments):
            if each.has_alert:
                marks.setdefault(_ALERT, {})[place] = text(each.name)
        return [
            {
                "meta": name,
                "x": list(words),
                # A withdrawal is often followed at once by a promotion.
                "y": [{"triangle-up": 0.45, "triangle-down": -0.45}.get(symbol, 0)] * len(words),
                "yaxis": "y2",
                "cliponaxis": False,
                "mode": "markers",
                "marker": {"color": colour, "symbol": symbol, "size": 10},
                "hovertext": list(words.values()),
                "hoverinfo": "text",
            }
            for (name, colour, symbol), words in marks.items()
        ]


def _short(name: str) -> str:
    return name if len(name) <= _LONGEST_TICK else f"…{name[1 - _LONGEST_TICK :]}"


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
            Moment(list_name(each), each["date"] or "", time, each["state"] == "refused")
            for each, time in zip(self.lists, times, strict=True)
        ]
        return Timeline(moments, self.events)

    def _time(self, sent: Json) -> str:
        """A scored file that was found on disk is placed just after its newest version was made."""
        newest = max(map(int, sent["versions"]), default=0)
        made = next((event.time for event in self.events if event.version == newest), "")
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
            timeline.values("Against the holdout", _values(holdout), _TEAL, "dot"),
        ]
        in_total = [
            timeline.values("Promised", _running_total(promised), GREY, "dash"),
            timeline.values("Earned", _running_total(_values(earned)), BLUE),
            timeline.values("Against the holdout", _running_total(_values(holdout)), _TEAL, "dot"),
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
        moments = [Moment(b.name, b.time[:10], b.time, b.status != "ok") for b in self.batches]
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
                timeline.values("Limit", [PER * g.limit if g else None for g in own], _RED, "dash"),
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
