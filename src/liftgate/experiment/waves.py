"""The order of strata, and the waves into which time divides a log."""

import re

import numpy as np
import pandas as pd

from liftgate.compression.cell_table import CellTable
from liftgate.core.arrays import Floats, Integers
from liftgate.experiment.levels import relabel
from liftgate.schema.inference import dates_of_labels
from liftgate.schema.labels import label_key, natural_order
from liftgate.schema.settings import DataSettings

_MONTH_FORMATS = ("%b %Y", "%B %Y", "%b-%y", "%m/%Y", "%m.%Y", "%b", "%B")
# Numbered strata are waves, unless their labels say that they are places or kinds.
_NOT_TIME = re.compile(
    "(site|store|shop|region|clinic|cent(re|er)|school|country|city|branch|market|hospital|state"
    "|district|village|zip|segment|tier|block|pair|class|group|band|location|area)(?![a-z])"
)
# Strata that are smaller on average are blocks of a randomization, such as matched pairs.
_FEWEST_IN_WAVE = 50
_MOST_DAILY_WAVES, _MOST_WEEKLY_WAVES = 7, 156


def order_strata(table: CellTable, data: DataSettings) -> bool:
    """Put the strata in order of time where anything shows it, and else in natural order.
    Returns whether they follow one another in time."""
    if data.strata is None:
        table["stratum"], table.labels["stratum"] = np.zeros(len(table), np.int16), ["all"]
        return False
    labels = relabel(table, "stratum", label_key, natural_order)
    if (days := dates_of_labels(labels, data.strata, data.spelling)) is not None:
        dates = pd.to_datetime(np.rint(days * 86_400), unit="s")
        table.labels["stratum"] = [str(date).removesuffix(" 00:00:00") for date in dates]
        relabel(table, "stratum", str, str)
    elif (days := _months(labels)) is not None:
        relabel(table, "stratum", str, dict(zip(labels, days, strict=True)).__getitem__)
    if "day" in table:
        are_waves = _order_by_time(table)
    else:
        are_waves = days is not None or _are_numbered_waves(labels, table["count"].sum())
    if data.strata_are_waves is not None:
        return data.strata_are_waves
    return are_waves or data.recent_strata is not None


def _months(labels: list[str]) -> Floats | None:
    for form in _MONTH_FORMATS:
        months = pd.to_datetime(labels, format=form, errors="coerce")
        if not months.hasnans:
            return np.asarray(12.0 * months.year + months.month)
    return None


def _are_numbered_waves(labels: list[str], people: float) -> bool:
    stem, *others = {re.sub(r"\d+", "0", label_key(label)) for label in labels}
    are_blocks = len(labels) > _MOST_WEEKLY_WAVES or people < _FEWEST_IN_WAVE * len(labels)
    return "0" in stem and not (others or are_blocks or _NOT_TIME.search(stem))


def _order_by_time(table: CellTable) -> bool:
    """Order the strata by their days and return true, if they did not run side by side."""
    labels, stratum, day = table.labels["stratum"], table["stratum"], table["day"]
    count, people = table["count"], table.people(stratum)
    middle = np.bincount(stratum, count * day) / people
    within = np.sqrt((count * (day - middle[stratum]) ** 2).sum() / people.sum())
    # Back-to-back waves lie 3.5 of their standard deviations apart. Sites lie on top of each other.
    if len(labels) < 2 or np.median(np.diff(np.sort(middle))) <= within:
        return False
    relabel(table, "stratum", str, dict(zip(labels, middle, strict=True)).__getitem__)
    return True


def settle_waves(table: CellTable, are_waves: bool) -> tuple[str, ...]:
    """Add the key "wave", and return the waves' names in order of time."""
    if are_waves:
        table["wave"] = table["stratum"]
        return tuple(table.labels["stratum"])
    if "day" not in table:
        return ("all",)
    of_cell, days = pd.factorize(table["day"], sort=True)
    dates = days.astype(np.int64).astype("datetime64[D]")
    period: Integers = days.astype(np.int64)
    if len(days) > _MOST_DAILY_WAVES:
        # Weeks begin on Monday, and day 0 was a Thursday.
        period = (period + 3) // 7
    if len(np.unique(period)) > _MOST_WEEKLY_WAVES:
        period = dates.astype("datetime64[M]").astype(np.int64)
    _, first, wave = np.unique(period, return_index=True, return_inverse=True)
    table["wave"] = wave.astype(np.int16).take(of_cell)
    return tuple(map(str, dates[first]))
