"""Two versions side by side."""

import json
import math
from collections.abc import Iterator
from dataclasses import dataclass

from liftgate.report.tables import Cell, Number, TextTable, estimated, guardrail_state
from liftgate.report.wording import NOBODY, PER, Json, amount, per_thousand, percent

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
    def sentences(self) -> list[str]:
        said = []
        if comparison := self.comparison:
            earlier, later = (name.lower() for name in self.names)
            difference, rows = comparison["difference"], f"On the same {comparison['rows']:,} rows"
            if difference["low"] < difference["high"]:
                said.append(f"{rows}, {later} makes {per_thousand(difference)} against {earlier}.")
            else:
                said.append(f"{rows}, nothing tells the gain of {later} from that of {earlier}.")
            moved = sum(share for *_, share in self._moves)
            said.append(f"It gives another arm to {percent(moved)} of people.")
            gains = [
                comparison[side]["gain_over_control"]["value"] for side in ("champion", "candidate")
            ]
            if not math.isclose(
                gains[0] + comparison["difference"]["value"], gains[1], rel_tol=1e-3, abs_tol=1e-9
            ):
                said.append("Each figure leaves out the rows for which one of its arms was closed.")
        if all("lineage" in record for record in (self.before, self.after)):
            then, now = self.before["lineage"], self.after["lineage"]
            for key, words in (("data_hash", "data"), ("code_hash", "liftgate code")):
                if then[key] != now[key]:
                    said.append(f"It was trained with other {words}.")
            if not self.settings.rows:
                said.append("The settings are the same.")
        return said

    @property
    def figures(self) -> TextTable:
        """Gains from different rows would mislead, so they appear only with a comparison."""
        rows: list[list[Cell]] = []
        sides = [self.before, self.after]
        if self.comparison:
            sides = [self.comparison["champion"], self.comparison["candidate"]]
            gains = (estimated(side["gain_over_control"], PER) for side in sides)
            costs = (Number(amount(PER * side["cost"], signed=False)) for side in sides)
            rows += [["Gain per 1,000 people", *gains], ["Spend per 1,000 people", *costs]]
            for pair in zip(*(side["guardrails"] for side in sides), strict=True):
                changes = (estimated(each["change"], PER) for each in pair)
                rows.append([f"Change in {pair[0]['outcome']} per 1,000 people", *changes])
                rows.append([f"Guardrail on {pair[0]['outcome']}", *map(guardrail_state, pair)])
        for arm in dict.fromkeys(arm for side in sides for arm in side["assigned"]):
            shares = [side["assigned"].get(arm, 0) for side in sides]
            if max(shares) > NOBODY:
                rows.append([f"Who gets {arm}", *(Number(percent(share)) for share in shares)])
        return TextTable(("", *self.names), rows)

    @property
    def moves(self) -> TextTable:
        rows = [(f"From {a} to {b}", Number(percent(share))) for a, b, share in self._moves]
        return TextTable(("Who moves", "Share of all people"), rows[:_MOST_MOVES])

    @property
    def _moves(self) -> list[tuple[str, str, float]]:
        moves = [
            (then, now, share)
            for then, shares in (self.comparison or {}).get("moves", {}).items()
            for now, share in shares.items()
            if then != now and share > NOBODY
        ]
        return sorted(moves, key=lambda move: -move[2])

    @property
    def settings(self) -> TextTable:
        then, now = (r.get("lineage", {}).get("settings", {}) for r in (self.before, self.after))
        return TextTable(("Setting", *self.names), changed_settings(then, now))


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
