"""People and clusters with several rows: faults, returns, and who keeps an arm."""

import numpy as np

from liftgate.compression.cell_table import CellTable, Columns
from liftgate.compression.recognition import MOST_CHANGED_ARMS
from liftgate.core.arrays import Flags, Hashes, Integers, sum_by
from liftgate.core.errors import DataError
from liftgate.core.groups import distinct, hash_rows
from liftgate.schema.settings import DataSettings

# A placeholder has this share of all rows, and this many times the rows of any other id.
_PLACEHOLDER_SHARE = 0.01
_PLACEHOLDER_LEAD = 20
_ERRORS_BEYOND_CHANCE = 4.5


def _occasions(keys: Columns, key: str, occasion: str) -> tuple[Integers, Integers, Integers]:
    """The cells that have the key, earliest first; the first cell of each pair of key and
    occasion; and each cell's pair."""
    cells = np.flatnonzero(keys[key])
    if "time" in keys:
        cells = cells[np.argsort(keys["time"][cells], kind="stable")]
    columns = [keys[name][cells] for name in (key, occasion) if name in keys]
    first, pair = distinct(hash_rows(columns, len(cells)))
    return cells, cells[first], pair


def without_repeats(keys: Columns, rule: str) -> Flags:
    """The cells that `repeated_ids` keeps. It applies within each stratum."""
    keep = np.ones(len(keys["arm"]), dtype=bool)
    if rule != "fail" and "person" in keys:
        cells, first, pair = _occasions(keys, "person", "stratum")
        keep[cells] = cells == first[pair] if rule == "first" else np.bincount(pair)[pair] == 1
    return keep


def refuse_placeholder(table: CellTable, data: DataSettings) -> None:
    """An id such as 0 or "guest" stands for many people, who must not be dropped as repeats."""
    keys = table.keys
    if data.repeated_ids == "fail" or "person" not in keys:
        return
    cells, first, pair = _occasions(keys, "person", "stratum")
    rows = np.bincount(pair, minlength=2)
    next_most, most = np.argsort(rows)[-2:]
    total = table.people(keys["arm"]).sum()
    least = max(_PLACEHOLDER_SHARE * total, _PLACEHOLDER_LEAD * max(rows[next_most], 1))
    # One busy person, or a robot, stays in one arm.
    if rows[most] >= least and (keys["arm"][cells[pair == most]] != keys["arm"][first[most]]).any():
        raise DataError(
            f"One id in the column {data.id!r} has {rows[most]:,} rows in several arms, so it "
            "names nobody. Fill in those ids, or unset data.id and data.repeated_ids."
        )


def refuse_dropping_by_arm(table: CellTable, data: DataSettings) -> None:
    """Where an arm causes repeats, as in a log of orders, those who remain are not comparable."""
    keys = table.keys
    if data.repeated_ids != "drop" or "person" not in keys or data.cluster:
        return
    cells, _, pair = _occasions(keys, "person", "stratum")
    rows = np.ones(len(keys["arm"]))
    rows[cells] = np.bincount(pair)[pair]
    # An id counts once, shared among the arms of its rows.
    weight = table.moments.filled()[0] / rows
    shape = (len(table.labels["stratum"]), len(table.labels["arm"]))
    place = keys["stratum"].astype(np.intp) * shape[1] + keys["arm"]
    people, dropped = (
        sum_by(place, counted, shape[0] * shape[1]).reshape(shape)
        for counted in (weight, weight * (rows > 1))
    )
    shares = people / np.maximum(people.sum(axis=1, keepdims=True), 1)
    expected = shares * dropped.sum(axis=1, keepdims=True)
    # The added 4 keeps a handful of repeats in a small arm from counting as proof.
    error = np.sqrt((expected * (1 - shares)).sum(axis=0) + 4)
    if (np.abs((dropped - expected).sum(axis=0)) > _ERRORS_BEYOND_CHANCE * error).any():
        raise DataError(
            f"Ids in the column {data.id!r} repeat more in some arms than in others, so dropping "
            "them would bias the comparison. Combine each person's rows into one, or set "
            "data.repeated_ids to `first`."
        )


def count_conflicts(keys: Columns, key: str, data: DataSettings) -> tuple[int, int]:
    """How many ids or clusters have several cells on one occasion, and how many several arms.

    An occasion is a stratum. Without strata, whoever comes at another time has returned.
    """
    if key not in keys:
        return 0, 0
    occasion = "stratum" if data.strata else "time" if key == "person" else "day"
    cells, first, pair = _occasions(keys, key, occasion)
    differs = keys["arm"][cells] != keys["arm"][first][pair]
    return int((np.bincount(pair) > 1).sum()), int(np.count_nonzero(np.bincount(pair[differs])))


def settle_units(table: CellTable) -> None:
    """Make a unit of each person who has several rows and is in no cluster."""
    table.keys.pop("time", None)
    if "person" not in table.keys:
        return
    person: Hashes = table.keys.pop("person")
    cells = np.flatnonzero(person)
    group = distinct(person[cells])[1]
    person[cells[np.bincount(group)[group] == 1]] = 0
    if "unit" not in table.keys and person.any():
        table.keys["unit"] = person


def settle_arrivals(keys: Columns) -> bool:
    """Give all rows that share one draw of an arm the arrival of the first, so that no policy is
    judged on a draw that it was trained on. Returns whether that moved any."""
    if "arrival" not in keys or "unit" not in keys:
        return False
    cells = np.flatnonzero(keys["unit"])
    unit, arm, arrival = (keys[name][cells] for name in ("unit", "arm", "arrival"))
    first, draw = distinct(unit)
    returning = np.bincount(draw, arrival != arrival[first][draw]) > 0
    changed = np.bincount(draw, arm != arm[first][draw]) > 0
    if (changed & returning).sum() > MOST_CHANGED_ARMS * returning.sum():
        occasion = [keys[name][cells] for name in ("stratum", "day") if name in keys]
        first, draw = distinct(hash_rows([unit, *occasion], len(cells)))
    earliest = arrival[first]
    np.minimum.at(earliest, draw, arrival)
    keys["arrival"][cells] = earliest[draw]
    return bool((earliest[draw] != arrival).any())
