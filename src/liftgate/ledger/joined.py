"""The log and the lists as files with their outcomes, for training, earnings and monitoring."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from functools import cached_property, partial
from itertools import chain
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from liftgate.core.arrays import Flags, Hashes, hash_columns
from liftgate.ledger.cache import Cache, Cached
from liftgate.ledger.columns import numbers_in, typed_columns, with_column
from liftgate.ledger.draws import Draws, list_table
from liftgate.ledger.ledger import SentList
from liftgate.ledger.outcomes import Cohort, Outcomes
from liftgate.schema.features import Feature
from liftgate.schema.labels import hash_labels, match_label
from liftgate.schema.limits import MOST_LEVELS
from liftgate.schema.rows import Rows, column_key
from liftgate.schema.scored import LIMIT_REACHED, explored
from liftgate.schema.settings import ASSIGNED_ARM, PROPENSITY, DataSettings
from liftgate.schema.spelling import Spelling
from liftgate.schema.values import as_text
from liftgate.sources.table import Table
from liftgate.sources.times import DAY, Times, as_timestamps, to_local
from liftgate.sources.writing import write_table

REPLACED = "another decision for the same person and day counts in their place."
IN_THE_LOG = "they have the id and time of a row of the log, which counts in their place."
DRAWN_AGAIN = "their cluster was drawn more than once that day, and another row stands for it."
UNEXPLORED = "they did not explore, so they teach nothing."
# The rest is left for missing values, and for dates that stand in for strata.
_MOST_LEVELS_BY_LISTS = MOST_LEVELS * 9 // 10
# More new levels than this with one row each are some kind of id.
_MOST_LONE_LEVELS = 100
# Chances that add up to 1 may fall short by rounding.
_SURE = 1 - 1e-6


@dataclass(frozen=True)
class WantedColumns:
    """What today's settings read from each row, and as what kind."""

    features: tuple[Feature, ...]
    # Eligibility. A list that lacks the column was sent before that rule held.
    flags: tuple[str, ...]
    # Prices and the incumbent's arm, without which a row cannot be valued.
    required: tuple[str, ...]
    incumbent: str | None


