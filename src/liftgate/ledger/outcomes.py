"""An outcome is known or it is not. Known ones are joined once, and kept.

They are joined again only when more events arrive for their window, or other amounts. Events that
have since left the export, or that no longer match, take nothing away.
"""

import shlex
from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict, dataclass, field, replace
from enum import StrEnum
from functools import cached_property
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd

from liftgate.core.arrays import Flags
from liftgate.core.storage import hash_content, hash_file
from liftgate.ledger.coverage import Coverage
from liftgate.ledger.draws import Draws
from liftgate.ledger.events import Events
from liftgate.ledger.ledger import Ledger, unique_name
from liftgate.ledger.matching import Matches, usual_rate_if_short
from liftgate.schema.rows import Rows
from liftgate.schema.settings import DataSettings
from liftgate.sources.times import DAY, WrittenTimes, day_of, to_utc

# Rows that share one pass over the events.
_ROWS_AT_ONCE = 2_000_000


class Unknown(StrEnum):
    """Why a row has no outcome."""

    OPEN = "open"
    PENDING = "pending"
    UNCOVERED = "uncovered"
    UNMATCHED = "unmatched"
    NO_ID = "no id"


@dataclass(frozen=True, eq=False)
class Cohort:
    """Rows that get their outcomes together: a list, a day of the service or a file of the log."""

    name: str
    # Changes when its rows do.
    revision: object
    rows: int
    # Its first and last draw, in UTC.
    first: int
    last: int
    chunks: Callable[[], Iterator[tuple[Rows, WrittenTimes]]]
    # Where its outcomes are kept, and whether that is for good. A log is the user's to change.
    keeper: Ledger
    is_list: bool
    # The record by which somebody vouched for its events.
    acceptance: str | None

    @property
    def folder(self) -> str:
        return f"outcomes/{self.name if self.is_list else hash_content(self.name)[:16]}"


@dataclass(frozen=True)
class Outcomes:
    """What is known of one cohort's outcomes."""

    # Hashes of its rows with the settings, and of the events that it last met.
    basis: str
    met: str
    events: int
    acceptance: str | None
    matches: Matches
    # Rows by `Unknown`.
    unknown: dict[str, int]
    # In the keeper: a column for each outcome, with NaN where it is unknown.
    file: str | None = None
    # The usual share of rows with an event, and its own, where that got it refused.
    rates: tuple[float, float] | None = None


