"""People and clusters with several rows: repeats, returns, and who keeps an arm.

All rows of an id, and later those of a cluster, lie in one partition. Counts add up over them.
"""

from dataclasses import dataclass

import numpy as np

from liftgate.compression.cell_table import CellTable
from liftgate.compression.probabilities import SOURCE, Source
from liftgate.core.arrays import Columns, Floats, Integers
from liftgate.core.errors import DataError
from liftgate.core.groups import distinct, hash_rows, sorted_runs
from liftgate.experiment.design import people_by_stratum
from liftgate.schema.labels import label_key
from liftgate.schema.settings import PROPENSITY, DataSettings

# A placeholder has this share of all rows, and this many times the rows of any other id.
_PLACEHOLDER_SHARE = 0.01
_PLACEHOLDER_LEAD = 20
# In standard errors. The first refuses a log; the second only makes the gate more careful.
_DROPPED_BEYOND_CHANCE, _KEPT_BEYOND_CHANCE = 4.5, 3.5


def _draws(keys: Columns, key: str, by_time: bool) -> tuple[Integers, Integers, Integers]:
    """Group the cells of each id or cluster by their occasion, on which one arm is drawn.

    An occasion is a stratum, and with `by_time` also a time. Every list that liftgate scored is
    an occasion of its own. Returns the cells that have the key, earliest first; the first cell of
    each draw; and each cell's draw.
    """
    cells, time = np.flatnonzero(keys.get(key, ())), keys.get("time" if key == "person" else "day")
    if time is not None:
        cells = cells[np.argsort(time[cells], kind="stable")]
    columns = [keys[name][cells] for name in (key, "stratum") if name in keys]
    if time is not None:
        is_scored = keys[SOURCE][cells] == Source.EVERY_ARM if SOURCE in keys else False
        columns.append(np.where(is_scored | by_time, time[cells], 0))
    first, draw = distinct(hash_rows(columns, len(cells)))
    return cells, cells[first], draw


def mark_repeats(table: CellTable, data: DataSettings) -> None:
    """Add "copies", the rows that an id has in its stratum, and "later" for all but the first."""
    if data.repeated_ids == "fail" or "person" not in table:
        return
    # Rows that are left out anyway make no repeat.
    keys = table.columns | {
        "person": table["person"] * ~(table.get("young") | table.get("certain"))
    }
    keys |= {"stratum": table.label_hashes("stratum", label_key)} if data.strata else {}
    cells, first, draw = _draws(keys, "person", by_time=False)
    table["copies"], table["later"] = np.ones(len(table), np.int32), np.zeros(len(table), bool)
    table["copies"][cells], table["later"][cells] = np.bincount(draw)[draw], cells != first[draw]


def drop_repeats(census: CellTable, data: DataSettings) -> int:
    """Apply `repeated_ids`, and return the rows that it drops."""
    # A partition in which no id repeats has neither key.
    census["copies"] = np.maximum(census["copies"], 1)
    _refuse_placeholder(census, data)
    if data.repeated_ids == "first":
        return census.keep(~census["later"])
    if not data.cluster:
        _refuse_dropping_by_arm(census, data)
    return census.keep(census["copies"] == 1)


def _refuse_placeholder(census: CellTable, data: DataSettings) -> None:
    """An id such as 0 or "guest" stands for many people, who must not be dropped as repeats."""
    rows = census["count"]
    copies = census["copies"] * (rows > 0)
    most = int(copies.max())
    busiest = copies == most
    lead = most / copies[~busiest].max(initial=1) if rows[busiest].sum() == most else 1
    stands_out = most >= _PLACEHOLDER_SHARE * rows.sum() and lead >= _PLACEHOLDER_LEAD
    # One busy person, or a robot, stays in one arm.
    if stands_out and np.ptp(census["arm"][busiest]):
        raise DataError(
            f"One id in the column {data.id!r} has {most:,} rows in several arms, so it "
            "names nobody. Fill in those ids, or unset data.id and data.repeated_ids."
        )


