"""Whether a list's ids meet the events about as often as other lists' do."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from liftgate.core.arrays import Flags

# Smaller lists say too little about the usual rate.
_FEWEST_ROWS = 100
# No offer and no season leaves less than this share of the usual responders.
_HARDLY_ANY = 0.1
# Half of the ids misspelt must lie clearly below this share.
_TOO_FEW = 2 / 3
# Control's rows are few, so they clear a list only if they come nearer to the usual rate.
_CONTROL_AS_USUAL = 0.8
_STANDARD_ERRORS = 4


@dataclass(frozen=True)
class Matches:
    """Among the rows of a list whose window the events cover."""

    rows: int
    # Those with any event in their window.
    matched: int
    control_rows: int
    control_matched: int
    # Of anybody, during these windows.
    events_per_day: float

    @classmethod
    def of(cls, has_event: Flags, is_control: Flags, events_per_day: float) -> "Matches":
        counts = (int(rows.sum()) for rows in (has_event, is_control, has_event & is_control))
        matched, control_rows, control_matched = counts
        return cls(len(has_event), matched, control_rows, control_matched, events_per_day)

    @property
    def rate(self) -> float:
        return self.matched / max(self.rows, 1)


def usual_rate_if_short(own: Matches, others: Sequence[Matches], is_list: bool) -> float | None:
    """The share of other lists' rows that have an event, if this one falls short of it.

    The files of a log may be split by anything, the arm included, so only a list is held to more
    than having some matches.
    """
    if own.rows and not any(each.matched for each in (own, *others)):
        return 0.0
    others = [each for each in others if each.rows >= _FEWEST_ROWS]
    best = max((each.rate for each in others), default=0.0)
    # However many lists are misspelt, they do not become the standard.
    if not (others := [each for each in others if each.rate > _HARDLY_ANY * best]):
        return None
    usual = float(np.median([each.rate for each in others]))
    if _is_short(own.matched, usual * own.rows, _HARDLY_ANY):
        return usual
    # A slow week has fewer events from everybody. Misspelt events are there, and meet nobody.
    season = min(1.0, own.events_per_day / np.median([each.events_per_day for each in others]))
    # A harmful offer loses responders too, but none in control.
    control = sum(e.control_matched for e in others) / max(sum(e.control_rows for e in others), 1)
    control_is_usual = own.control_matched > _CONTROL_AS_USUAL * season * control * own.control_rows
    is_short = _is_short(own.matched, season * usual * own.rows, _TOO_FEW)
    return usual if is_list and is_short and not control_is_usual else None


def _is_short(matched: int, expected: float, share: float) -> bool:
    return bool(matched < min(share * expected, expected - _STANDARD_ERRORS * np.sqrt(expected)))
