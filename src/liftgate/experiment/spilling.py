"""Writing the rows outside a large log's sample to disk, coded as the sample's cells are."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from liftgate.arrays import Floats, Integers, sum_by
from liftgate.compression.cell_table import BLANK, CONTEXT, FEATURE, CellTable
from liftgate.compression.collection import Compressed
from liftgate.experiment.arms import assignment_keys
from liftgate.experiment.assembly import Assembly, cells_of
from liftgate.groups import blocks, hash_rows
from liftgate.schema.labels import label_key

_CELLS_PER_SHARD = 1 << 19


@dataclass(frozen=True, eq=False)
class Spilled:
    # The people in each file written, and in each wave of the whole log.
    shards: dict[Path, int]
    log_waves: tuple[int, ...]
    # As `Audit.arms_on_disk`.
    arms: Floats


def spill(compressed: Compressed, assembly: Assembly, folder: Path) -> Spilled:
    contents, design = assembly.contents, assembly.contents.design
    shards: dict[Path, int] = {}
    by_wave = np.array(contents.log_waves, dtype=np.float64)
    drawn = np.zeros(design.probabilities.shape)
    folder.mkdir(parents=True, exist_ok=True)
    for table in compressed.rest():
        _recode(table, assembly)
        place = table.keys["design"] * len(contents.arms) + table.keys["arm"]
        drawn += table.people(place, drawn.size).reshape(drawn.shape)
        blanks = [column for name, column in table.keys.items() if name.startswith(BLANK)]
        if blanks and contents.settings.missing_outcome != "zero":
            table.keep(~np.logical_or.reduce(blanks))
        cells = cells_of(table, contents.schema, contents.context_schema)
        by_wave += sum_by(cells.wave, cells.count, len(by_wave))
        for block in blocks(len(cells), _CELLS_PER_SHARD):
            path = folder / f"{len(shards)}.npz"
            cells.take(block).save(path)
            shards[path] = int(cells.count[block].sum())
    declared = ~design.observed & ~np.isnan(design.probabilities).any(axis=1)
    drawn, shares = drawn[declared], design.probabilities[declared]
    people = drawn.sum(axis=1)
    arms = np.array([drawn.sum(axis=0), people @ shares, people @ (shares * (1 - shares))])
    return Spilled(shards, tuple(map(int, by_wave)), arms)


def _recode(table: CellTable, assembly: Assembly) -> None:
    """Leave out what the sample left out, and the rare stratum or design that it lacks."""
    contents, keys = assembly.contents, table.keys
    data, size = contents.settings, len(table)
    keys["arm"] = _codes(table, "arm", [label_key(arm) for arm in contents.arms], {})
    table.labels["arm"] = list(contents.arms)
    if data.strata:
        keys["stratum"] = _codes(table, "stratum", contents.strata, assembly.strata.names)
    else:
        keys["stratum"] = np.zeros(size, dtype=np.int16)
    designs = hash_rows([keys["stratum"], assignment_keys(table, data).hashes()], size)
    keys["design"] = pd.Index(assembly.designs).get_indexer(pd.Index(designs))
    keep = (keys["arm"] >= 0) & (keys["design"] >= 0) & ~keys.pop("certain", np.False_)
    if "due" in keys:
        keep &= keys.pop("due") <= data.last_day
    if assembly.strata.are_waves:
        keys["wave"] = keys["stratum"]
    elif "day" in keys:
        starts = np.array(contents.waves[1:], dtype="datetime64[D]").astype(np.int64)
        keys["wave"] = starts.searchsorted(keys["day"], side="right").astype(np.int16)
    for role, schema in ((FEATURE, contents.schema), (CONTEXT, contents.context_schema)):
        for column in schema.features:
            if column.kind == "category":
                key = role + column.name
                keys[key] = column.encode_labels(table.labels[key]).take(keys[key])
    table.keep(keep)


def _codes(table: CellTable, key: str, names: Sequence[str], renamed: dict[str, str]) -> Integers:
    """The position of each cell's label among `names`, or -1."""
    found = [renamed.get(label, label) for label in map(label_key, table.labels[key])]
    return pd.Index(names).get_indexer(pd.Index(found)).astype(np.int16).take(table.keys[key])
