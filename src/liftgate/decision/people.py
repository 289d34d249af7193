"""Reading the people to be decided: their features, ids, values, costs and eligibility."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from liftgate.core.arrays import Features, Flags, Floats, Hashes, hash_together
from liftgate.core.errors import DataError
from liftgate.core.groups import group_rows, members
from liftgate.decision.contacts import COOLDOWN, HOLDOUT, Cooldown, in_holdout
from liftgate.decision.economics import Economics
from liftgate.decision.offers import Context, Offers
from liftgate.decision.priced_model import PricedModel
from liftgate.schema.features import Schema
from liftgate.schema.ids import folded_units
from liftgate.schema.labels import hash_labels
from liftgate.schema.limits import LARGEST_NUMBER
from liftgate.schema.rows import RECORD, Rows, column_key, field_of
from liftgate.schema.values import flags, to_arrow

Record = Mapping[str, Any]


@dataclass(frozen=True, eq=False)
class People:
    """Some rows, as a policy sees them."""

    features: Features
    scores: Floats
    # The contact rules have been applied to these.
    offers: Offers
    # The hash of each row's cluster, or else of its id. None if the rows have neither.
    units: Hashes | None
    # By the setting of each contact rule, the people whom it gives control.
    barred: dict[str, Flags]
    # Numbers of people, by column.
    missing: dict[str, int]
    unseen: dict[str, int]
    missing_eligibility: dict[str, int]


def read_people(policy: PricedModel, rows: Rows, cooldown: Cooldown | None = None) -> People:
    economics, units = policy.economics, read_units(policy, rows)
    encoded, context = policy.schema.encode(rows), read_context(rows, policy.schema, economics)
    scores, offers = _predicted(policy, encoded.features, context)
    barred = {}
    if share := economics.settings.global_holdout:
        barred[HOLDOUT] = in_holdout(lasting_units(policy, rows, HOLDOUT), share)
    if cooldown is not None:
        barred[COOLDOWN] = cooldown.covers(rows)
    for is_barred in barred.values():
        offers = offers.only(~is_barred[:, None])
    blank = {column: int(np.isnan(context[column]).sum()) for _, column in economics.eligible}
    return People(
        encoded.features, scores, offers, units, barred, encoded.missing, encoded.unseen, blank
    )


def _predicted(policy: PricedModel, features: Features, context: Context) -> tuple[Floats, Offers]:
    """People with the same features are predicted once."""
    groups = group_rows(list(features.T), len(features)) if len(features) else None
    distinct = features if groups is None else features[members(*groups)]
    scores = policy.scores_of(distinct)
    forecast = policy.forecast(distinct, scores)
    if groups is None:
        return scores, policy.economics.offers(forecast, context)
    if context:
        offers = policy.economics.offers(forecast.take(groups[0]), context)
    else:
        offers = policy.economics.offers(forecast, context).take(groups[0])
    return scores.take(groups[0], axis=0), offers


def rows_of_frame(policy: PricedModel, frame: pd.DataFrame, *also: str) -> Rows:
    names = (*policy.columns, *policy.cluster_columns, policy.id_column or "id", *also)
    wanted = set(map(column_key, names))
    return Rows.of(frame, lambda name: column_key(name) in wanted)


def unit_columns(policy: PricedModel) -> tuple[str, ...]:
    return policy.cluster_columns or ((policy.id_column,) if policy.id_column else ())


def read_units(policy: PricedModel, rows: Rows) -> Hashes | None:
    """The hash of each row's cluster, or else of its id. None if the rows have neither."""
    spelling, ids = policy.schema.spelling, None
    if policy.id_column is not None and rows.has(policy.id_column):
        ids = rows.ids([policy.id_column], "data.id", spelling)
    if policy.cluster_columns and rows.has(policy.cluster_columns):
        return rows.ids(policy.cluster_columns, "data.cluster", spelling)
    return ids


def lasting_units(policy: PricedModel, rows: Rows, purpose: str) -> Hashes:
    """For a draw that must hold from list to list, however each spells its ids. A list without
    its clusters is refused, since its ids would give another draw."""
    if not (names := unit_columns(policy)):
        raise DataError(f"{purpose} picks its people by their id. Set data.id.")
    # `read_units` refuses the ids that name nobody.
    return folded_units([policy.schema.column(rows, n, f"for {purpose}").values for n in names])


def units_of_records(policy: PricedModel, records: Sequence[Record]) -> list[int | None]:
    """Like `read_units`, with None for each record that lacks a value."""
    if not (columns := _ids_of_records(policy, records)):
        return [None] * len(records)
    units = hash_together([hash_labels(ids) for ids in columns]).tolist()
    is_blank = np.any([flags(ids.is_null()) for ids in columns], axis=0)
    return [None if blank else unit for unit, blank in zip(units, is_blank, strict=True)]


def lasting_units_of_records(
    policy: PricedModel, records: Sequence[Record], purpose: str
) -> Hashes:
    columns = _ids_of_records(policy, records)
    if not columns or any(ids.null_count for ids in columns):
        names = " and ".join(map(repr, unit_columns(policy)))
        raise DataError(f"{RECORD} needs {names}, by which {purpose} picks its people.")
    return folded_units(columns)


def _ids_of_records(policy: PricedModel, records: Sequence[Record]) -> list[pa.Array]:
    """Each of `unit_columns` as text, with null for a blank."""

    def text(value: Any) -> str | None:
        return None if pd.isna(value) or value == "" else str(value)

    return [
        pa.array([text(field_of(record, name)) for record in records], pa.string())
        for name in unit_columns(policy)
    ]


def read_context(rows: Rows, schema: Schema, economics: Economics) -> Context:
    kinds = economics.extra_columns.context
    columns = {name: schema.column(rows, name, economics.role_of(name)) for name in kinds}
    context = {n: c.flags() if kinds[n] == "flag" else c.numbers() for n, c in columns.items()}
    economics.check(context, lambda name, faulty, problem: columns[name].refuse(faulty, problem))
    return _as_in_cells(context)


def _as_in_cells(context: Context) -> Context:
    """Rounded as training saw it, so that people who were tied then are tied still."""
    return {name: values.astype(np.float32).astype(np.float64) for name, values in context.items()}


def context_of_records(records: Sequence[Record], schema: Schema, economics: Economics) -> Context:
    """Like `read_context`. Values that need no cleaning skip Arrow, which costs far more."""

    def read(record: Record, name: str, is_flag: bool) -> float:
        value = record[name] if name in record else field_of(record, name, economics.role_of(name))
        if value is None:
            return np.nan
        is_number = isinstance(value, int | float) and value not in schema.spelling.missing_numbers
        if is_number and (value in (0, 1) if is_flag else abs(value) <= LARGEST_NUMBER):
            return float(value)
        column = schema.column(Rows(pa.table({name: to_arrow([value])}), RECORD), name, "")
        return float((column.flags() if is_flag else column.numbers())[0])

    def refuse(name: str, faulty: Flags, problem: str) -> None:
        if faulty.any():
            raise DataError(f"{RECORD}, column {name!r}: the value {problem}")

    context: dict[str, Floats] = {
        name: np.array([read(record, name, kind == "flag") for record in records])
        for name, kind in economics.extra_columns.context.items()
    }
    economics.check(context, refuse)
    return _as_in_cells(context)
