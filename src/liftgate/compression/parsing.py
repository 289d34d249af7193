"""From rows to a table with one cell for each, every column read as its role says."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from datetime import timedelta
from functools import cached_property

import numpy as np

from liftgate.compression.cell_table import BLANK, CONTEXT, FEATURE, CellTable, require_few_labels
from liftgate.compression.probabilities import is_logging_column, logged_keys
from liftgate.core.arrays import Flags, Floats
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
_VALUES_PER_CHUNK = 1 << 24
# A note that goes on with the name of an outcome.
NOT_BINARY = "not binary:"
_AS_LABELS = "; if the column holds labels, list the column in data.categorical"
_NAMED_ELSEWHERE = "named in data.eligible, policy, promote or report"


@dataclass(frozen=True)
class Wanted:
    """The columns that an experiment needs, and how many rows of them to handle at once."""

    keys: frozenset[str]
    has_counts: bool

    @classmethod
    def by(cls, data: DataSettings, extra_columns: ExtraColumns = NO_EXTRA_COLUMNS) -> "Wanted":
        extra_columns |= data.extra_columns
        names = (*data.features, *data.roles.values(), *extra_columns.names)
        return cls(frozenset(map(column_key, names)), bool(data.count))

    def __call__(self, column: str) -> bool:
        return column_key(column) in self.keys or is_logging_column(column)

    @property
    def chunk_rows(self) -> int:
        # A counted row's people are dealt by its chunk, which other columns must not move.
        return 1 << 13 if self.has_counts else min(1 << 21, _VALUES_PER_CHUNK // len(self.keys))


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
        numbers = filter(None, (data.outcome, *outcomes, data.propensity, data.count))
        others: dict[str, Expected] = dict.fromkeys(numbers, "number")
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
    def label_columns(self) -> set[str]:
        """Keys of the columns that hold labels, which a reader may leave dictionary-coded."""
        names = [f.name for f in (*self.features, *self.context) if f.kind == "category"]
        names += [*self.data.treatment_columns, ASSIGNED_ARM, self.data.strata or ASSIGNED_ARM]
        return set(map(column_key, names))

    def __call__(self, rows: Rows) -> Iterator[tuple[Rows, CellTable]]:
        """The rows that have an arm, and their table. Those that a policy scored come apart."""
        self._refuse_leaks(rows)
        scored = np.full(len(rows), rows.has(POLICY_VERSION))
        if rows.has(POLICY_VERSION) and rows.has(self.data.treatment):
            # A frame may stack a first experiment, which has no version, on scored waves.
            scored = ~rows.column(POLICY_VERSION, "", self.data.spelling).is_missing()
        if not scored.all():
            yield self._parse(rows.filter(~scored), scored=False)
        if scored.any():
            yield self._parse(rows.filter(scored), scored=True)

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

    def _parse(self, rows: Rows, scored: bool) -> tuple[Rows, CellTable]:
        data, table = self.data, CellTable({})
        rows = self._add_arms(table, rows, scored)
        if data.strata:
            _add_labels(table, "stratum", strata := self._column(rows, "strata"))
            strata.refuse(
                _has_label(table, "stratum", {""}),
                "names no stratum. Fill it in, or unset data.strata.",
            )
        for feature in self.features:
            # A feature that only later waves have is missing in the earlier ones.
            column = rows.column(feature.name, "", data.spelling, feature.parser, optional=True)
            _add_values(table, FEATURE, feature, column, _AS_LABELS)
        barred = self._add_context(table, rows)
        if scored or data.propensity:
            self._add_probabilities(table, rows, scored, barred)
        self._add_outcomes(table, rows)
        if data.time:
            self._add_time(table, rows)
        if data.id:
            table["person"] = self._column(rows, "id").ids("data.id")
        if data.cluster:
            table["unit"] = rows.ids(data.cluster_columns, "data.cluster", data.spelling)
        return rows, table

    def _column(self, rows: Rows, role: str) -> Column:
        name = self.data.roles[role]
        parser = self.others[name].parser if name in self.others else None
        return rows.column(name, f"data.{role}", self.data.spelling, parser)

    def _add_arms(self, table: CellTable, rows: Rows, scored: bool) -> Rows:
        """Returns the rows that have an arm, and stand for anybody."""
        data = self.data
        role = f"the arm in a file with {POLICY_VERSION}" if scored else "data.treatment"
        arm = rows.column(ASSIGNED_ARM if scored else data.treatment, role, data.spelling)
        _add_labels(table, "arm", arm)
        kept = ~_has_label(table, "arm", data.words_for_no_arm)
        if data.count:
            column = self._column(rows, "count")
            table["count"] = count = column.numbers()
            column.refuse(
                ~((count >= 0) & (count <= _MOST_PEOPLE) & (count == np.rint(count))),
                "is not a whole number of people. data.count takes counts, not weights or shares.",
            )
            kept &= count > 0
        table.notes["rows_read"] = int(table["count"].sum()) if data.count else len(rows)
        table.notes["rows_without_arm"] = table.keep(kept)
        if len(table.labels["arm"]) > MOST_ARMS and not (data.arms or data.recent_strata):
            given = {label_key(table.labels["arm"][code]) for code in np.unique(table["arm"])}
            require_few_arms(len(given), arm.name)
        return rows.filter(kept)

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
                table[CONTEXT + name] = flags = column.flags().astype(np.float32)
                if may_be_new and np.isnan(flags).all():
                    flags[:] = 1
                barred |= flags != 1
            else:
                # A column to group by may hold long codes, which single precision would merge.
                precision = np.float32 if self.extra_columns.context[name] else np.float64
                _add_values(table, CONTEXT, feature, column, precision=precision)
        return barred

    def _add_probabilities(self, table: CellTable, rows: Rows, scored: bool, barred: Flags) -> None:
        data, arm, labels = self.data, table["arm"], table.labels["arm"]
        taken = None if scored else self._column(rows, "propensity")
        table.columns |= logged_keys(rows, data, arm, labels, taken)
        # Somebody who is eligible for nothing gets control for sure, and still is on the list.
        control = np.array([match_label(data.control, [label]) == 0 for label in labels], bool)
        table["certain"] &= ~(barred & control.take(arm))

    def _add_outcomes(self, table: CellTable, rows: Rows) -> None:
        columns = []
        for name in self.outcomes:
            role = "data.outcome" if name == self.data.outcome else "a guardrail's outcome"
            values = rows.column(name, role, self.data.spelling, self.others[name].parser).numbers()
            if (blank := np.isnan(values)).any():
                table[BLANK + name], values = blank, np.where(blank, 0.0, values)
            if name == self.data.outcome and self.data.outcome_cap is not None:
                values = np.minimum(values, self.data.outcome_cap)
            table.notes[NOT_BINARY + name] = not (_is_binary(values[:1024]) and _is_binary(values))
            columns.append(values)
        table["mean"], *others = columns
        if others:
            table["other_means"] = np.column_stack(others)

    def _add_time(self, table: CellTable, rows: Rows) -> None:
        column = self._column(rows, "time")
        time = column.dates("; if the column numbers the waves, name it in data.strata instead")
        column.refuse(
            np.isnan(time), "is no time. Give every row, control too, the time of its draw."
        )
        table["time"], table["day"] = time, np.floor(time).astype(np.float32)
        if (window := self.data.window) is not None:
            # The first `as_of` at which a row counts. As a key, it lets the cache outlast the day.
            due = np.round(time + window / timedelta(days=1), 9)
            table["due"] = np.ceil(due).astype(np.float32)


def _as_context(found: Feature, kind: Expected) -> Feature:
    """A column that has two roles is surveyed once, and each role may want another kind."""
    return replace(found, kind="number" if kind == "flag" else kind or found.kind)


def _is_binary(values: Floats) -> bool:
    return bool(((values == 0) | (values == 1)).all())


def _add_labels(table: CellTable, key: str, column: Column) -> None:
    table[key], table.labels[key] = column.labels()
    require_few_labels(key, table.labels[key])


def _add_values(
    table: CellTable,
    role: str,
    feature: Feature,
    column: Column,
    or_else: str = "",
    precision: type = np.float32,
) -> None:
    if feature.kind == "category":
        _add_labels(table, role + feature.name, column)
    else:
        read = column.dates if feature.kind == "date" else column.numbers
        table[role + feature.name] = read(or_else).astype(precision)


def _has_label(table: CellTable, key: str, label_keys: set[str]) -> Flags:
    found = np.array([label_key(label) in label_keys for label in table.labels[key]], dtype=bool)
    return found.take(table[key]) if found.any() else np.zeros(len(table), dtype=bool)
