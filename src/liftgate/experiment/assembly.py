"""From the tables of all rows to an experiment's contents, by the same rules at every size.

The rules that need all rows read the census. The others apply to each partition in turn.
"""

from dataclasses import replace
from functools import partial, reduce
from pathlib import Path

import numpy as np

from liftgate.compression.cell_table import CONTEXT, FEATURE, CellTable
from liftgate.compression.collection import Pass
from liftgate.compression.moments import MOMENTS
from liftgate.compression.parsing import NOT_BINARY
from liftgate.compression.probabilities import SOURCE, Source
from liftgate.compression.shuffle import TableInMemory, Tables
from liftgate.core.arrays import Floats
from liftgate.core.groups import cross_sums
from liftgate.experiment import levels, repeats
from liftgate.experiment.blocks import make_units
from liftgate.experiment.cells import Cells
from liftgate.experiment.census import SAMPLE, Census, count_rows
from liftgate.experiment.contents import LogContents
from liftgate.experiment.partitions import CellsAndLost, Partitions, save_partition
from liftgate.experiment.row_sample import RowSample
from liftgate.experiment.totals import add
from liftgate.schema.features import Schema
from liftgate.schema.settings import PROPENSITY, DataSettings


def assemble(tables: Tables, reading: Pass, folder: Path | None = None) -> LogContents:
    """Apply the settings. The tables are used up. Those on disk give partitions in `folder`."""
    parser, buckets = reading.compressor.parser, reading.compressor.buckets
    data, count = parser.data, partial(count_rows, parser.data)
    sample = replace(CellTable.join(reading.samples), partition=SAMPLE)
    entries = [*([] if data.count else [count(sample)]), *tables.map(count, changes=True)]
    census = Census.settled(CellTable.join(entries), reading)
    counts, arms, strata = census.table, census.table.labels["arm"], census.table.labels["stratum"]

    followed = tables.map(partial(_follow, census, data), changes=True)
    in_use, conflicts, with_units = reduce(add, followed)
    known, rows = counts["count"] * ~counts.get("lost"), len(census.design.logged)
    people = cross_sums(counts["design"], counts["arm"], known, (rows, len(arms)))
    design = census.design.fitted_to(people, independent=not with_units)
    audit = replace(census.audit, repeated_ids=conflicts[0], ids_in_two_arms=conflicts[1])
    if with_units:
        tables = tables.by_cluster() if data.id and data.cluster else tables
        mixed, returns = reduce(add, tables.map(partial(_of_units, data, design.probabilities)))
        audit = replace(audit, clusters_in_two_arms=mixed, arms_are_kept=returns.keep_their_arm)
        # Somebody who returns is in several blocks, which then are no units.
        audit = replace(audit, strata_are_blocks=False)
    elif audit.strata_are_blocks:
        tables.map(partial(make_units, strata, buckets), changes=True)
        tables, with_units = tables.by_cluster(), True

    parsers = {name: column.parser for name, column in parser.others.items()}
    schema = Schema(levels.with_levels(parser.features, FEATURE, in_use), data.spelling, parsers)
    context = Schema(levels.with_levels(parser.context, CONTEXT, in_use), data.spelling)
    with_propensities = (counts.get(SOURCE) == Source.TAKEN_ARM).any()

    def finish(table: CellTable) -> CellsAndLost:
        """The cells with an outcome, and those without. All partitions get the same columns."""
        repeats.settle_arrivals(table.columns, data, audit.arms_are_kept)
        kept = ("arm", "stratum", "design", "bucket", "wave", "arrival", *MOMENTS)
        columns = {name: table[name] for name in kept if name in table}
        columns["features"] = levels.pop_matrix(table, FEATURE, schema)
        if context.features:
            columns["context"] = levels.pop_matrix(table, CONTEXT, context)
        if with_units:
            columns["unit"] = table.get("unit", np.uint64)
        if with_propensities:
            columns["logged_propensity"] = table.columns.get(
                PROPENSITY, np.full(len(table), np.nan)
            )
        cells = Cells.of(columns)
        if "lost" not in table:
            return cells.merged(), None
        return cells.take(~table["lost"]).merged(), cells.take(table["lost"]).merged()

    def store(table: CellTable) -> tuple[Path, Floats]:
        assert folder is not None
        return save_partition(folder / f"{table.partition}.npz", finish(table), len(arms))

    if isinstance(tables, TableInMemory):
        cells, lost = finish(tables.table)
    else:
        cells, lost = Partitions(dict(tables.map(store))).as_cells()
    binary = (name for name in parser.outcomes if not reading.notes[NOT_BINARY + name])
    return LogContents(
        settings=data,
        schema=schema,
        arms=tuple(arms),
        strata=tuple(strata),
        design=design,
        buckets=buckets,
        cells=cells,
        binary_outcomes=tuple(sorted(binary)),
        waves=census.waves,
        log_waves=tuple(map(int, counts.people(counts.get("wave", np.int16), len(census.waves)))),
        extra_columns=parser.extra_columns,
        context_schema=context,
        lost=lost,
        audit=audit,
        new_rows=reading.recorder.record(),
        row_sample=None if data.count else RowSample.of(sample, census, reading),
    )


def _follow(
    census: Census, data: DataSettings, table: CellTable
) -> tuple[dict[str, dict[str, float]], tuple[int, int], bool]:
    """Returns the people who have each level, the conflicts of ids, and whether there are units."""
    census.apply(table)
    conflicts = repeats.count_conflicts(table.columns, "person", data)
    repeats.settle_units(table.columns)
    in_use = {key: levels.labels_in_use(table, key) for key in table.labels}
    return in_use, conflicts, "unit" in table


def _of_units(
    data: DataSettings, probabilities: Floats, table: CellTable
) -> tuple[int, repeats.Returns]:
    conflicts = repeats.count_conflicts(table.columns, "unit", data)[1] if data.cluster else 0
    return conflicts, repeats.Returns.of(table.columns, data, probabilities)
