"""Lists or batches in the order in which they came, with the decisions marked between them."""

import math
import re
from bisect import bisect_left
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from liftgate.core.storage import Json
from liftgate.dashboard.listings import is_removal, subject_of
from liftgate.registry import Event
from liftgate.report import drawing
from liftgate.report.drawing import BLUE, GREEN, ORANGE, RED, Chart, text

# One for each moment, or None where it has no such figure.
Values = Sequence[float | None]

# More names than this overlap on a phone.
_MOST_TICKS, _LONGEST_TICK = 3, 12
# The name, colour and symbol of an alert, and of each decision that changes what is in use.
_ALERT = ("Alert", "#d97706", "diamond")
_MARKS = {
    "promoted": ("Promotion", GREEN, "triangle-up"),
    "promoted by hand": ("Promotion", GREEN, "triangle-up"),
    "rolled out": ("Rollout", BLUE, "triangle-up"),
    "withdrawn": ("Withdrawal", RED, "triangle-down"),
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
    # The newest version that decided it. Times are in seconds, so this settles a tie.
    version: int = 0


@dataclass(frozen=True)
class Timeline:
    """Moments are evenly spaced, oldest first, since several may share a day."""

    moments: Sequence[Moment]
    events: Sequence[Event]

    def estimates(self, name: str, found: Sequence[Json | None], colour: str, scale: float) -> Json:
        known = {place: each for place, each in enumerate(found) if each}
        return self._named(
            drawing.whiskered(name, list(known), list(known.values()), colour, scale)
        )

    def values(self, name: str, found: Values, colour: str, dash: str = "solid") -> Json:
        known = {place: each for place, each in enumerate(found) if each is not None}
        return self._named(drawing.line(name, list(known), list(known.values()), colour, dash))

    def mix(self, title: str, reading: str, shares: Sequence[Mapping[str, float]]) -> Chart:
        """Stacked bars. Control comes first, and is grey."""
        traces = []
        for number, arm in enumerate(dict.fromkeys(arm for each in shares for arm in each)):
            trace = self.values(arm, [each.get(arm) for each in shares], drawing.fill(number))
            del trace["mode"], trace["line"]
            traces.append(trace | {"type": "bar", "width": 0.8})
        chart = self.chart(title, reading, "Share of people", traces, tickformat=".0%")
        chart.layout["barmode"] = "stack"
        return chart

    def chart(self, title: str, reading: str, unit: str, traces: list[Json], **y: object) -> Chart:
        last = len(self.moments) - 1
        ticks = range(last, -1, -max(math.ceil(len(self.moments) / _MOST_TICKS), 1))
        labels = [f"{text(_short(self.moments[t].name))}<br>{self.moments[t].day}" for t in ticks]
        across: Json = {"tickvals": list(ticks), "ticktext": labels, "range": [-0.9, last + 0.9]}
        across |= {"zeroline": False, "showgrid": False, "tickangle": 0, "tickfont": {"size": 11}}
        layout = drawing.axes(
            "", unit, xaxis=across, yaxis={"rangemode": "tozero", "domain": [0, 0.88], **y}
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
        times = [(each.time, each.version) for each in self.moments]
        marks: dict[tuple[str, str, str], dict[float, str]] = {}
        for event in self.events:
            if event.action in _MARKS:
                words = f"Version {subject_of(event)} {event.action}"
                # In a tie, a version arrives before what it decided, and leaves after it.
                rank = math.inf if is_removal(event) else event.version or 0
                place = bisect_left(times, (event.time, rank)) - 0.5
                marks.setdefault(_MARKS[event.action], {})[place] = words
        for place, each in enumerate(self.moments):
            if each.has_alert:
                marks.setdefault(_ALERT, {})[place] = text(each.name)
        return [
            {
                "meta": name,
                "x": list(labels),
                # A withdrawal is often followed at once by a promotion.
                "y": [{"triangle-up": 0.45, "triangle-down": -0.45}.get(symbol, 0)] * len(labels),
                "yaxis": "y2",
                "cliponaxis": False,
                "mode": "markers",
                "marker": {"color": colour, "symbol": symbol, "size": 10},
                "hovertext": list(labels.values()),
                "hoverinfo": "text",
            }
            for (name, colour, symbol), labels in marks.items()
        ]


def _short(name: str) -> str:
    """Its end, where a number or a date usually is, without a file's extension."""
    name = re.sub(r"(\.[a-z]+)+$", "", name)
    return name if len(name) <= _LONGEST_TICK else f"…{name[1 - _LONGEST_TICK :]}"
