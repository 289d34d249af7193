"""Two versions side by side."""

import json
import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from liftgate.core.storage import Json
from liftgate.report.tables import Cell, Number, TextTable, estimated, guardrail_state, share
from liftgate.report.wording import NOBODY, PER, amount, per_thousand, percent

_UNSET = "not set"
# Among many arms there are hundreds of moves, and few of them matter.
_MOST_MOVES = 8
# They may hold a password or a signed address.
_UNSHOWN = ("data.path", "data.query", "data.events.path", "data.events.query")


@dataclass(frozen=True)
class Changes:
    """From one version to another, given their records."""

    before: Json
    after: Json
    # Both on the same rows, as in the gate's `look.comparison`: `champion` is the version before.
    comparison: Json | None = None

    @property
    def names(self) -> tuple[str, str]:
        after = self.after.get("version")
        return f"Version {self.before['version']}", f"Version {after}" if after else "This run"

    @property
    def _sides(self) -> tuple[Json, Json]:
        if self.comparison:
            return self.comparison["champion"], self.comparison["candidate"]
        return self.before, self.after

    @property
    def sentences(self) -> list[str]:
        said = []
        if comparison := self.comparison:
            earlier, later = (name.lower() for name in self.names)
            difference, rows = comparison["difference"], f"On the same {comparison['rows']:,} rows"
            if difference["low"] < difference["high"]:
                said.append(f"{rows}, {later} makes {per_thousand(difference)} against {earlier}.")
            else:
                said.append(f"{rows}, nothing tells the gain of {later} from that of {earlier}.")
            moved = sum(part for *_, part in self._moves)
            said.append(f"It gives another arm to {percent(moved)} of people.")
            then, now = (side["gain_over_control"]["value"] for side in self._sides)
            if not math.isclose(then + difference["value"], now, rel_tol=1e-3, abs_tol=1e-9):
                said.append("Each figure leaves out the rows for which one of its arms was closed.")
        if all("lineage" in record for record in (self.before, self.after)):
            then, now = self.before["lineage"], self.after["lineage"]
            for key, words in (("data_hash", "data"), ("code_hash", "liftgate code")):
                if then[key] != now[key]:
                    said.append(f"It was trained with other {words}.")
            if not self.settings:
                said.append("The settings are the same.")
        return said

    @property
    def figures(self) -> TextTable:
        """Gains from different rows would mislead, so they appear only with a comparison."""
        arms = {arm: None for side in self._sides for arm in side["assigned"]}
        given = [a for a in arms if any(s["assigned"].get(a, 0) > NOBODY for s in self._sides)]
        then, now = (self._column(side, given) for side in self._sides)
        return self._table((words, then[words], now[words]) for words in then)

    def _column(self, side: Json, arms: list[str]) -> dict[str, Cell]:
        cells: dict[str, Cell] = {}
        if self.comparison:
            cells["Gain per 1,000 people, on these rows alone"] = estimated(
                side["gain_over_control"], PER
            )
            cells["Spend per 1,000 people"] = Number(amount(PER * side["cost"], signed=False))
            for each in side["guardrails"]:
                outcome, change = each["outcome"], estimated(each["change"], PER)
                cells[f"Change in {outcome} per 1,000 people"] = change
                cells[f"Guardrail on the {each['direction']} in {outcome}"] = guardrail_state(each)
        return cells | {f"Who gets {arm}": share(side["assigned"].get(arm, 0)) for arm in arms}

    def _table(self, rows: Iterable[tuple[Cell, Cell, Cell]], header: str = "") -> TextTable:
        return [dict(zip((header, *self.names), row, strict=True)) for row in rows]

    @property
    def moves(self) -> TextTable:
        return [
            {"Who moves": f"From {then} to {now}", "Share of all people": share(part)}
            for then, now, part in self._moves[:_MOST_MOVES]
        ]

    @property
    def _moves(self) -> list[tuple[str, str, float]]:
        moves = [
            (then, now, part)
            for then, shares in (self.comparison or {}).get("moves", {}).items()
            for now, part in shares.items()
            if then != now and part > NOBODY
        ]
        return sorted(moves, key=lambda move: -move[2])

    @property
    def settings(self) -> TextTable:
        then, now = (r.get("lineage", {}).get("settings", {}) for r in (self.before, self.after))
        return self._table(changed_settings(then, now), "Setting")


def changed_settings(then: Json, now: Json) -> list[tuple[str, str, str]]:
    """Each key of params.yaml that differs, with both values. A key that only one release has is
    no change of the user's."""
    before, after = dict[str, str](), dict[str, str]()
    for section in filter(now.__contains__, then):
        for key in filter(now[section].__contains__, then[section]):
            before |= dict(_flat(f"{section}.{key}", then[section][key]))
            after |= dict(_flat(f"{section}.{key}", now[section][key]))
    return [
        (key, "(not shown)", "(changed)")
        if key in _UNSHOWN
        else (key, before.get(key, _UNSET), after.get(key, _UNSET))
        for key in dict.fromkeys([*before, *after])
        if before.get(key) != after.get(key)
    ]


def _flat(key: str, value: object) -> Iterator[tuple[str, str]]:
    if isinstance(value, dict):
        for name, inner in value.items():
            yield from _flat(f"{key}.{name}", inner)
    elif isinstance(value, float):
        yield key, f"{value:.10g}"
    elif value not in (None, []):
        yield key, value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
