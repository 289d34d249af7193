"""Putting the labels of arms, strata and categories in order."""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from liftgate.compression.cell_table import CellTable, require_few_labels
from liftgate.core.arrays import Features
from liftgate.core.groups import blocks, map_blocks
from liftgate.schema.features import Feature, Schema
from liftgate.schema.labels import natural_order

_VALUES_PER_BLOCK = 1 << 16


def relabel(
    table: CellTable, key: str, identity: Callable[[str], str], order: Callable[[str], Any]
) -> list[str]:
    """Keep the labels in use, in `order`. Those of one `identity` take the commonest spelling."""
    labels, uses = table.labels[key], labels_in_use(table, key)
    rarest_first = sorted(uses, key=lambda label: (-uses[label], label), reverse=True)
    chosen = {identity(label): label for label in rarest_first}
    ordered = sorted(chosen.values(), key=order)
    codes = {identity(label): code for code, label in enumerate(ordered)}
    lookup = np.array([codes.get(identity(label), 0) for label in labels], dtype=np.int16)
    table[key], table.labels[key] = lookup.take(table[key]), ordered
    return ordered


def labels_in_use(table: CellTable, key: str) -> dict[str, float]:
    """The people who have each label."""
    labels, uses = table.labels[key], Counter[str]()
    for label, count in zip(labels, table.people(table[key], len(labels)), strict=True):
        uses[label] += count
    return dict(+uses)


def with_levels(
    columns: Iterable[Feature], role: str, in_use: Mapping[str, Iterable[str]]
) -> tuple[Feature, ...]:
    """The columns with each category's levels, given the labels in use by key."""

    def settled(column: Feature) -> Feature:
        require_few_labels(key := role + column.name, in_use[key])
        return replace(column, levels=tuple(sorted(filter(None, in_use[key]), key=natural_order)))

    return tuple(settled(column) if column.kind == "category" else column for column in columns)


def pop_matrix(table: CellTable, role: str, schema: Schema) -> Features:
    """The schema's columns as numbers. A category gives positions among its levels, or NaN."""
    columns = []
    for feature in schema.features:
        values = table.columns.pop(key := role + feature.name)
        if feature.kind == "category":
            lookup = [feature.codes.get(label, np.nan) for label in table.labels[key]]
            values = np.array(lookup, dtype=np.float32).take(values)
        columns.append(values)
    matrix = np.empty(
        (len(table), len(columns)), np.result_type(np.float32, *{c.dtype for c in columns})
    )

    def fill(rows: slice) -> None:
        # So few rows that the matrix's part stays in the processor's cache while it is filled.
        for block in blocks(rows, max(_VALUES_PER_BLOCK // max(len(columns), 1), 1024)):
            for place, column in enumerate(columns):
                matrix[block, place] = column[block]

    list(map_blocks(fill, len(table)))
    return matrix
