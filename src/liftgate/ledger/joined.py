"""The log and the lists as files with their outcomes, for training, earnings and monitoring."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict, dataclass
from functools import cached_property
from itertools import chain
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from liftgate.core.arrays import Flags, Floats
from liftgate.ledger import repeats
from liftgate.ledger.cache import Cache, Cached
from liftgate.ledger.cohorts import Cohort, clashes_among
from liftgate.ledger.columns import with_columns
from liftgate.ledger.coverage import Coverage
from liftgate.ledger.events import Events
from liftgate.ledger.ledger import Ledger, SentList, by_reason
from liftgate.ledger.outcomes import Joiner, Unknown
from liftgate.ledger.wanted import Levels, WantedColumns, kept_levels
from liftgate.schema.features import Feature
from liftgate.schema.rows import Rows, column_key, find_column
from liftgate.schema.values import as_text
from liftgate.sources.times import DAY, Times, as_timestamps, require_one_clock, to_local
from liftgate.sources.writing import write_table

_NO_GUARDRAIL = "a guardrail was added after the events of their window had left the export."


@dataclass(frozen=True)
class Joined:
    """The rows of one cohort that count and have an outcome."""

    cohort: Cohort
    # By the name that each has in a log.
    files: dict[str, Cached]
    # The other rows, by the reason.
    left_out: Counter[str]


class Books:
    """The log and the ledger, with every outcome that can be known today. Each file is written
    once, into the cache."""

    def __init__(
        self,
        logs: Sequence[Cohort],
        ledger: Ledger,
        events: Events,
        wanted: WantedColumns,
        log_outcomes: Ledger,
        cache: Cache,
        is_batch: bool,
    ) -> None:
        self.logs, self.ledger, self.data = logs, ledger, wanted.data
        self._events, self._wanted, self._cache = events, wanted, cache
        data, sent = self.data, repeats.in_order_of_counting(ledger.standing_lists())
        self.lists = [Cohort.of_list(each, data) for each in sent]
        cohorts = [*self.lists, *logs]
        clocks = [(c.name, c.notations, data.time_zone, "data.time_zone") for c in cohorts]
        own = "data.events", events.notations, events.zone, "data.events.time_zone"
        require_one_clock([own, *clocks])
        firsts = events.window_starts(np.array([each.first for each in logs]))
        assert data.events is not None
        self._coverage = Coverage.of(events, data.events.complete_until, firsts)
        self._clashes = clashes_among(cohorts, cache)
        self._joiner = Joiner(events, self._coverage, self._clashes, data, ledger, log_outcomes)
        # A batch takes the place of the log, without which the lists' ids may be misread.
        self.outcomes = self._joiner.settle(cohorts, keep_lists=not is_batch)
        ends = np.array([(each.first, each.last) for each in cohorts]).ravel()
        days = (to_local(ends, data.time_zone) // DAY).reshape(-1, 2).tolist()
        self._days = dict(zip(cohorts, days, strict=True))

    def joined(self, cohort: Cohort, for_training: bool = False) -> Joined:
        """`for_training` also leaves out the rows of a list that cannot join the log."""
        outcomes, left_out = self.outcomes[cohort], Counter[str]()
        unknown = Counter(outcomes.unknown)
        if isinstance(cohort.source, SentList):
            file = self._list_file(cohort, for_training)
            prefix = "sent/" * for_training + ("" if cohort.source.is_service else "list-")
            files, left_out = {f"{prefix}{cohort.name}.parquet": file}, Counter(file.facts)
        else:
            files = {cohort.name.removesuffix(".parquet") + ".parquet": self._log_file(cohort)}
            if own := self._before_events(cohort):
                files[f"{cohort.name}.own.parquet"] = own
                why = Unknown.UNCOVERED if len(self._coverage.starts) else Unknown.PENDING
                unknown[why] -= own.facts
        explained = {self._joiner.explain(cohort, outcomes, w): n for w, n in (+unknown).items()}
        written = {name: file for name, file in files.items() if file.path.exists()}
        return Joined(cohort, written, Counter(explained) + left_out)

    def has_every_outcome(self, cohort: Cohort) -> bool:
        return set(self._events.outcomes) <= set(self.outcomes[cohort].whole)

    def accept(self, name: str, reason: str) -> str:
        """Vouch for the events of a file of the log, or of a list. Returns its own name."""
        logs = (each for each in self.logs if each.name == name)
        cohort = next(logs, None) or Cohort.of_list(self.ledger.find(name), self.data)
        self._joiner.accept(cohort, reason)
        return cohort.name

    def notes(self, parts: Iterable[Joined]) -> list[str]:
        """A sentence for each reason to leave rows out, which names their lists."""
        left_out = by_reason({part.cohort.name: part.left_out for part in parts})
        notes = [f"Left out, {rows:,} rows: {why}" for why, rows in left_out.items()]
        sources = (each.source for each in self.lists if isinstance(each.source, SentList))
        has_stamps = any(not (c.is_local or c.notations) for s in sources for c in s.contents)
        if self._events.zone is None and "naive" in self._events.notations and has_stamps:
            notes.append(
                "liftgate dated some lists in UTC, and takes the events' times as UTC too. If they "
                "are local times, set data.time_zone."
            )
        return notes

    def _log_file(self, cohort: Cohort) -> Cached:
        tables = (
            self._dated(with_columns(rows.table, values), times).filter(is_known)
            for rows, times, values, is_known in self._with_outcomes(cohort)
        )
        inputs = [cohort.revision, self.outcomes[cohort].file, self._settings]
        return self._cache.get(inputs, lambda path: _write(path, tables))

    def _before_events(self, cohort: Cohort) -> Cached | None:
        """The rows of a log's file that keep its own outcomes. Its facts are their number."""

        def is_early(times: Times) -> Flags:
            return self._coverage.begins_after(self._events.window_starts(times))

        if not is_early(np.array([cohort.first]))[0] or self._joiner.is_accepted(cohort):
            return None
        if find_column(self.data.outcome, cohort.table().columns) is None:
            return None
        tables = (self._dated(r.table, t.utc).filter(is_early(t.utc)) for r, t in cohort.chunks())
        boundary = [self._coverage.starts[:1].tolist(), self._events.have_only_dates]
        inputs = [cohort.revision, boundary, self._settings]
        return self._cache.get(inputs, lambda path: _write(path, tables))

    def _list_file(self, cohort: Cohort, for_training: bool) -> Cached:
        """Its facts are the rows that have an outcome and are left out, by the reason."""
        first, last = self._days[cohort]
        candidates = self.lists[: self.lists.index(cohort)] + list(self.logs) * for_training
        rivals = [c for c in candidates if self._days[c][0] <= last and first <= self._days[c][1]]
        levels = self._levels.get(cohort, {})

        def tables(left_out: Counter[str]) -> Iterator[pa.Table]:
            reasons, start = repeats.repeated_people(cohort, rivals, self._clashes), 0
            whole, is_by_cluster = cohort.table(), repeats.is_by_cluster(cohort)
            if is_by_cluster and for_training:
                reasons[repeats.DRAWN_AGAIN] = repeats.repeated_clusters(cohort, rivals)
            for rows, times, values, keep in self._with_outcomes(cohort):
                part = slice(start, start := start + len(rows))
                tests = {why: flags[part] for why, flags in reasons.items()}
                if for_training:
                    tests |= self._wanted.unfit(rows)
                    tests[_NO_GUARDRAIL] = np.asarray(np.isnan(list(values.values())).any(axis=0))
                for why, flags in tests.items():
                    left_out[why] += int((keep & flags).sum())
                    keep = keep & ~flags
                columns = self._wanted.columns(rows, self._features, levels, is_by_cluster)
                table = self._dated(with_columns(whole.aligned(rows), columns), times)
                yield with_columns(self._with_stratum(table, times), values).filter(keep)

        def write(path: Path) -> dict[str, int]:
            left_out = Counter[str]()
            if self.outcomes[cohort].file:
                _write(path, tables(left_out))
            return dict(+left_out)

        revisions = [[each.name, each.revision] for each in (cohort, *rivals)]
        clashes = vars(self._clashes) if rivals else None
        shape = [self._settings, self._wanted_settings, levels, for_training, clashes]
        return self._cache.get([revisions, self.outcomes[cohort].file, shape], write)

    @cached_property
    def _settings(self) -> object:
        """Those that decide what is written."""
        data = self.data
        roles = [data.id, data.time, data.strata, data.cluster, data.control, data.treatment]
        reading = [data.time_zone, asdict(data.spelling), data.encoding, data.sheet]
        return [roles, self._events.outcomes, reading]

    @cached_property
    def _wanted_settings(self) -> object:
        wanted, features = self._wanted, list(map(asdict, self._features))
        return [features, wanted.context, wanted.report_by, wanted.incumbent, self.data.features]

    @cached_property
    def _features(self) -> list[Feature]:
        return self._wanted.features([*self.logs, *self.lists], self._cache)

    @cached_property
    def _levels(self) -> dict[Cohort, Levels]:
        known = [each for each in self.lists if self.outcomes[each].file]
        return kept_levels([*self.logs, *known], self._features, self._cache)

    def _with_outcomes(
        self, cohort: Cohort
    ) -> Iterator[tuple[Rows, Times, dict[str, Floats], Flags]]:
        """Each chunk, its times, its columns of outcomes, and the rows where these are known."""
        if (file := self.outcomes[cohort].file) is None:
            return
        values, start = self._joiner.values(cohort, file), 0
        for rows, times in cohort.chunks():
            own = values[start : (start := start + len(rows))]
            columns = {str(name): own[name].to_numpy() for name in own}
            yield rows, times.utc, columns, own.iloc[:, 0].notna().to_numpy()

    def _dated(self, table: pa.Table, times: Times) -> pa.Table:
        """In local time, so that days and `as_of` mean what the user means by them."""
        zone = self.data.time_zone
        column = as_timestamps(to_local(times, zone)) if zone else as_timestamps(times, "UTC")
        return with_columns(table, {str(self.data.time): column})

    def _with_stratum(self, table: pa.Table, times: Times) -> pa.Table:
        """The date stands in for a stratum that is not given."""
        strata = self.data.strata
        if strata is None or column_key(strata) == column_key(str(self.data.time)):
            return table
        given = Rows(table).column(strata, "", self.data.spelling, optional=True)
        days = as_timestamps(to_local(times, self.data.time_zone)).cast(pa.date32())
        filled = pc.if_else(given.is_missing(), days.cast(pa.string()), as_text(given.values))
        return with_columns(table, {strata: filled})


def _write(path: Path, tables: Iterable[pa.Table]) -> int:
    """Returns the number of rows. None make no file."""
    filled = filter(len, tables)
    if (first := next(filled, None)) is None:
        return 0
    write_table(path, chain([first], filled))
    return int(pq.read_metadata(path).num_rows)
