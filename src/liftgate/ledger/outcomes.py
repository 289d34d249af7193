"""An outcome is known or it is not. Known ones are joined once, and kept.

They are joined again only when more events arrive for their window, or other amounts. Events that
have since left the export, or that no longer match, take nothing away.
"""

import shlex
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, replace
from enum import StrEnum
from functools import cached_property

import numpy as np
import pandas as pd

from liftgate.core.storage import hash_content
from liftgate.ledger.cohorts import Cohort
from liftgate.ledger.coverage import Coverage
from liftgate.ledger.events import Events
from liftgate.ledger.ledger import Ledger, unique_name
from liftgate.ledger.matching import Matches, usual_rate_if_short
from liftgate.schema.ids import Clashes
from liftgate.schema.settings import DataSettings
from liftgate.sources.times import DAY, day_of, to_utc

# Rows that share one pass over the events.
_ROWS_AT_ONCE = 2_000_000


class Unknown(StrEnum):
    """Why a row has no outcome."""

    OPEN = "open"
    PENDING = "pending"
    UNCOVERED = "uncovered"
    UNMATCHED = "unmatched"
    NO_ID = "no id"


@dataclass(frozen=True)
class Outcomes:
    """What is known of one cohort's outcomes."""

    # Hashes of its rows with the settings, and of the events that it last met.
    basis: str
    met: str
    events: int
    # The record by which somebody vouched for those events.
    acceptance: str | None
    # The events' columns of ids and times.
    joined_by: list[str | None]
    # The outcomes that every known row has. A guardrail may be newer than the events it needs.
    whole: list[str]
    matches: Matches
    # Rows by `Unknown`.
    unknown: dict[str, int]
    # A column for each outcome, with NaN where it is unknown.
    file: str | None = None
    # The usual share of rows with an event, and its own, where that got it refused.
    rates: tuple[float, float] | None = None

    @property
    def state(self) -> str:
        if self.unknown.keys() & {Unknown.UNCOVERED, Unknown.UNMATCHED}:
            return "refused"
        if self.unknown.keys() & {Unknown.OPEN, Unknown.PENDING}:
            return "waiting"
        return "known" if self.file else "refused"

    def has_lost_events(self, earlier: "Outcomes") -> bool:
        is_alike = (self.acceptance, self.joined_by) == (earlier.acceptance, earlier.joined_by)
        return is_alike and self.events < earlier.events

    def opens_more_than(self, earlier: "Outcomes") -> bool:
        return self.unknown.get(Unknown.OPEN, 0) > earlier.unknown.get(Unknown.OPEN, 0)


