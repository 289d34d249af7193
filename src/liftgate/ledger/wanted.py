"""The columns that today's settings read, given to lists that were sent under other settings."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from liftgate.core.arrays import Flags
from liftgate.ledger.cache import Cache
from liftgate.ledger.cohorts import Cohort
from liftgate.ledger.columns import numbers_in, typed_columns
from liftgate.ledger.repeats import in_a_cluster
from liftgate.schema.features import Feature
from liftgate.schema.inference import Expected, infer_columns
from liftgate.schema.labels import match_label
from liftgate.schema.limits import MOST_LEVELS
from liftgate.schema.roles import ContextKind
from liftgate.schema.rows import Rows, find_column
from liftgate.schema.scored import LIMIT_REACHED, explored
from liftgate.schema.settings import PROPENSITY, DataSettings
from liftgate.schema.values import as_text

_UNEXPLORED = "they did not explore, so they teach nothing."
# The rest is left for missing values, and for dates that stand in for strata.
_MOST_LEVELS_BY_LISTS = MOST_LEVELS * 9 // 10
# More new levels than this with one row each are some kind of id.
_MOST_LONE_LEVELS = 100

# By category.
Levels = dict[str, list[str]]


@dataclass(frozen=True)
class WantedColumns:
    data: DataSettings
    # Besides the features: eligibility, prices, the incumbent's arm and the report's groups.
    context: Mapping[str, ContextKind | None]
    report_by: Sequence[str]
    incumbent: str | None

    def features(self, cohorts: Sequence[Cohort], cache: Cache) -> list[Feature]:
        """Each column is of the kind that it has in the log, or else in the latest lists."""
        data = self.data
        expected: dict[str, Expected] = {**self.context}
        for name in data.features:
            expected[name] = "category" if name in data.categorical else self.context.get(name)
        if data.strata not in (None, data.time):
            expected.setdefault(str(data.strata), "category")
        logs = [each for each in cohorts if not each.is_list]

        def kinds_in_log(_: Path) -> dict[str, Any]:
            tables = [each.table() for each in logs]
            own = {
                name: kind
                for name, kind in expected.items()
                if any(find_column(name, table.columns) is not None for table in tables)
            }
            chunks = (rows for table in tables for rows in table.chunks())
            return {n: asdict(f) for n, f in infer_columns(chunks, own, data.spelling).items()}

        in_log = cache.get([[each.revision for each in logs], expected], kinds_in_log).facts
        lists = sorted((each for each in cohorts if each.is_list), key=lambda each: -each.first)
        rest = {name: kind for name, kind in expected.items() if name not in in_log}
        in_lists = infer_columns((r for c in lists for r, _ in c.chunks()), rest, data.spelling)
        return [*map(Feature.from_json, in_log.values()), *in_lists.values()]

    def columns(
        self, rows: Rows, features: Sequence[Feature], levels: Levels, is_by_cluster: bool
    ) -> dict[str, Any]:
        """A list that lacks a column of eligibility was sent before that rule held. Somebody who
        was not drawn with a cluster is a cluster of their own."""
        data = self.data
        columns: dict[str, Any] = typed_columns(rows, features, data.spelling)
        for name, kind in self.context.items():
            if kind == "flag" and not rows.has(name):
                columns[name] = np.ones(len(rows))
        for name, known in levels.items():
            is_known = pc.is_in(columns[name], pa.array(known, pa.string()))
            columns[name] = pc.if_else(is_known, columns[name], None)
        person = as_text(rows.column(str(data.id), "", data.spelling, optional=True).values)
        for name in data.cluster_columns:
            given = as_text(rows.column(name, "", data.spelling, optional=True).values)
            columns[name] = pc.if_else(in_a_cluster(rows, data) & is_by_cluster, given, person)
        return columns | {str(data.id): person}

    def unfit(self, rows: Rows) -> dict[str, Flags]:
        """The rows that training cannot use, by the reason."""
        # Once the service has reached a limit, some arms have no chance.
        unfit = {_UNEXPLORED: ~explored(rows, self.data) | (numbers_in(rows, LIMIT_REACHED) == 1)}
        optional = {*self.report_by, *self.data.features}
        for name, kind in self.context.items():
            if not (rows.has(name) or kind == "flag" or name in optional):
                why = f"they were sent without the column {name!r}, which params.yaml now needs."
                unfit[why] = np.ones(len(rows), dtype=bool)
        if column := self.incumbent:
            codes, labels = rows.column(column, "", self.data.spelling, optional=True).labels()
            chances = (n for n in rows.table.column_names if n.startswith(f"{PROPENSITY}_"))
            arms = [n.removeprefix(f"{PROPENSITY}_") for n in chances]
            unknown = [bool(label) and match_label(label, arms) is None for label in labels]
            unfit[f"their incumbent, in {column!r}, names no arm."] = np.array(unknown)[codes]
        return unfit


def kept_levels(
    cohorts: Sequence[Cohort], features: Sequence[Feature], cache: Cache
) -> dict[Cohort, Levels]:
    """For each list that floods a category with new levels, those that it keeps: the ones that
    came before, and the commonest new ones. The rest are missing, as the policy read them."""
    categories = [feature for feature in features if feature.kind == "category"]
    known = {feature.name: set[str]() for feature in categories}
    kept: dict[Cohort, Levels] = {}
    for cohort in sorted(cohorts if known else (), key=lambda c: (c.is_list, c.first, c.name)):
        inputs = [cohort.revision, list(known), asdict(cohort.data.spelling)]
        found = cache.get(inputs, partial(_count_levels, cohort, categories))
        for name, levels in found.facts.items():
            new = [level for level in levels if level not in known[name]]
            repeated = [level for level in new if levels[level] > 1]
            room = max(_MOST_LEVELS_BY_LISTS - len(known[name]), 0)
            is_flood = cohort.is_list and len(new) > min(room, len(repeated) + _MOST_LONE_LEVELS)
            known[name].update(repeated[:room] if is_flood else new)
            if is_flood:
                kept.setdefault(cohort, {})[name] = sorted(known[name].intersection(levels))
    return kept


def _count_levels(cohort: Cohort, categories: list[Feature], _: Path) -> dict[str, object]:
    """The rows of each level, commonest first."""
    found = {feature.name: Counter[str]() for feature in categories}
    for rows, _times in cohort.chunks():
        for name, labels in typed_columns(rows, categories, cohort.data.spelling).items():
            levels, counts = labels.drop_null().value_counts().flatten()
            found[name].update(dict(zip(levels.to_pylist(), counts.to_pylist(), strict=True)))
    return {name: dict(each.most_common(MOST_LEVELS + 1)) for name, each in found.items()}
