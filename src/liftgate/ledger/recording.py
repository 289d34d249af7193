"""Adding scored lists and the service's decisions to the ledger, as the policy read them."""

import gzip
import json
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from itertools import chain
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import pyarrow as pa

from liftgate.core.arrays import Flags, Floats, Integers
from liftgate.decision import PricedModel
from liftgate.ledger.columns import numbers_in, typed_columns, with_columns
from liftgate.ledger.ledger import Contents, Ledger
from liftgate.registry.history import now
from liftgate.schema.features import Feature
from liftgate.schema.inference import infer_columns
from liftgate.schema.parser import Parser
from liftgate.schema.rows import Rows, find_column
from liftgate.schema.scored import DECIDED_AT
from liftgate.schema.settings import ASSIGNED_ARM, POLICY_VERSION, PROPENSITY, DataSettings
from liftgate.schema.spelling import Spelling
from liftgate.schema.values import as_text, to_arrow
from liftgate.sources.table import Table, open_table
from liftgate.sources.times import as_timestamps, microseconds, read_times
from liftgate.sources.writing import write_table


@dataclass(frozen=True)
class Recorder:
    ledger: Ledger
    data: DataSettings
    # The policy of a version, or None if the registry cannot give it.
    policy_of: Callable[[int], PricedModel | None]
    # The columns of eligibility, prices and the incumbent. A row that lacks one is older than its
    # rule, which a blank would not show, so the service's rows with and without it are kept apart.
    rule_columns: tuple[str, ...] = ()

    @property
    def _time(self) -> str:
        return self.data.time or DECIDED_AT

    def write_list(
        self, scored: Path, people: Table, notations: set[str], at: datetime, path: Path
    ) -> Contents:
        """Write the record of a scored file to `path`. Rows without a time were drawn `at`."""
        table = open_table(scored, self.data)
        # The scored file holds the input's text, but not the signs of how that was written.
        chunks = (replace(rows, decimal=people.files[0].reader.decimal) for rows in table.chunks())
        if find_column(self._time, table.columns) is None:
            moment = microseconds(at)
            return self._write((self._stamped(rows, moment) for rows in chunks), path)
        found = infer_columns(table.chunks(), {self._time: "date"}, self.data.spelling)
        dated = (self._dated(rows, found[self._time].parser, notations) for rows in chunks)
        return replace(self._write(dated, path), notations=sorted(notations))

    def add_served(self, part: str, decisions: Sequence[dict[str, Any]]) -> None:
        """Each decision is a request and its answer in one. The same `part` may come twice."""
        days: dict[str, dict[object, list[dict[str, Any]]]] = {}
        for each in decisions:
            # `data.time` may have had another name when some were made.
            time, rules = _time_of(each, self._time), tuple(n in each for n in self.rule_columns)
            days.setdefault(time[:10], {}).setdefault(rules, []).append(each | {self._time: time})
        records = [
            (f"service/{day}/{part}" + f"_{place}" * (place > 0), group)
            for day, groups in sorted(days.items())
            for place, group in enumerate(groups.values())
        ]
        # The first goes last, so that its record shows that all are there.
        for record, group in reversed(records):
            names = dict.fromkeys(name for each in group for name in each)
            columns = {name: to_arrow([each.get(name) for each in group]) for name in names}
            times = [each[self._time] for each in group]
            columns[self._time] = pa.array(times).cast(pa.timestamp("us", "UTC"))
            with TemporaryDirectory(prefix="liftgate-") as scratch:
                path = Path(scratch, "part.parquet")
                contents = self._write(iter([Rows(pa.table(columns))]), path)
                self.ledger.append(record, path, replace(contents, recorded=times[0]))

    def adopt_format_1(self) -> None:
        """Format 1 had no index, and kept the service's decisions as lines of JSON."""
        ledger, indexed = self.ledger, set(self.ledger.names("index"))
        for name in ledger.names("lists", ".parquet"):
            if f"lists/{name}" not in indexed:
                table = open_table(ledger.path(f"lists/{name}.parquet"))
                contents = self._contents(table, _time_column(table, self._time))
                recorded = f"{name[:13]}:{name[13:15]}:{name[15:17]}+00:00"
                ledger.append(f"lists/{name}", None, replace(contents, recorded=recorded))
        for name in ledger.names("service", ".jsonl.gz"):
            if f"service/{name}" not in indexed:
                with gzip.open(ledger.path(f"service/{name}.jsonl.gz")) as lines:
                    self.add_served(name.split("/")[1], list(map(json.loads, lines)))

    def _stamped(self, rows: Rows, moment: int) -> Rows:
        times = as_timestamps(np.full(len(rows), moment), "UTC")
        return replace(rows, table=with_columns(rows.table, {self._time: times}))

    def _dated(self, rows: Rows, parser: Parser, notations: set[str]) -> Rows:
        """Local times stay local, so that a `data.time_zone` that is set later holds for them."""
        data = self.data
        times = read_times(rows, self._time, "data.time", data.spelling, parser, data.time_zone)
        is_zoned = "zoned" in notations
        typed = as_timestamps(times.utc, "UTC") if is_zoned else as_timestamps(times.written)
        return replace(rows, table=with_columns(rows.table, {self._time: typed}))

    def _write(self, chunks: Iterator[Rows], path: Path) -> Contents:
        # One schema must do for all chunks.
        policies = self._policies(first := next(chunks))
        write_table(path, (self._typed(rows, policies) for rows in chain([first], chunks)))
        return self._contents(open_table(path), self._time)

    def _contents(self, table: Table, time: str) -> Contents:
        ends, arms, versions, explored = list[int](), Counter[str](), Counter[str](), 0
        for rows in table.chunks():
            times = read_times(rows, time, "data.time", Spelling(), None, None)
            ends += [int(times.written.min()), int(times.written.max())]
            codes, labels = rows.column(ASSIGNED_ARM, "", Spelling()).labels()
            for label, people in zip(labels, np.bincount(codes).tolist(), strict=False):
                arms[label] += people
            versions.update(rows_by_version(numbers_in(rows, POLICY_VERSION)))
            explored += int(is_off_policy(rows).sum())
        return Contents(
            id=self.data.id,
            time=time,
            first=min(ends),
            last=max(ends),
            is_local=not times.is_zoned.any(),
            notations=[],
            arms=dict(+arms),
            versions=dict(versions),
            explored=explored,
            recorded=now(),
        )

    def _policies(self, rows: Rows) -> list[PricedModel]:
        numbers = np.unique(np.nan_to_num(numbers_in(rows, POLICY_VERSION))).astype(int).tolist()
        return [policy for number in numbers if (policy := self.policy_of(number)) is not None]

    def _typed(self, rows: Rows, policies: list[PricedModel]) -> pa.Table:
        columns: dict[str, pa.Array] = {}
        for policy in policies:
            schema = policy.schema.under(self.data.spelling)
            context = [
                Feature(name, "number", parser=schema.parser_of(name) or Parser())
                for name in policy.economics.extra_columns.context
            ]
            columns |= typed_columns(rows, [*context, *schema.features], schema.spelling)
            for name in (POLICY_VERSION, *policy.score_columns, *policy.propensity_columns):
                columns[name] = pa.array(numbers_in(rows, name), from_pandas=True)
        columns.pop(self._time, None)
        for name in filter(None, [self.data.id, *self.data.cluster_columns]):
            columns[name] = as_text(rows.column(name, "", Spelling(), optional=True).values)
        return with_columns(rows.table, {n: v for n, v in columns.items() if rows.has(n)})


def _time_of(decision: dict[str, Any], name: str) -> str:
    if name in decision:
        return str(decision[name])
    # The service notes the time after the request's own fields.
    return next(str(v) for v in reversed(decision.values()) if str(v).endswith("+00:00"))


def _time_column(table: Table, name: str) -> str:
    stamped = [each.name for each in table.schema if each.type == pa.timestamp("us", "UTC")]
    return name if find_column(name, table.columns) is not None else stamped[-1]


def rows_by_version(numbers: Floats | Integers) -> dict[str, int]:
    found, counts = np.unique(numbers[numbers > 0].astype(int), return_counts=True)
    return dict(zip(map(str, found), counts.tolist(), strict=True))


def is_off_policy(rows: Rows) -> Flags:
    """The rows that got another arm than their likeliest."""
    added = rows.table.column_names[rows.place_of(POLICY_VERSION) :]
    chances = [numbers_in(rows, name) for name in added if name.startswith(f"{PROPENSITY}_")]
    return np.asarray(numbers_in(rows, PROPENSITY) < np.fmax.reduce(chances, initial=0))