@dataclass(eq=False)
class Joiner:
    events: Events
    coverage: Coverage
    data: DataSettings
    # The outcomes that were joined just now, until they are judged.
    _drafts: dict[str, Path] = field(default_factory=dict)

    @cached_property
    def cutoff(self) -> int:
        """The latest draw, in UTC, whose window had closed as the day of `as_of` began."""
        midnight = to_utc(np.array([self.data.last_day * DAY]), self.data.time_zone)
        return int(midnight[0]) - self.events.window

    def settle(self, cohorts: Sequence[Cohort]) -> list[Outcomes]:
        """The outcomes of each cohort, with whatever has become known stored."""
        blanks = {cohort.name: self._blank(cohort) for cohort in cohorts}
        kept = {c.name: self._kept(c, blanks[c.name].basis) for c in cohorts}
        found = {c.name: self._unless_new(c, blanks[c.name], kept[c.name]) for c in cohorts}
        settled = {name: outcomes for name, outcomes in found.items() if outcomes is not None}
        due = [cohort for cohort in cohorts if cohort.name not in settled]
        with TemporaryDirectory(prefix="liftgate-") as scratch:
            for group in _groups(due):
                settled |= self._join(group, kept, Path(scratch))
            matches = {name: outcomes.matches for name, outcomes in settled.items()}
            for cohort in due:
                others = [each for name, each in matches.items() if name != cohort.name]
                new = settled[cohort.name]
                settled[cohort.name] = self._judged(cohort, new, kept[cohort.name], others)
        return [settled[cohort.name] for cohort in cohorts]

    def _blank(self, cohort: Cohort) -> Outcomes:
        """With no row known yet."""
        hours = self.events.between(cohort.first, cohort.last)
        first, last = self.events.window_starts(np.array([cohort.first, cohort.last])).tolist()
        met = [
            int(hours["checksum"].sum()),
            self.coverage.within(first, last),
            min(self.cutoff, cohort.last),
            cohort.acceptance,
        ]
        settings = [self.events.outcomes, self.events.window, self.events.zone, self.data.time_zone]
        basis = [cohort.revision, settings]
        events, nobody = int(hours["events"].sum()), Matches(0, 0, 0, 0, 0.0)
        return Outcomes(
            hash_content(basis), hash_content(met), events, cohort.acceptance, nobody, {}
        )

    def _kept(self, cohort: Cohort, basis: str) -> Outcomes | None:
        for name in reversed(cohort.keeper.names(cohort.folder)):
            stored = cohort.keeper.read(f"{cohort.folder}/{name}.json")
            if stored["basis"] == basis:
                return Outcomes(matches=Matches(**stored.pop("matches")), **stored)
        return None

    def _unless_new(self, cohort: Cohort, now: Outcomes, kept: Outcomes | None) -> Outcomes | None:
        """The outcomes, if they can be told without reading a row."""
        if cohort.first > self.cutoff or not cohort.rows:
            return replace(now, unknown={Unknown.OPEN: cohort.rows})
        if kept is None:
            return None
        is_final = cohort.is_list and not kept.unknown and cohort.last <= self.cutoff
        has_lost_events = now.events < kept.events and now.acceptance == kept.acceptance
        return kept if kept.met == now.met or (is_final and has_lost_events) else None

    def _join(
        self, cohorts: list[Cohort], kept: dict[str, Outcomes | None], scratch: Path
    ) -> dict[str, Outcomes]:
        lists = [Draws.of(cohort.chunks(), self.data) for cohort in cohorts]
        sums, counts = self.events.sums(lists)
        joined, start = {}, 0
        for cohort, draws in zip(cohorts, lists, strict=True):
            part = slice(start, start := start + len(draws))
            now, reasons = self._blank(cohort), self._reasons(cohort, draws)
            known = ~np.any(list(reasons.values()), axis=0)
            values = pd.DataFrame(
                {n: np.where(known, each[part], np.nan) for n, each in sums.items()}
            )
            if cohort.is_list and (earlier := kept[cohort.name]) and earlier.file:
                old = pd.read_parquet(cohort.keeper.path(earlier.file))
                old[reasons[Unknown.OPEN]] = np.nan
                is_poorer = now.events < earlier.events and now.acceptance == earlier.acceptance
                values = old.fillna(values) if is_poorer else values.fillna(old)
            self._drafts[cohort.name] = scratch / f"{len(self._drafts)}.parquet"
            values.to_parquet(self._drafts[cohort.name])
            absent = values.iloc[:, 0].isna().to_numpy()
            unknown = {why: int((rows & absent).sum()) for why, rows in reasons.items()}
            matched, days = known & (counts[part] > 0), self._days(cohort)
            tallies = (known, matched, known & draws.is_control, matched & draws.is_control)
            rows, hits, control_rows, control_hits = (int(flags.sum()) for flags in tallies)
            joined[cohort.name] = replace(
                now,
                matches=Matches(rows, hits, control_rows, control_hits, now.events / days),
                unknown={why: rows for why, rows in unknown.items() if rows},
            )
        return joined

    def _days(self, cohort: Cohort) -> float:
        return (cohort.last - cohort.first + self.events.window) / DAY

    def _reasons(self, cohort: Cohort, draws: Draws) -> dict[str, Flags]:
        """The rows whose outcome is unknown, each under one reason."""
        starts = self.events.window_starts(draws.time)
        tests = {
            Unknown.OPEN: draws.time > self.cutoff,
            Unknown.NO_ID: ~draws.has_id,
            Unknown.PENDING: self.coverage.is_pending(starts),
            Unknown.UNCOVERED: ~self.coverage.holds(starts) & (cohort.acceptance is None),
        }
        reasons, taken = dict[str, Flags](), np.zeros(len(draws), dtype=bool)
        for why, rows in tests.items():
            reasons[why], taken = rows & ~taken, taken | rows
        return reasons

    def _judged(
        self, cohort: Cohort, new: Outcomes, kept: Outcomes | None, others: list[Matches]
    ) -> Outcomes:
        """The new outcomes, stored, unless too few ids match."""
        known = cohort.rows - sum(new.unknown.values())
        usual = usual_rate_if_short(new.matches, others, cohort.is_list)
        if new.matches.rows and not any(each.matched for each in (new.matches, *others)):
            usual = 0.0
        if usual is not None and cohort.acceptance is None:
            unknown = new.unknown | {Unknown.UNMATCHED: known}
            refused = replace(new, unknown=unknown, rates=(usual, new.matches.rate))
            return kept if kept and cohort.is_list else refused
        if not known:
            return new
        draft = self._drafts[cohort.name]
        name = f"{cohort.folder}/{hash_file(draft)[:32]}.parquet"
        if not cohort.is_list:
            cohort.keeper.clear(cohort.folder)
        if name not in cohort.keeper.sizes:
            cohort.keeper.upload(name, draft)
        new = replace(new, file=name)
        cohort.keeper.write(f"{cohort.folder}/{unique_name()}.json", asdict(new))
        return new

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
