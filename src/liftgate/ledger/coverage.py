"""The stretches of time for which the events are whole.

An export that stalls or skips a week looks like customers who bought nothing. What tells them
apart is a silence that neither chance nor habit, such as a weekend, explains.
"""

from dataclasses import dataclass
from datetime import datetime

import numpy as np
import pandas as pd

from liftgate.core.arrays import Flags, Floats, Integers
from liftgate.ledger.events import Events
from liftgate.sources.times import DAY, HOUR, to_local, to_utc

_WEEK = 7 * DAY
# The usual spacing of events is the median of this many. Fewer, on their own, are strays.
_NEIGHBOURS = 20
# Chance gives a silence of this many usual spacings about once in a million events.
_SPACINGS_BY_CHANCE = 30
# At either end only one silence is in question, so a shorter one will do: once in 300 times.
_SPACINGS_AT_AN_END = 10
# A long weekend is less than this many times an ordinary one.
_HABIT_MARGIN = 1.8
# An export is seldom cut in a night's silence, but often on a weekday that looks like a weekend.
_LONGEST_NIGHT = 12 * HOUR
# Events have died down if their last day has less than this share of their last window's rate.
_DIED_DOWN = 0.5


@dataclass(frozen=True, eq=False)
class Coverage:
    # Of each stretch, in order, on the clock of `Events.window_starts`.
    starts: Integers
    ends: Integers
    window: int

    @classmethod
    def of(cls, events: Events, complete_until: datetime | None, firsts: Integers) -> "Coverage":
        """`firsts` are the starts of experiments, which may begin just before the events do."""
        unit, window = DAY if events.have_only_dates else HOUR, events.window
        counts = events.hours.groupby(events.hours["hour"] * HOUR // unit * unit)["events"].sum()
        if counts.empty:
            return cls(np.zeros(0, np.int64), np.zeros(0, np.int64), window)
        times, is_vouched = counts.index.to_numpy(), complete_until is not None
        starts, ends, habit = _stretches(times, counts.to_numpy(), unit, window, is_vouched)
        # People take time to respond.
        delay = min(max(DAY, habit), window - 1)
        starts[0] = firsts[firsts >= starts[0] - delay].min(initial=starts[0])
        if complete_until is not None:
            end = np.array([pd.Timestamp(complete_until).as_unit("us").asm8.astype(np.int64)])
            end = end if complete_until.tzinfo else to_utc(end, events.zone)
            end = to_local(end, events.zone) if events.have_only_dates else end
            starts, ends = np.minimum(starts, end), np.append(np.minimum(ends[:-1], end), end)
        return cls(starts, ends, window)

    def holds(self, starts: Integers) -> Flags:
        """Which of the windows that begin then lie within one stretch."""
        stretch = self.starts.searchsorted(starts, side="right") - 1
        ends = np.append(self.ends, np.iinfo(np.int64).min)
        return np.asarray(starts + self.window <= ends[stretch])

    def is_pending(self, starts: Integers) -> Flags:
        """Which of those windows end after the events do, so that more events may complete them."""
        if not len(self.ends):
            return np.ones(len(starts), dtype=bool)
        return np.asarray(starts + self.window > self.ends[-1])

    def begins_after(self, starts: Integers) -> Flags:
        return starts < self.starts[0] if len(self.starts) else np.ones(len(starts), dtype=bool)

    def within(self, first: int, last: int) -> list[list[int]]:
        """The stretches, cut to the windows that begin from `first` to `last`."""
        cut = np.column_stack([self.starts, self.ends]).clip(first, last + self.window)
        return [[start, end] for start, end in cut.tolist() if start < end]


def _stretches(
    times: Integers, counts: Integers, unit: int, window: int, is_vouched: bool
) -> tuple[Integers, Integers, int]:
    """Their starts and ends, and the longest silence that is a habit. `times` are the starts of
    the hours or days that have events."""
    silences = np.diff(times) - unit
    habit = _habit(times, silences)
    before = _usual_spacing(times, counts, unit)
    after = _usual_spacing(-times[::-1], counts[::-1], unit)[::-1]
    explained = np.maximum(_HABIT_MARGIN * habit, _SPACINGS_BY_CHANCE * before[:-1])
    breaks = np.flatnonzero((silences >= DAY) & (silences > explained))
    first, last = np.append(0, breaks + 1), np.append(breaks, len(times) - 1)
    events = np.add.reduceat(counts, first)
    is_stray = events < min(_NEIGHBOURS, events.max())
    first, last = first[~is_stray], last[~is_stray]

    def slack(spacing: Floats) -> Integers:
        quiet = np.maximum(
            _SPACINGS_AT_AN_END * spacing, min(_HABIT_MARGIN * habit, _LONGEST_NIGHT)
        )
        return np.minimum(quiet, window / 4).astype(np.int64)

    opening, closing = times[first], times[last] + unit
    starts, ends = opening - slack(after[first]), closing + slack(before[last])
    weekend = _silence_a_week_before(times, silences, times[last[-1]])
    ends[-1] = max(ends[-1], closing[-1] + weekend + HOUR)
    if is_vouched:
        # Events that all lie within one window answer one mailing. They show no habit to go by,
        # so only the user can tell whether they died down or were cut off.
        reach = window + DAY
        is_mailing = closing - opening <= reach
        starts = np.where(is_mailing, np.minimum(starts, closing - reach), starts)
        ends = np.where(is_mailing, np.maximum(ends, opening + reach), ends)
        # An export that breaks off does so at its usual rate. After events that died down, the
        # silence is real, and lasts until the next mailing is answered.
        tail, usual = (_rate_before(closing, span, times, counts) for span in (DAY, window))
        died_down = tail < _DIED_DOWN * usual
        ends[:-1] = np.where(died_down[:-1], np.maximum(ends[:-1], starts[1:]), ends[:-1])
    is_apart = starts[1:] > ends[:-1]
    return starts[np.append(True, is_apart)], ends[np.append(is_apart, True)], habit


def _rate_before(ends: Integers, span: int, times: Integers, counts: Integers) -> Floats:
    total = np.append(0, np.cumsum(counts))
    rate: Floats = (total[times.searchsorted(ends)] - total[times.searchsorted(ends - span)]) / span
    return rate


def _silence_a_week_before(times: Integers, silences: Integers, end: int) -> int:
    """Events that end on a Friday are whole until Monday, if the last weekend had none."""
    began_then = np.abs(times[:-1] + _WEEK - end) <= _LONGEST_NIGHT / 2
    is_habit = began_then & (silences > _LONGEST_NIGHT) & (silences < _WEEK)
    return int((times[:-1] + silences + _WEEK - end)[is_habit].max(initial=0))


def _habit(times: Integers, silences: Integers) -> int:
    """The longest silence that comes back at least every other week."""
    short = np.sort(silences[silences < _WEEK])
    recurrences = max(2, len(np.unique(times // _WEEK)) // 2)
    return int(short[-recurrences]) if len(short) >= recurrences else 0


def _usual_spacing(times: Integers, counts: Integers, unit: int) -> Floats:
    """For each hour or day, the median time between the latest events up to its end."""
    counted = np.minimum(counts, _NEIGHBOURS)
    spacing = np.repeat(unit / counts, counted)
    spacing[np.cumsum(counted)[:-1]] += np.diff(times) - unit
    usual = pd.Series(spacing).rolling(min(_NEIGHBOURS, len(spacing))).median().bfill()
    return np.asarray(usual.to_numpy()[np.cumsum(counted) - 1])