@dataclass(frozen=True, eq=False)
class Joiner:
    events: Events
    coverage: Coverage
    clashes: Clashes
    data: DataSettings
    ledger: Ledger
    # A log is the user's to change, so its outcomes are kept here, and not for good.
    log_outcomes: Ledger

    def settle(self, cohorts: Sequence[Cohort], keep_lists: bool) -> dict[Cohort, Outcomes]:
        """The outcomes of each cohort. What has become known is stored: of lists, only with
        `keep_lists`."""
        settled, due = dict[Cohort, Outcomes](), dict[Cohort, Outcomes | None]()
        for cohort in cohorts:
            now = self._all_open(cohort)
            if cohort.first > self._cutoff or not cohort.rows:
                settled[cohort] = now
            elif (kept := self._kept(cohort, now.basis)) and self._stands(cohort, kept, now):
                settled[cohort] = kept
            else:
                due[cohort] = kept if cohort.is_list else None
        for group in _groups(list(due)):
            draws = list(map(self._draws, group))
            totals = self.events.sums(draws)
            for cohort, own, sums in zip(group, draws, totals, strict=True):
                settled[cohort] = self._join(cohort, own, sums, due[cohort])
        matches = {cohort: outcomes.matches for cohort, outcomes in settled.items()}
        for cohort, kept in due.items():
            new, others = settled[cohort], [m for c, m in matches.items() if c is not cohort]
            usual = usual_rate_if_short(new.matches, others, cohort.is_list)
            if usual is not None and not self.is_accepted(cohort):
                known = cohort.rows - sum(new.unknown.values())
                unknown, rates = new.unknown | {Unknown.UNMATCHED: known}, (usual, new.matches.rate)
                settled[cohort] = kept or replace(new, unknown=unknown, rates=rates, file=None)
            elif kept and new.opens_more_than(kept):
                # `as_of` was set back, which must not erase the later rows' outcomes.
                continue
            elif new.file and (keep_lists or not cohort.is_list):
                keeper, folder = self._place(cohort)
                keeper.write(f"{folder}/{unique_name()}.json", asdict(new))
        return settled

    def _draws(self, cohort: Cohort) -> pd.DataFrame:
        draws = cohort.draws()
        folded, own = draws["folded"].to_numpy(), cohort.clashes(draws)
        return draws.assign(is_exact=self.clashes.are_exact(folded) | own.are_exact(folded))

    def values(self, cohort: Cohort, file: str) -> pd.DataFrame:
        stored = pd.read_parquet(self._place(cohort)[0].path(file))
        return stored.reindex(columns=list(self.events.outcomes))

    def accept(self, cohort: Cohort, reason: str) -> None:
        self.ledger.accept(cohort.name, reason, self._events_during(cohort))

    def is_accepted(self, cohort: Cohort) -> bool:
        return self.ledger.is_accepted(cohort.name, self._events_during(cohort))

    def _events_during(self, cohort: Cohort) -> int:
        return int(self.events.between(cohort.first, cohort.last)["events"].sum())

    @cached_property
    def _rules(self) -> str:
        """What may change a cohort's outcomes, but does not void those that are stored."""
        return hash_content([self._joined_by, self.events.outcomes, vars(self.clashes)])

    @property
    def _joined_by(self) -> list[str | None]:
        assert self.data.events is not None
        return [self.data.events.id, self.data.events.time]

    def _place(self, cohort: Cohort) -> tuple[Ledger, str]:
        if cohort.is_list:
            return self.ledger, f"outcomes/{cohort.name}"
        return self.log_outcomes, f"outcomes/{hash_content(cohort.name)[:16]}"

    @cached_property
    def _cutoff(self) -> int:
        """The latest draw, in UTC, whose window had closed as the day of `as_of` began."""
        midnight = to_utc(np.array([self.data.last_day * DAY]), self.data.time_zone)
        return int(midnight[0]) - self.events.window

    def _all_open(self, cohort: Cohort) -> Outcomes:
        """With today's events, and no row known yet."""
        events, acceptance = self.events, self.ledger.acceptance(cohort.name)
        hours = events.between(cohort.first, cohort.last)
        first, last = events.window_starts(np.array([cohort.first, cohort.last])).tolist()
        covered, closed = self.coverage.within(first, last), min(self._cutoff, cohort.last)
        settings = [self.data.outcome, events.window, events.zone, self.data.time_zone]
        return Outcomes(
            basis=hash_content([cohort.revision, settings]),
            met=hash_content(
                [int(hours["checksum"].sum()), covered, closed, acceptance, self._rules]
            ),
            events=int(hours["events"].sum()),
            acceptance=acceptance,
            joined_by=self._joined_by,
            whole=list(events.outcomes),
            matches=Matches(0, 0, 0, 0, 0.0),
            unknown={Unknown.OPEN: cohort.rows},
        )

    def _kept(self, cohort: Cohort, basis: str) -> Outcomes | None:
        keeper, folder = self._place(cohort)
        for name in reversed(keeper.names(folder)):
            if (stored := keeper.read(f"{folder}/{name}.json"))["basis"] == basis:
                return Outcomes(matches=Matches(**stored.pop("matches")), **stored)
        return None

    def _stands(self, cohort: Cohort, kept: Outcomes, now: Outcomes) -> bool:
        is_final = cohort.is_list and not kept.unknown and cohort.last <= self._cutoff
        is_whole = set(now.whole) <= set(kept.whole)
        return kept.met == now.met or (is_final and is_whole and now.has_lost_events(kept))

    def _join(
        self, cohort: Cohort, draws: pd.DataFrame, sums: pd.DataFrame, kept: Outcomes | None
    ) -> Outcomes:
        now, times = self._all_open(cohort), draws["time"].to_numpy()
        starts = self.events.window_starts(times)
        # A row is unknown for the first of these that holds.
        tests = {
            Unknown.OPEN: times > self._cutoff,
            Unknown.NO_ID: ~draws["has_id"].to_numpy(),
            Unknown.PENDING: self.coverage.is_pending(starts),
            Unknown.UNCOVERED: ~self.coverage.holds(starts) & (not self.is_accepted(cohort)),
        }
        reason = np.select(list(tests.values()), list(range(len(tests))), default=-1)
        values = sums.fillna(0.0)
        values[reason >= 0] = np.nan
        if kept and kept.file:
            old = self.values(cohort, kept.file)
            old[tests[Unknown.OPEN]] = np.nan
            values = old.fillna(values) if now.has_lost_events(kept) else values.fillna(old)
        is_absent = values.iloc[:, 0].isna().to_numpy()
        counts = np.bincount(reason[is_absent], minlength=len(tests)).tolist()
        days = (cohort.last - cohort.first + self.events.window) / DAY
        has_event, is_control = (
            sums.iloc[:, 0].notna()[reason < 0],
            ~draws["is_treated"][reason < 0],
        )
        return replace(
            now,
            whole=[name for name in now.whole if values[name][~is_absent].notna().all()],
            matches=Matches.of(has_event.to_numpy(), is_control.to_numpy(), now.events / days),
            unknown={why: rows for why, rows in zip(tests, counts, strict=True) if rows},
            file=None if is_absent.all() else self._store(cohort, values),
        )

    def _store(self, cohort: Cohort, values: pd.DataFrame) -> str:
        keeper, folder = self._place(cohort)
        if not cohort.is_list:
            keeper.clear(folder)
        return keeper.add_content(folder, values.to_parquet())

    def explain(self, cohort: Cohort, outcomes: Outcomes, why: str) -> str:
        """What is wrong with those rows, and what to do. It goes on from "N rows: "."""
        accept = f"run `liftgate lists accept {shlex.quote(cohort.name)}`"
        if why == Unknown.OPEN:
            return "their outcome_window has not passed."
        if why == Unknown.NO_ID:
            return "they have no id, so no event can be theirs."
        if why == Unknown.PENDING:
            ends = f"end on {day_of(self.coverage.ends[-1] - 1)}" if len(self.coverage.ends) else ""
            return (
                f"the events {ends or 'end'}, before their outcome_window does. Export the later "
                "events, or say how far these are whole with data.events.complete_until."
            )
        if why == Unknown.UNCOVERED:
            days = f"{day_of(cohort.first)} to {day_of(cohort.last + self.events.window)}"
            return (
                f"the events do not cover all of their outcome_window, from {days}. Export the "
                f"missing events. If there really were none, {accept}."
            )
        usual, own = outcomes.rates or (0.0, 0.0)
        beside = f", against {usual:.1%} in other lists" if usual else ""
        return (
            f"{own:.1%} of them have an event{beside}. Check that data.events spells the ids as "
            f"these rows do. If it does, {accept}."
        )


def _groups(cohorts: Sequence[Cohort]) -> Iterator[list[Cohort]]:
    group: list[Cohort] = []
    for cohort in sorted(cohorts, key=lambda cohort: cohort.first):
        if group and sum(each.rows for each in group) + cohort.rows > _ROWS_AT_ONCE:
            yield group
            group = []
        group.append(cohort)
    if group:
        yield group
