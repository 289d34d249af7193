"""What a comparison of methods found, in plain words."""

from collections.abc import Sequence

from liftgate.core.storage import Json
from liftgate.report.wording import per_thousand


def ranked(rows: Sequence[Json]) -> list[Json]:
    """The rows of comparison.csv at the largest size, best first."""
    most = max(row["train_rows"] for row in rows)
    largest = {row["method"]: row for row in rows if row["train_rows"] == most}
    return sorted(largest.values(), key=lambda row: row["rank"] or len(rows) + 1)


def findings(rows: Sequence[Json]) -> list[str]:
    """A headline, then the first's lead over the second, then what that means for the project."""
    if not (judged := [row for row in ranked(rows) if row["rank"]]):
        return ["No method could be judged.", "The table gives each one's reason."]
    first, *rest = judged
    name, own = first["method"], next(row for row in ranked(rows) if row["own"])
    if not rest:
        return [f"Only {name} could be judged."]
    second = rest[0]
    wins = all(row["lead_low"] > 0 for row in rest)
    lines = [
        f"{name} wins." if wins else f"{name} ranks first, with no clear lead.",
        f"On the same people, it leads {second['method']} by {_lead(second)}.",
    ]
    if own is first:
        return [*lines, "It is this project's method, so keep it."]
    if own["rank"] and own["lead_low"] <= 0:
        return [*lines, f"This project's method, {own['method']}, is not proven worse, so keep it."]
    behind = f"trails by {_lead(own)}" if own["rank"] else "could not be judged"
    return [
        *lines,
        f"This project's method, {own['method']}, {behind}. To change, put the settings of {name} "
        "under `train:` in params.yaml, then `liftgate run`.",
    ]


def estimate_in(row: Json, column: str) -> Json:
    """A column of comparison.csv, with the two that hold its interval."""
    prefix = {"gain": "", "lead": "lead_", "lift_percent": "lift_"}[column]
    return {"value": row[column], "low": row[f"{prefix}low"], "high": row[f"{prefix}high"]}


def _lead(row: Json) -> str:
    return per_thousand(estimate_in(row, "lead"))
