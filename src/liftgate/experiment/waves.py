"""The order of strata, and the waves into which time divides a log."""

import re
from dataclasses import dataclass

import numpy as np
import pandas as pd

from liftgate.compression.cell_table import CellTable
from liftgate.core.arrays import Floats, Integers
from liftgate.experiment.levels import relabel
from liftgate.schema.inference import dates_of_labels
from liftgate.schema.labels import label_key, natural_order
from liftgate.schema.settings import DataSettings

_MONTH_FORMATS = ("%b %Y", "%B %Y", "%b-%y", "%m/%Y", "%b", "%B")
# Numbered strata are waves, unless their labels say that they are places or kinds.
_NOT_TIME = re.compile(
    "(site|store|shop|region|clinic|cent(re|er)|school|country|city|branch|market|hospital|state"
    "|district|village|zip|segment|tier|block|pair|class|group|band|location|area)(?![a-z])"
)
# Strata that are smaller on average are blocks of a randomization, such as matched pairs.
_FEWEST_IN_WAVE = 50
_MOST_DAILY_WAVES, _MOST_WEEKLY_WAVES = 7, 156


@dataclass(frozen=True)
class Strata:
    # The name that each label of the data goes by, under its `label_key`.
    names: dict[str, str]
    # Whether they follow one another in time.
    are_waves: bool


def order_strata(table: CellTable, data: DataSettings) -> Strata:
    """Put the strata in order of time where anything shows it, and else in natural order."""
    if data.strata is None:
        table.keys["stratum"], table.labels["stratum"] = np.zeros(len(table), np.int16), ["all"]
        return Strata({}, are_waves=False)
    labels = names = relabel(table, "stratum", label_key, natural_order)
    if (days := dates_of_labels(labels, data.strata, data.spelling)) is not None:
        dates = pd.to_datetime(np.rint(days * 86_400), unit="s")
        table.labels["stratum"] = names = [str(date).removesuffix(" 00:00:00") for date in dates]
        relabel(table, "stratum", str, str)
    elif (days := _months(labels)) is not None:
        relabel(table, "stratum", str, dict(zip(labels, days, strict=True)).__getitem__)
    if "day" in table.keys:
        are_waves = _order_by_time(table)
    else:
        are_waves = days is not None or _are_numbered_waves(labels, table)
    renamed = dict(zip(map(label_key, labels), names, strict=True))
    if data.strata_are_waves is not None:
        return Strata(renamed, data.strata_are_waves)
    return Strata(renamed, are_waves or data.recent_strata is not None)


def _months(labels: list[str]) -> Floats | None:
    for form in _MONTH_FORMATS:
        months = pd.to_datetime(labels, format=form, errors="coerce")
        if not months.hasnans:
            return np.asarray(12.0 * months.year + months.month)
    return None


def _are_numbered_waves(labels: list[str], table: CellTable) -> bool:
    stem, *others = {re.sub(r"\d+", "0", label_key(label)) for label in labels}
    people = table.people(table.keys["stratum"]).sum()
    are_blocks = len(labels) > _MOST_WEEKLY_WAVES or people < _FEWEST_IN_WAVE * len(labels)
    return "0" in stem and not (others or are_blocks or _NOT_TIME.search(stem))


def _order_by_time(table: CellTable) -> bool:
    """Order the strata by their days and return true, if they did not run side by side."""
    labels, stratum, day = table.labels["stratum"], table.keys["stratum"], table.keys["day"]
    count = table.moments.filled()[0]
    people = np.bincount(stratum, count)
    middle = np.bincount(stratum, count * day) / people
    within = np.sqrt((count * (day - middle[stratum]) ** 2).sum() / people.sum())
    # Back-to-back waves lie 3.5 of their standard deviations apart. Sites lie on top of each other.
    if len(labels) < 2 or np.median(np.diff(np.sort(middle))) <= within:
        return False
    relabel(table, "stratum", str, dict(zip(labels, middle, strict=True)).__getitem__)
    return True


def settle_waves(table: CellTable, strata: Strata) -> tuple[str, ...]:
    """Add the key "wave", and return the waves' names in order of time."""
    day = table.keys.get("day")
    if strata.are_waves:
        table.keys["wave"] = table.keys["stratum"]
        return tuple(table.labels["stratum"])
    if day is None:
        return ("all",)
    of_cell, days = pd.factorize(day, sort=True)
    dates = days.astype(np.int64).astype("datetime64[D]")
    period: Integers = days.astype(np.int64)
    if len(days) > _MOST_DAILY_WAVES:
        # Weeks begin on Monday, and day 0 was a Thursday.
        period = (period + 3) // 7
    if len(np.unique(period)) > _MOST_WEEKLY_WAVES:
        period = dates.astype("datetime64[M]").astype(np.int64)
    _, first, wave = np.unique(period, return_index=True, return_inverse=True)
    table.keys["wave"] = wave.astype(np.int16).take(of_cell)
    return tuple(map(str, dates[first]))
