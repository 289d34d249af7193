"""Hashes of rows and labels that are the same whatever file, order or format they come in."""

from collections.abc import Callable
from functools import lru_cache

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from liftgate.compression.cell_table import FEATURE, CellTable
from liftgate.compression.parsing import ParsedRows
from liftgate.core.arrays import Hashes, mix
from liftgate.core.groups import blocks, hash_rows
from liftgate.schema.labels import hash_labels, label_meaning
from liftgate.schema.rows import column_key
from liftgate.schema.settings import DataSettings
from liftgate.schema.values import as_text, flags

_NAN_BITS = np.float32(np.nan).view(np.uint32)


def id_hashes(parsed: ParsedRows, data: DataSettings) -> Hashes:
    """Of each row's cluster or id, with its stratum and day. Records of seen rows store them, so
    they must never change."""
    table, rows = parsed.table, len(parsed.table)
    unit = table.keys.get("unit", parsed.person)
    assert unit is not None
    if len(data.unit_columns) == 1:
        column = parsed.rows.column(data.unit_columns[0], "", data.spelling)
        unit = _without_leading_zeros(column.values, unit)
    when = [label_hashes(table, "stratum")] if "stratum" in table.keys else []
    when += [table.keys["day"]] if "day" in table.keys else []
    return hash_rows([unit, hash_rows(when, rows).astype(np.uint32)], rows)


def feature_hashes(table: CellTable) -> Hashes:
    """Neither the order of the columns matters, nor whether a missing value has a column."""
    hashes = np.zeros(len(table), dtype=np.uint64)
    names = tuple(key for key in table.keys if key.startswith(FEATURE))
    factors = dict(zip(names, hashes_of_labels(names, column_key) | np.uint64(1), strict=True))
    for key in table.labels.keys() & factors.keys():
        hashes += label_hashes(table, key) * factors.pop(key)
    for block in blocks(len(table)):
        total = hashes[block]
        for key, factor in factors.items():
            # Zero has two bit patterns, and NaN has many.
            values = table.keys[key][block] + np.float32(0)
            values[np.isnan(values)] = np.nan
            total += (values.view(np.uint32) ^ _NAN_BITS).astype(np.uint64) * factor
        hashes[block] = mix(total)
    return hashes


def label_hashes(table: CellTable, key: str, form: Callable[[str], str] = label_meaning) -> Hashes:
    """For each cell, a hash of its label in this `form`; 0 where it has none."""
    return hashes_of_labels(tuple(table.labels[key]), form).take(table.keys[key])


@lru_cache(maxsize=256)
def hashes_of_labels(labels: tuple[str, ...], form: Callable[[str], str]) -> Hashes:
    """Chunk after chunk has the same labels."""
    hashes = hash_labels(pa.array(list(map(form, labels)), pa.string()))
    hashes[[not label for label in labels]] = 0
    return hashes


def _without_leading_zeros(ids: pa.Array, hashes: Hashes) -> Hashes:
    """An export may pad its ids one week and not the next."""
    if pa.types.is_integer(ids.type):
        return hashes
    text = pc.utf8_trim_whitespace(as_text(ids))
    if not flags(pc.starts_with(text, "0")).any():
        return hashes
    return hash_labels(pc.replace_substring_regex(text, r"^0+(\d)", r"\1"))