@dataclass(frozen=True, eq=False)
class JoinedFiles:
    """Writes each file once, into the cache. A file's facts are the rows left out, by reason."""

    data: DataSettings
    cache: Cache
    # The lists come in the order in which they count where a person is in two on one day.
    cohorts: Sequence[Cohort]
    outcomes: Mapping[str, Outcomes]
    wanted: WantedColumns

    def of_log(self, cohort: Cohort) -> Cached:
        def write(path: Path) -> dict[str, int]:
            chunks = self._with_outcomes(cohort, lambda rows: rows.table)
            _write(path, (table.filter(is_known) for _, table, is_known in chunks))
            return {}

        return self.cache.get([cohort.revision, self.outcomes[cohort.name].file, self._read], write)

    def before_events(
        self, cohort: Cohort, is_early: Callable[[Times], Flags], boundary: object
    ) -> Cached:
        """The rows of a log's file that keep its own outcomes. Its facts are their number."""
        tables = (
            self._dated(rows.table, times.utc).filter(is_early(times.utc))
            for rows, times in cohort.chunks()
        )
        return self.cache.get([cohort.revision, boundary, self._read], lambda p: _write(p, tables))

    def of_list(self, cohort: Cohort, sent: SentList, for_training: bool) -> Cached:
        """The rows that count and have an outcome; for training, those that can join the log."""
        first, last = self._days(cohort)
        near = [c for c in self.cohorts if self._days(c)[0] <= last and first <= self._days(c)[1]]
        rivals = [each for each in near[: near.index(cohort)] if each.is_list]
        logs = [each for each in near if for_training and not each.is_list]
        known = self._kept_levels.get(cohort.name, {})

        def tables(left_out: Counter[str]) -> Iterator[pa.Table]:
            reasons = self._repeats(cohort, rivals, logs)
            is_by_cluster = self._is_by_cluster(cohort)
            if is_by_cluster and for_training:
                reasons[DRAWN_AGAIN] = self._drawn_again(cohort, [*rivals, *logs])
            shaped = partial(self._conformed, list_table(sent, self.data), known, is_by_cluster)
            for rows, table, keep in self._with_outcomes(cohort, shaped):
                tests = {why: flags[rows.numbers] for why, flags in reasons.items()}
                for why, flags in (tests | (self._unfit(rows) if for_training else {})).items():
                    left_out[why] += int((keep & flags).sum())
                    keep = keep & ~flags
                yield table.filter(keep)

        def write(path: Path) -> dict[str, int]:
            _write(path, tables(left_out := Counter[str]()))
            return dict(+left_out)

        inputs = [
            [[each.name, each.revision] for each in (cohort, *rivals, *logs)],
            [self.outcomes[cohort.name].file, self._read, asdict(self.wanted), for_training],
            {name: sorted(levels) for name, levels in known.items()},
        ]
        return self.cache.get(inputs, write)

    @cached_property
    def _read(self) -> object:
        """The settings that decide what is written."""
        data = self.data
        roles = [data.id, data.time, data.strata, data.cluster, data.control, data.treatment]
        return [roles, data.time_zone, asdict(data.spelling), data.encoding, data.sheet]

    def _days(self, cohort: Cohort) -> list[int]:
        return self._day_spans[cohort.name]

    @cached_property
    def _day_spans(self) -> dict[str, list[int]]:
        ends = np.array([(each.first, each.last) for each in self.cohorts]).ravel()
        days = (to_local(ends, self.data.time_zone) // DAY).reshape(-1, 2).tolist()
        return {each.name: span for each, span in zip(self.cohorts, days, strict=True)}

    def _with_outcomes(
        self, cohort: Cohort, shaped: Callable[[Rows], pa.Table]
    ) -> Iterator[tuple[Rows, pa.Table, Flags]]:
        """Each chunk, numbered within the cohort; its table with outcomes; and which are known."""
        if (file := self.outcomes[cohort.name].file) is None:
            return
        outcomes, start = pd.read_parquet(cohort.keeper.path(file)), 0
        for rows, times in cohort.chunks():
            table, own = self._dated(shaped(rows), times.utc), outcomes[start : start + len(rows)]
            if cohort.is_list:
                table = self._with_stratum(table, times.utc)
            for name in map(str, own.columns):
                table = with_column(table, name, own[name].to_numpy())
            yield replace(rows, start=start), table, own.iloc[:, 0].notna().to_numpy()
            start += len(rows)

    def _dated(self, table: pa.Table, times: Times) -> pa.Table:
        """In local time, so that days and `as_of` mean what the user means by them."""
        zone = self.data.time_zone
        column = as_timestamps(to_local(times, zone)) if zone else as_timestamps(times, "UTC")
        return with_column(table, str(self.data.time), column)

    def _with_stratum(self, table: pa.Table, times: Times) -> pa.Table:
        """The date stands in for a stratum that is not given."""
        strata = self.data.strata
        if strata is None or column_key(strata) == column_key(str(self.data.time)):
            return table
        given = Rows(table).column(strata, "", self.data.spelling, optional=True)
        days = as_timestamps(to_local(times, self.data.time_zone)).cast(pa.date32())
        filled = pc.if_else(given.is_missing(), days.cast(pa.string()), as_text(given.values))
        return with_column(table, strata, filled)

    def _conformed(
        self, whole: Table, known: Mapping[str, set[str]], is_by_cluster: bool, rows: Rows
    ) -> pa.Table:
        """With every column that today's settings read, of the kind that they expect."""
        data, table = self.data, whole.aligned(rows)
        columns = typed_columns(rows, self.wanted.features, data.spelling)
        columns |= {name: np.ones(len(rows)) for name in self.wanted.flags if not rows.has(name)}
        for name, levels in known.items():
            is_known = pc.is_in(columns[name], pa.array(levels, pa.string()))
            columns[name] = pc.if_else(is_known, columns[name], None)
        person = as_text(rows.column(str(data.id), "", data.spelling, optional=True).values)
        for name in data.cluster_columns:
            given = as_text(rows.column(name, "", data.spelling, optional=True).values)
            columns[name] = pc.if_else(self._in_a_cluster(rows) & is_by_cluster, given, person)
        for name, values in (columns | {str(data.id): person}).items():
            table = with_column(table, name, values)
        return table

    def _in_a_cluster(self, rows: Rows) -> Flags:
        """Whoever came without a cluster, or was sure to get control, had no part in its draw."""
        is_alone = (numbers_in(rows, LIMIT_REACHED) == 1) & (numbers_in(rows, PROPENSITY) > _SURE)
        for name in self.data.cluster_columns:
            is_alone |= rows.column(name, "", self.data.spelling, optional=True).names_nobody()
        return np.asarray(~is_alone)

    def _cluster_draws(self, cohort: Cohort) -> pd.DataFrame:
        """By the number of each row that shares its cluster's draw: hashes of its arm, and of the
        cluster with the `time` and with the `day`."""
        parts, start = list[pd.DataFrame](), 0
        for rows, times in cohort.chunks():
            *cluster, arm = (
                hash_labels(rows.column(name, "", Spelling(), optional=True).values)
                for name in (*self.data.cluster_columns, ASSIGNED_ARM)
            )
            days = to_local(times.utc, self.data.time_zone) // DAY
            part = pd.DataFrame({"arm": arm}, range(start, start := start + len(rows)))
            part["time"] = hash_columns([*cluster, times.utc], len(rows))
            part["day"] = hash_columns([*cluster, days], len(rows))
            parts.append(part[self._in_a_cluster(rows) & (numbers_in(rows, LIMIT_REACHED) != 1)])
        return pd.concat(parts)

    def _is_by_cluster(self, cohort: Cohort) -> bool:
        """Whether a cluster's people share their arm. Without `data.cluster` they did not."""
        return bool(self.data.cluster_columns) and _share_arms(self._cluster_draws(cohort), "time")

    def _drawn_again(self, cohort: Cohort, rivals: list[Cohort]) -> Flags:
        """A log has room for one draw of a cluster a day. Another list, version or machine makes a
        second. Keeping the rows that agree with the first would favour the likelier arms."""
        own = self._cluster_draws(cohort)
        again = own["day"].duplicated() & (not _share_arms(own, "day"))
        for rival in rivals:
            again |= own["day"].isin(self._cluster_draws(rival)["day"])
        return again.reindex(range(cohort.rows), fill_value=False).to_numpy(bool)

    def _repeats(
        self, cohort: Cohort, rivals: list[Cohort], logs: list[Cohort]
    ) -> dict[str, Flags]:
        def by_day(draws: Draws) -> Hashes:
            return draws.keys(to_local(draws.time, self.data.time_zone) // DAY)

        own = Draws.of(cohort.chunks(), self.data)
        days, moments = pd.Index(by_day(own)), pd.Index(own.keys(own.time))
        replaced, in_log = days.duplicated(), np.zeros(len(own), dtype=bool)
        for rival in rivals:
            replaced |= days.isin(by_day(Draws.of(rival.chunks(), self.data)))
        for log in logs:
            draws = Draws.of(log.chunks(), self.data)
            in_log |= moments.isin(draws.keys(draws.time))
        return {REPLACED: replaced, IN_THE_LOG: in_log}

    def _unfit(self, rows: Rows) -> dict[str, Flags]:
        """The rows that training cannot use, by the reason."""
        # Once the service has reached a limit, some arms have no chance.
        unfit = {UNEXPLORED: ~explored(rows, self.data) | (numbers_in(rows, LIMIT_REACHED) == 1)}
        for name in self.wanted.required:
            if not rows.has(name):
                why = f"they were sent without the column {name!r}, which params.yaml now needs."
                unfit[why] = np.ones(len(rows), dtype=bool)
        if column := self.wanted.incumbent:
            codes, labels = rows.column(column, "", self.data.spelling, optional=True).labels()
            chances = (n for n in rows.table.column_names if n.startswith(f"{PROPENSITY}_"))
            arms = [n.removeprefix(f"{PROPENSITY}_") for n in chances]
            unknown = [bool(label) and match_label(label, arms) is None for label in labels]
            unfit[f"their incumbent, in {column!r}, names no arm."] = np.array(unknown)[codes]
        return unfit

    @cached_property
    def _kept_levels(self) -> dict[str, dict[str, set[str]]]:
        """For each list that floods a category with new levels, those that it keeps: the ones that
        came before, and the commonest new ones. The rest are missing, as the policy read them."""
        categories = [feature for feature in self.wanted.features if feature.kind == "category"]
        known = {feature.name: set[str]() for feature in categories}
        kept: dict[str, dict[str, set[str]]] = {}
        read = [c for c in self.cohorts if self.outcomes[c.name].file or not c.is_list]
        for cohort in sorted(read if known else (), key=lambda c: (c.is_list, c.first, c.name)):
            inputs = [cohort.revision, cohort.name, list(known), self._read]
            found = self.cache.get(inputs, partial(self._levels, cohort, categories))
            for name, levels in found.facts.items():
                new = [level for level in levels if level not in known[name]]
                repeated = [level for level in new if levels[level] > 1]
                room = max(_MOST_LEVELS_BY_LISTS - len(known[name]), 0)
                is_flood = len(new) > min(room, len(repeated) + _MOST_LONE_LEVELS)
                known[name].update(repeated[:room] if cohort.is_list and is_flood else new)
                if cohort.is_list and is_flood:
                    kept.setdefault(cohort.name, {})[name] = known[name].intersection(levels)
        return kept

    def _levels(self, cohort: Cohort, categories: list[Feature], _: Path) -> dict[str, object]:
        """The rows of each level, commonest first."""
        found = {feature.name: Counter[str]() for feature in categories}
        for rows, _times in cohort.chunks():
            for name, labels in typed_columns(rows, categories, self.data.spelling).items():
                levels, counts = labels.drop_null().value_counts().flatten()
                found[name].update(dict(zip(levels.to_pylist(), counts.to_pylist(), strict=True)))
        return {name: dict(each.most_common(MOST_LEVELS + 1)) for name, each in found.items()}


def _share_arms(draws: pd.DataFrame, occasion: str) -> bool:
    return draws[[occasion, "arm"]].drop_duplicates()[occasion].is_unique


def _write(path: Path, tables: Iterable[pa.Table]) -> int:
    """Returns the number of rows. None make no file."""
    rows = 0

    def counted() -> Iterator[pa.Table]:
        nonlocal rows
        for table in filter(len, tables):
            rows += len(table)
            yield table

    if (first := next(filled := counted(), None)) is not None:
        write_table(path, chain([first], filled))
    return rows
