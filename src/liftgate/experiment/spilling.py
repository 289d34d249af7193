"""Writing the rows outside a large log's sample to disk, coded as the sample's cells are."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from liftgate.compression.cell_table import BLANK, CONTEXT, FEATURE, CellTable
from liftgate.compression.collection import Compressed
from liftgate.core.arrays import Floats, Integers, sum_by
from liftgate.core.groups import hash_rows
from liftgate.experiment.arms import assignment_keys
from liftgate.experiment.assembly import Assembly, cells_of
from liftgate.experiment.cells import Cells
from liftgate.experiment.dealing import dealt
from liftgate.experiment.design import Design, against_shares
from liftgate.experiment.experiment import Experiment
from liftgate.schema.labels import label_key


def spill(compressed: Compressed, assembly: Assembly, folder: Path) -> Experiment:
    """The sample with its shards, and with the counts and observed shares of all rows."""
    contents, design = assembly.contents, assembly.design
    thinning, shards = compressed.compressor.thinning, {}
    by_wave = np.array(contents.log_waves, dtype=np.float64)
    # By design and arm: all who were given one, and those of them who have an outcome.
    drawn, kept = np.zeros((2, *design.probabilities.shape))

    def coded(table: CellTable) -> Cells:
        _recode(table, assembly)
        place = table.keys["design"] * len(contents.arms) + table.keys["arm"]
        drawn[:] += table.people(place, drawn.size).reshape(drawn.shape)
        blanks = [column for name, column in table.keys.items() if name.startswith(BLANK)]
        if blanks and contents.settings.missing_outcome != "zero":
            table.keep(~np.logical_or.reduce(blanks))
        return cells_of(table, contents.schema, contents.context_schema)

    folder.mkdir(parents=True, exist_ok=True)
    expected, random = contents.cells.count.sum() * (thinning - 1), np.random.default_rng(0)
    for number, cells in enumerate(dealt(map(coded, compressed.rest()), expected, folder, random)):
        cells.save(path := folder / f"{number}.npz")
        shards[path] = int(cells.count.sum())
        by_wave += sum_by(cells.wave, cells.count, len(by_wave))
        kept += design.people(cells)
    audit = replace(
        contents.audit,
        rows_on_disk=sum(shards.values()),
        thinning=thinning,
        arms_on_disk=_against_design(drawn, design),
    )
    fitted, waves = design.fitted_to(contents.cells, kept), tuple(map(int, by_wave))
    whole = replace(contents, design=fitted, log_waves=waves, audit=audit)
    return Experiment(**vars(whole)).with_shards(shards)


def _against_design(drawn: Floats, design: Design) -> tuple[tuple[float, ...], ...]:
    declared = ~design.observed & ~np.isnan(design.probabilities).any(axis=1)
    sums = against_shares(drawn[declared], design.probabilities[declared])
    return tuple(map(tuple, sums.tolist()))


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
