"""From rows to a table with one cell for each, every column read as its role says."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from datetime import timedelta
from functools import cached_property

import numpy as np

from liftgate.compression.cell_table import (
    BLANK,
    CONTEXT,
    FEATURE,
    CellTable,
    Notes,
    require_few_labels,
)
from liftgate.compression.moments import Moments
from liftgate.compression.probabilities import (
    SOURCE,
    Source,
    is_certain,
    is_logging_column,
    logged_keys,
)
from liftgate.core.arrays import Flags, Floats, Hashes
from liftgate.core.errors import SettingsError
from liftgate.schema.column import Column
from liftgate.schema.features import Feature, Schema
from liftgate.schema.inference import Expected, infer_columns
from liftgate.schema.labels import label_key, match_label
from liftgate.schema.limits import MOST_ARMS, require_few_arms
from liftgate.schema.roles import NO_EXTRA_COLUMNS, ExtraColumns
from liftgate.schema.rows import Rows, column_key, find_column
from liftgate.schema.settings import ASSIGNED_ARM, POLICY_VERSION, DataSettings

# A larger count is an id or an amount, and would lose digits in sums.
_MOST_PEOPLE = 1e12
_AS_LABELS = "; if the column holds labels, list the column in data.categorical"
_NAMED_ELSEWHERE = "named in data.eligible, policy, promote or report"


@dataclass(frozen=True)
class Wanted:
    """The columns that an experiment needs, and how many rows of them to handle at once."""

    keys: frozenset[str]

    @classmethod
    def by(cls, data: DataSettings, extra_columns: ExtraColumns = NO_EXTRA_COLUMNS) -> "Wanted":
        extra_columns |= data.extra_columns
        names = (
            *data.features,
            *data.roles.values(),
            *extra_columns.context,
            *extra_columns.outcomes,
        )
        return cls(frozenset(map(column_key, names)))

    def __call__(self, column: str) -> bool:
        return column_key(column) in self.keys or is_logging_column(column)

    @property
    def chunk_rows(self) -> int:
        return min(1 << 21, (1 << 24) // len(self.keys))


@dataclass(frozen=True, eq=False)
class ParsedRows:
    """Rows that have an arm, with what is known of each beyond the keys of its cell."""

    rows: Rows
    table: CellTable
    person: Hashes | None
    # Days since 1970-01-01.
    time: Floats | None


@dataclass(frozen=True, eq=False)
class RowParser:
    data: DataSettings
    extra_columns: ExtraColumns
    # Each of these has its kind and its parser, and no levels yet.
    features: tuple[Feature, ...]
    context: tuple[Feature, ...]
    # The outcomes, the time, the count and a logged propensity, by name.
    others: Mapping[str, Feature]

    @classmethod
    def inferred(
        cls,
        chunks: Iterable[Rows],
        data: DataSettings,
        extra_columns: ExtraColumns = NO_EXTRA_COLUMNS,
        known: Schema | None = None,
    ) -> "RowParser":
        """Decide from the first rows how to read all. What `known` has read is read alike."""
        outcomes = [name for name in extra_columns.outcomes if name != data.outcome]
        extra_columns = ExtraColumns(extra_columns.context, tuple(outcomes)) | data.extra_columns
        features: dict[str, Expected] = {
            name: "category" if name in data.categorical else None for name in data.features
        }
        others: dict[str, Expected] = dict.fromkeys((data.outcome, *outcomes), "number")
        others |= {data.propensity: "number"} if data.propensity else {}
        others |= {data.count: "number"} if data.count else {}
        others |= {data.time: "date"} if data.time else {}
        context = {name: kind or features.get(name) for name, kind in extra_columns.context.items()}
        found = infer_columns(chunks, context | features | others, data.spelling, known, features)
        return cls(
            data,
            extra_columns,
            tuple(found[name] for name in features),
            tuple(_as_context(found[name], kind) for name, kind in context.items()),
            {name: found[name] for name in others},
        )

    @cached_property
    def wanted(self) -> Wanted:
        return Wanted.by(self.data, self.extra_columns)

    @property
    def outcomes(self) -> tuple[str, ...]:
        return (self.data.outcome, *self.extra_columns.outcomes)

    @property
    def width(self) -> int:
        return cell_width(len(self.features), self.extra_columns)

    @property
    def label_columns(self) -> set[str]:
        """Keys of the columns that hold labels, which a reader may leave dictionary-coded."""
        names = [f.name for f in (*self.features, *self.context) if f.kind == "category"]
        names += [*self.data.treatment_columns, ASSIGNED_ARM, self.data.strata or ASSIGNED_ARM]
        return set(map(column_key, names))

    def __call__(self, rows: Rows) -> Iterator[ParsedRows]:
        self._refuse_leaks(rows)
        if self.data.count:
            rows = rows.filter(self._counts(rows) > 0)
        if not rows.has(POLICY_VERSION):
            yield self._parse(rows, scored=False)
            return
        scored = np.ones(len(rows), dtype=bool)
        if rows.has(self.data.treatment):
            # A frame may stack a first experiment, which has no version, on scored waves.
            scored = ~rows.column(POLICY_VERSION, "", self.data.spelling).is_missing()
        for kind in (False, True):
            if (scored == kind).any():
                yield self._parse(rows.filter(scored == kind), scored=kind)

    def _refuse_leaks(self, rows: Rows) -> None:
        """Settings compare exact names; only the data shows that two spellings are one column."""
        columns, data = rows.table.column_names, self.data
        results = [("treatment", name) for name in data.treatment_columns]
        results += [("outcome", name) for name in self.outcomes]
        uses = (
            (data.features, [*results, ("id", data.id or "")], "remove it from features"),
            (self.extra_columns.context, results, "it is not known when an arm is chosen"),
        )
        for names, forbidden, advice in uses:
            for role, column in forbidden:
                for name in names:
                    alike = column_key(name) == column_key(column)
                    if alike and find_column(name, columns) == find_column(column, columns):
                        raise SettingsError(f"data: {name!r} is the {role}, so {advice}.")

    def _parse(self, rows: Rows, scored: bool) -> ParsedRows:
        data = self.data
        table = CellTable({}, {}, Moments(np.zeros(0)), Notes(rows_read=self._people(rows)))
        keys = table.keys
        rows = self._add_arms(table, rows, scored)
        if data.strata:
            strata = self._column(rows, "strata")
            _add_labels(table, "stratum", strata)
            if (empty := _among(table, "stratum", {""})) is not None:
                strata.refuse(empty, "names no stratum. Fill it in, or unset data.strata.")
        for feature in self.features:
            # A feature that only later waves have is missing in the earlier ones.
            column = rows.column(feature.name, "", data.spelling, feature.parser, optional=True)
            _add_values(table, FEATURE, feature, column, _AS_LABELS)
        barred = self._add_context(table, rows)
        self._add_probabilities(table, rows, scored, barred)
        self._add_outcomes(table, rows)
        time = self._add_time(table, rows) if data.time else None
        person = self._column(rows, "id").ids("data.id") if data.id else None
        if data.cluster:
            keys["unit"] = rows.ids(data.cluster_columns, "data.cluster", data.spelling)
        return ParsedRows(rows, table, person, time)

    def _column(self, rows: Rows, role: str) -> Column:
        name = self.data.roles[role]
        parser = self.others[name].parser if name in self.others else None
        return rows.column(name, f"data.{role}", self.data.spelling, parser)

    def _counts(self, rows: Rows) -> Floats:
        column = self._column(rows, "count")
        counts = column.numbers()
        column.refuse(
            ~((counts >= 0) & (counts <= _MOST_PEOPLE) & (counts == np.rint(counts))),
            "is not a whole number of people. data.count takes counts, not weights or shares.",
        )
        return counts

    def _people(self, rows: Rows) -> int:
        return int(self._counts(rows).sum()) if self.data.count else len(rows)

    def _add_arms(self, table: CellTable, rows: Rows, scored: bool) -> Rows:
        """Returns the rows that have an arm."""
        data, keys = self.data, table.keys
        if scored:
            role = f"the arm in a file with {POLICY_VERSION}"
            arm = rows.column(ASSIGNED_ARM, role, data.spelling)
        else:
            arm = rows.column(data.treatment, "data.treatment", data.spelling)
        _add_labels(table, "arm", arm)
        if (armless := _among(table, "arm", data.words_for_no_arm)) is not None:
            rows, keys["arm"] = rows.filter(~armless), keys["arm"][~armless]
            table.notes.rows_without_arm = table.notes.rows_read - self._people(rows)
        if len(table.labels["arm"]) > MOST_ARMS and not (data.arms or data.recent_strata):
            given = {label_key(table.labels["arm"][code]) for code in np.unique(keys["arm"])}
            require_few_arms(len(given), arm.name)
        return rows

    def _add_context(self, table: CellTable, rows: Rows) -> Flags:
        """Returns the rows in which some flag is not true, so that an arm may be barred."""
        barred = np.zeros(len(rows), dtype=bool)
        for feature in self.context:
            name, is_flag = feature.name, self.extra_columns.context[feature.name] == "flag"
            # A rule of `policy.eligible` may be newer than these rows. It barred none of them.
            may_be_new = is_flag and name not in self.data.extra_columns.context
            column = rows.column(
                name, _NAMED_ELSEWHERE, self.data.spelling, feature.parser, optional=may_be_new
            )
            if is_flag:
                flags = column.flags().astype(np.float32)
                if may_be_new and np.isnan(flags).all():
                    flags[:] = 1
                table.keys[CONTEXT + name] = flags
                barred |= flags != 1
            else:
                _add_values(table, CONTEXT, feature, column)
        return barred

    def _add_probabilities(self, table: CellTable, rows: Rows, scored: bool, barred: Flags) -> None:
        data, arm, labels = self.data, table.keys["arm"], table.labels["arm"]
        if not scored and data.propensity is None:
            return
        taken = None if scored else self._column(rows, "propensity")
        logged = logged_keys(rows, data, arm, labels, taken)
        table.keys.update(logged)
        if (logged[SOURCE] == Source.UNLOGGED).any():
            table.notes.files_without_probabilities = [rows.source]
        # Somebody who is eligible for nothing gets control for sure, and still is on the list.
        control = np.array([match_label(data.control, [label]) == 0 for label in labels], bool)
        if (certain := is_certain(logged) & ~(barred & control.take(arm))).any():
            table.keys["certain"] = certain

    def _add_outcomes(self, table: CellTable, rows: Rows) -> None:
        columns = []
        for name in self.outcomes:
            role = "data.outcome" if name == self.data.outcome else "a guardrail's outcome"
            values = rows.column(name, role, self.data.spelling, self.others[name].parser).numbers()
            if (blank := np.isnan(values)).any():
                table.keys[BLANK + name], values = blank, np.where(blank, 0.0, values)
            if name == self.data.outcome and self.data.outcome_cap is not None:
                values = np.minimum(values, self.data.outcome_cap)
            if not (_is_binary(values[:1024]) and _is_binary(values)):
                table.notes.outcomes_not_binary.append(name)
            columns.append(values)
        others = np.column_stack(columns[1:]) if columns[1:] else None
        table.moments = Moments(columns[0], other_means=others)
        if self.data.count:
            table.moments = replace(table.moments.counted(), count=self._counts(rows))

    def _add_time(self, table: CellTable, rows: Rows) -> Floats:
        column = self._column(rows, "time")
        time = column.dates("; if the column numbers the waves, name it in data.strata instead")
        column.refuse(
            np.isnan(time), "is no time. Give every row, control too, the time of its draw."
        )
        table.keys["day"] = np.floor(time).astype(np.float32)
        if (window := self.data.window) is not None:
            # The first `as_of` at which a row counts. As a key, it lets the cache outlast the day.
            due = np.round(time + window / timedelta(days=1), 9)
            table.keys["due"] = np.ceil(due).astype(np.float32)
        return time


def cell_width(features: int, extra_columns: ExtraColumns) -> int:
    """In columns of four bytes. A further outcome takes a mean and squares of eight each."""
    return features + len(extra_columns.context) + 4 * len(extra_columns.outcomes)


def _as_context(found: Feature, kind: Expected) -> Feature:
    """A column that has two roles is surveyed once, and each role may want another kind."""
    return replace(found, kind="number" if kind == "flag" else kind or found.kind)


def _is_binary(values: Floats) -> bool:
    return bool(((values == 0) | (values == 1)).all())


def _add_labels(table: CellTable, key: str, column: Column) -> None:
    table.keys[key], table.labels[key] = column.labels()
    require_few_labels(key, table.labels[key])


def _add_values(
    table: CellTable, role: str, feature: Feature, column: Column, or_else: str = ""
) -> None:
    if feature.kind == "category":
        _add_labels(table, role + feature.name, column)
    else:
        read = column.dates if feature.kind == "date" else column.numbers
        table.keys[role + feature.name] = read(or_else).astype(np.float32)


def _among(table: CellTable, key: str, label_keys: set[str]) -> Flags | None:
    """The rows whose label is one of these, or None if no label is."""
    found = np.array([label_key(label) in label_keys for label in table.labels[key]], dtype=bool)
    return found.take(table.keys[key]) if found.any() else None
