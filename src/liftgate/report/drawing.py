"""The parts that charts are drawn from, as Plotly's JSON."""

import html
from collections.abc import Sequence
from dataclasses import dataclass

from liftgate.core.storage import Json

BLUE, ORANGE, GREY = "#1f5fa8", "#c2570c", "#6b7280"
GREEN, RED, TEAL = "#15803d", "#b91c1c", "#0f8a6a"
_PALETTE = (BLUE, ORANGE, TEAL, "#8b46b8", "#b8305c", "#7a6a00")
# Beyond the palette, and on paper without colour, lines differ in their dashes.
_DASHES = ("solid", "dash", "dot", "dashdot")


@dataclass(frozen=True)
class Chart:
    title: str
    # One sentence on how to read it.
    reading: str
    traces: list[Json]
    layout: Json

    @property
    def legend(self) -> list[tuple[str, str, str]]:
        """Name, colour and dash. Pages write legends as HTML, where long names can wrap."""
        return [
            (html.unescape(trace["name"]), trace["marker"]["color"], _dash(trace))
            for trace in self.traces
            if "name" in trace
        ]


def _dash(trace: Json) -> str:
    return str(trace["line"]["dash"]) if "line" in trace else "mark"


def fill(number: int) -> str:
    """The colour of the `number`th arm's bars. Control is grey, and later turns are paler."""
    turn, place = divmod(number - 1, len(_PALETTE))
    if number == 0:
        return "#c9ced6"
    return "rgba({}, {}, {}, {})".format(*bytes.fromhex(_PALETTE[place][1:]), 0.85 * 0.5**turn)


def style(number: int) -> tuple[str, str]:
    """The colour and dash of a chart's `number`th line."""
    turn, place = divmod(number, len(_PALETTE))
    return _PALETTE[place], _DASHES[turn % len(_DASHES)]


def text(label: str) -> str:
    """Plotly reads a subset of HTML in labels, and users' names must stay text."""
    return html.escape(label, quote=False)


def axes(x: str, y: str, **more: Json) -> Json:
    def axis(title: str, extra: Json) -> Json:
        return {
            "title": {"text": title, "font": {"size": 12}, "standoff": 8},
            "automargin": True,
            "gridcolor": "#eceef1",
            "zerolinecolor": "#c5c9d0",
            "fixedrange": True,
        } | extra

    return {"xaxis": axis(x, more.get("xaxis", {})), "yaxis": axis(y, more.get("yaxis", {}))}


def line(
    name: str, x: Sequence[float], y: Sequence[float], colour: str, dash: str = "solid"
) -> Json:
    return {
        "name": text(name),
        "x": list(x),
        "y": list(y),
        "mode": "lines" if len(set(x)) > 1 else "markers",
        "marker": {"color": colour},
        "line": {"color": colour, "dash": dash, "width": 2},
    }


def banded(
    name: str, x: Sequence[float], estimates: Sequence[Json], colour: str, scale: float = 1.0
) -> list[Json]:
    """A line through estimates, over their shaded intervals."""
    band = {
        "x": [*x, *reversed(x)],
        "y": [scale * e["high"] for e in estimates] + [scale * e["low"] for e in estimates[::-1]],
        "mode": "lines",
        "line": {"width": 0},
        "fill": "toself",
        "fillcolor": "rgba({}, {}, {}, 0.15)".format(*bytes.fromhex(colour[1:])),
        "hoverinfo": "skip",
        "showlegend": False,
    }
    return [band, line(name, x, [scale * e["value"] for e in estimates], colour)]


def whiskered(
    name: str, x: Sequence[object], estimates: Sequence[Json], colour: str, scale: float = 1.0
) -> Json:
    """Points with their intervals."""
    return {
        "name": text(name),
        "x": list(x),
        "y": [scale * e["value"] for e in estimates],
        "mode": "markers",
        "marker": {"color": colour},
        "error_y": {
            "array": [scale * (e["high"] - e["value"]) for e in estimates],
            "arrayminus": [scale * (e["value"] - e["low"]) for e in estimates],
            "color": "#374151",
            "thickness": 1,
            "width": 2,
        },
    }


def bars(name: str, x: Sequence[object], estimates: Sequence[Json], colour: str) -> Json:
    points = whiskered(name, x, estimates, colour)
    del points["mode"]
    return points | {"type": "bar"}


def upright(
    name: str, x: float, estimates: Sequence[Json], scale: float, dash: str = "dot"
) -> Json:
    """A vertical mark as tall as the estimates' intervals."""
    ends = [0.0, *(scale * e[end] for e in estimates for end in ("low", "high"))]
    return line(name, [x, x], [min(ends), max(ends)], ORANGE, dash) | {"mode": "lines"}