def _refuse_dropping_by_arm(census: CellTable, data: DataSettings) -> None:
    """Where an arm causes repeats, as in a log of orders, those who remain are not comparable."""
    # An id counts once, shared among the arms of its rows.
    people = people_by_stratum(census, 1 / census["copies"])
    dropped = people_by_stratum(census, (census["copies"] > 1) / census["copies"])
    shares = people / np.maximum(people.sum(axis=1, keepdims=True), 1)
    expected = shares * dropped.sum(axis=1, keepdims=True)
    # The added 4 keeps a handful of repeats in a small arm from counting as proof.
    error = np.sqrt((expected * (1 - shares)).sum(axis=0) + 4)
    if (np.abs((dropped - expected).sum(axis=0)) > _DROPPED_BEYOND_CHANCE * error).any():
        raise DataError(
            f"Ids in the column {data.id!r} repeat more in some arms than in others, so dropping "
            "them would bias the comparison. Combine each person's rows into one, or set "
            "data.repeated_ids to `first`."
        )


def count_conflicts(keys: Columns, key: str, data: DataSettings) -> tuple[int, int]:
    """How many ids or clusters have several cells on one occasion, and how many several arms.
    Without strata, whoever comes at another time has returned."""
    if key not in keys:
        return 0, 0
    cells, first, draw = _draws(keys, key, by_time=not data.strata)
    differs = keys["arm"][cells] != keys["arm"][first][draw]
    return int((np.bincount(draw) > 1).sum()), int(np.count_nonzero(np.bincount(draw[differs])))


def settle_units(keys: Columns) -> None:
    """Make a unit of each person who has several rows and is in no cluster."""
    keys.pop("time", None)
    person = keys.pop("person", None)
    if person is None or "unit" in keys:
        return
    cells = np.flatnonzero(person)
    group = distinct(person[cells])[1]
    if len(returning := cells[np.bincount(group)[group] > 1]):
        keys["unit"] = np.zeros_like(person)
        keys["unit"][returning] = person[returning]


@dataclass(frozen=True)
class Returns:
    """Sums over each unit's successive occasions, which show whether its arm was drawn afresh."""

    count: int = 0
    changed: int = 0
    # Of (same arm / its propensity - 1), which has a mean of 0 under a fresh draw.
    excess: float = 0.0
    squares: float = 0.0

    @classmethod
    def of(cls, keys: Columns, data: DataSettings, probabilities: Floats) -> "Returns":
        when = [keys[name] for name in ("stratum", "day") if name in keys]
        if "unit" not in keys or not when:
            return cls()
        unit, arm = keys["unit"], keys["arm"]
        first = _draws(keys, "unit", by_time=not data.strata)[1]
        first = first[np.lexsort([each[first] for each in when])]
        first = first[sorted_runs(unit[first])[0]]
        returns = unit[first[1:]] == unit[first[:-1]]
        earlier, later = first[:-1][returns], first[1:][returns]
        propensity = probabilities[keys["design"][later] if "design" in keys else 0, arm[later]]
        if PROPENSITY in keys:
            propensity = np.where(np.isnan(propensity), keys[PROPENSITY][later], propensity)
        same = arm[earlier] == arm[later]
        excess = same / np.where(propensity > 0, propensity, 1) - 1
        return cls(len(same), int((~same).sum()), float(excess.sum()), float(excess @ excess))

    @property
    def keep_their_arm(self) -> bool:
        """Whether some units were randomized once for several waves, as a standing holdout is."""
        never_changed = self.count > 0 and not self.changed
        return never_changed or self.excess > _KEPT_BEYOND_CHANCE * self.squares**0.5


def settle_arrivals(keys: Columns, data: DataSettings, arms_are_kept: bool) -> None:
    """Give all rows that share one draw of an arm the arrival of the first, so that no policy is
    judged on a draw that it was trained on."""
    if "arrival" not in keys or "unit" not in keys:
        return
    occasions = {"unit": keys["unit"]} if arms_are_kept else keys
    cells, first, draw = _draws(occasions, "unit", by_time=not data.strata)
    earliest = keys["arrival"][first]
    np.minimum.at(earliest, draw, keys["arrival"][cells])
    keys["arrival"][cells] = earliest[draw]
