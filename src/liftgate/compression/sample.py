"""Some rows as they stood in their files, for the checks that cells cannot serve."""

import numpy as np

from liftgate.compression.cell_table import BLANK, CONTEXT, FEATURE, Columns
from liftgate.compression.parsing import ParsedRows, RowParser
from liftgate.compression.probabilities import CHANCE, SOURCE
from liftgate.core.arrays import Integers
from liftgate.core.groups import hash_rows
from liftgate.schema.labels import label_key
from liftgate.schema.rows import Rows

_MOST_ROWS = 1 << 20
# Runs of consecutive rows, so that the sample shows what follows what.
_RUN = 256


def stride_for(expected_rows: float) -> int:
    """It moves in large steps, since a new stride makes every cached file stale."""
    stride = 1
    while expected_rows > stride * _MOST_ROWS:
        stride *= 8
    return stride


def sample_of(parsed: ParsedRows, parser: RowParser, stride: int) -> Columns:
    """Every `stride`th run of the file's rows, beginning with its first."""
    which = _sampled(parsed.rows, stride)
    table = parsed.table if stride == 1 else parsed.table.subset(which)
    keys, rows = table.keys, len(table)
    blank = np.zeros(rows, dtype=bool)
    for name in parser.outcomes if parser.data.missing_outcome != "zero" else ():
        blank |= keys.get(BLANK + name, False)
    sample: Columns = {
        name: table.label_hashes(name, label_key) for name in ("arm", "stratum") if name in keys
    }
    outcome = table.moments.mean
    sample["outcome"] = np.where(blank, np.nan, outcome) if blank.any() else outcome
    for name, column in (("time", parsed.time), ("person", parsed.person)):
        sample |= {} if column is None else {name: column[which]}
    names = [FEATURE + feature.name for feature in parser.features]
    features = [table.label_hashes(key) if key in table.labels else keys[key] for key in names]
    sample["content"] = hash_rows([*features, *sample.values()], rows)
    design = [sample["stratum"]] if "stratum" in sample else []
    design += [keys[CONTEXT + name] == 1 for name in parser.data.extra_columns.context]
    design += [keys[name] for name in sorted(keys) if name == SOURCE or name.startswith(CHANCE)]
    sample["block"] = hash_rows(design, rows) if design else np.zeros(rows, dtype=np.uint64)
    start = parsed.rows.start
    sample["row"] = (start + which if isinstance(start, int) else start[which]).astype(np.int64)
    sample["certain"] = keys.get("certain", np.zeros(rows, dtype=bool))
    sample[SOURCE] = keys.get(SOURCE, np.zeros(rows, dtype=np.int8))
    return sample | {name: keys[name] for name in ("unit", "due") if name in keys}


def _sampled(rows: Rows, stride: int) -> Integers:
    if stride == 1:
        return np.arange(len(rows))
    step = stride * _RUN
    if not isinstance(rows.start, int):
        return np.flatnonzero(rows.start % step < _RUN)
    # Without a number for every row, which would take longer than the sample does.
    starts = np.arange(-(rows.start % step), len(rows), step)
    places = (starts[:, None] + np.arange(_RUN)).ravel()
    sampled: Integers = places[(places >= 0) & (places < len(rows))]
    return sampled
