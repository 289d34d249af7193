"""From the tables of all rows to an experiment's contents, by the same rules at every size.

The rules that need all rows read the census. The others apply to each partition in turn.
"""

from dataclasses import dataclass, replace
from functools import partial, reduce
from pathlib import Path

import numpy as np

from liftgate.compression.cell_table import BLANK, CONTEXT, FEATURE, CellTable, Columns
from liftgate.compression.collection import Compressed
from liftgate.compression.probabilities import SOURCE, Source
from liftgate.core.arrays import Features, Floats
from liftgate.core.errors import DataError
from liftgate.core.groups import blocks, map_blocks
from liftgate.experiment import blocks as small_strata
from liftgate.experiment import levels, repeats
from liftgate.experiment.arms import choose_arms, drop_strata_without_control, settle_design
from liftgate.experiment.audit import Audit
from liftgate.experiment.cells import Cells
from liftgate.experiment.census import Census, count_rows
from liftgate.experiment.contents import Contents
from liftgate.experiment.design import people_by_arm
from liftgate.experiment.partitions import PartitionHandle, Partitions
from liftgate.experiment.row_sample import RowSample
from liftgate.experiment.totals import add
from liftgate.experiment.waves import order_strata, settle_waves
from liftgate.schema.features import Schema
from liftgate.schema.labels import label_key, natural_order
from liftgate.schema.settings import PROPENSITY, DataSettings

_VALUES_PER_BLOCK = 1 << 16


def assemble(compressed: Compressed, folder: Path | None = None) -> Contents:
    """Apply the settings. The tables are used up. Those on disk give partitions in `folder`."""
    tables, parser = compressed.tables, compressed.compressor.parser
    data, notes = parser.data, compressed.notes
    census = Census.of(tables.map(partial(count_rows, data), changes=True), notes)
    table = census.table

    every_arm = levels.relabel(table, "arm", label_key, natural_order)
    audit = Audit(notes.rows_read, notes.rows_without_arm, rows_in_doubt=compressed.rows_in_doubt)
    if "young" in table.keys:
        audit = replace(audit, rows_too_young=table.keep(~table.keys["young"]))
    if "certain" in table.keys:
        audit = replace(audit, rows_with_certain_arm=table.keep(~table.keys["certain"]))
    _require_rows(table, audit, data)
    strata = order_strata(table, data)
    oldest = len(table.labels["stratum"]) - (data.recent_strata or len(table.labels["stratum"]))
    audit = replace(
        audit,
        rows_of_older_strata=table.keep(table.keys["stratum"] >= max(oldest, 0)),
        rows_of_repeated_ids=repeats.drop_repeats(table, data),
        rows_without_control=drop_strata_without_control(table, data),
    )
    _require_rows(table, audit, data)
    arms, others = choose_arms(table, data, every_arm)
    audit = _settle_blanks(table, data, parser.outcomes, replace(audit, rows_of_other_arms=others))
    _require_rows(table, audit, data)
    stratum_names = levels.relabel(table, "stratum", str, table.labels["stratum"].index)
    # Strata whose labels put them in order of time are waves, however evenly they are filled.
    by_labels = strata.are_waves and ("day" not in table.keys or data.strata_are_waves)
    if blocked := not (by_labels or data.cluster) and small_strata.are_blocks(table):
        small_strata.give_one_day(table)
        strata = replace(strata, are_waves=False)
    waves, design = settle_waves(table, strata), settle_design(table, data, every_arm)

    found: _Found = reduce(add, tables.map(partial(_follow, census, data), changes=True))
    if data.id and data.cluster:
        tables = tables.by_cluster()
    known = table.moments.filled()[0] * ~table.keys.get("lost", np.False_)
    people = people_by_arm(
        table.keys["design"], table.keys["arm"], known, design.probabilities.shape
    )
    design = design.fitted_to(people, independent=not found.with_units)
    audit = _with_faults(table, data, found, audit)
    if found.with_units:
        conflicts, returns = reduce(add, tables.map(partial(_of_units, data, design.probabilities)))
        audit = replace(audit, clusters_in_two_arms=conflicts, arms_are_kept=returns.keep_their_arm)
    elif blocked:
        ids = small_strata.block_ids(stratum_names)
        make_units = partial(small_strata.make_units, ids, compressed.compressor.buckets)
        list(tables.map(make_units, changes=True))
        tables, found = tables.by_cluster(), replace(found, with_units=1)
        audit = replace(audit, strata_are_blocks=True)

    parsers = {name: column.parser for name, column in parser.others.items()}
    features = levels.with_levels(parser.features, FEATURE, found.labels)
    schema = Schema(features, data.spelling, parsers)
    context = Schema(levels.with_levels(parser.context, CONTEXT, found.labels), data.spelling)

    def finish(number: int, table: CellTable) -> PartitionHandle:
        repeats.settle_arrivals(table.keys, data, audit.arms_are_kept)
        path = folder / f"{number}.npz" if folder and compressed.compressor.shuffled else None
        return PartitionHandle.of(*_cells(table, schema, context, found), len(arms), path)

    cells, lost = Partitions.as_cells(tuple(tables.map(finish)))
    in_use = set(stratum_names)
    stratum_labels = [label for label, name in strata.names.items() if name in in_use]
    wave = table.keys.get("wave", np.zeros(len(table), dtype=np.int16))
    return Contents(
        settings=data,
        schema=schema,
        arms=tuple(arms),
        strata=tuple(stratum_names),
        design=design,
        buckets=compressed.compressor.buckets,
        cells=cells,
        binary_outcomes=tuple(sorted(set(parser.outcomes) - set(notes.outcomes_not_binary))),
        waves=waves,
        log_waves=tuple(map(int, table.people(wave, len(waves)))),
        extra_columns=parser.extra_columns,
        context_schema=context,
        lost=lost,
        audit=audit,
        new_rows=compressed.new_rows,
        row_sample=None if data.count else RowSample.of(compressed, arms, stratum_labels),
    )


def _require_rows(table: CellTable, audit: Audit, data: DataSettings) -> None:
    if len(table) and not ("lost" in table.keys and table.keys["lost"].all()):
        return
    reasons = {
        "have no arm": audit.rows_without_arm,
        f"are younger than data.outcome_window as of {data.as_of}": audit.rows_too_young,
        "got their arm with a probability of 1, so nothing was drawn": audit.rows_with_certain_arm,
        "are in older strata": audit.rows_of_older_strata,
        "have repeated ids": audit.rows_of_repeated_ids,
        "are in strata without control": audit.rows_without_control,
        "have other arms": audit.rows_of_other_arms,
    }
    for name, rows in audit.blank_outcomes.items():
        reasons[f"have no outcome in the column {name!r}"] = rows
    counts = ", ".join(f"{rows:,} {reason}" for reason, rows in reasons.items() if rows)
    raise DataError(f"No row is left of {audit.rows_read:,}: {counts}. Check the data settings.")


def _settle_blanks(
    table: CellTable, data: DataSettings, outcomes: tuple[str, ...], audit: Audit
) -> Audit:
    """A blank is stored as 0. Unless it means that, a row with any blank outcome is "lost"."""
    blanks = {name: table.keys.get(BLANK + name) for name in outcomes}
    found = {name: blank for name, blank in blanks.items() if blank is not None and blank.any()}
    if not found:
        return audit
    audit = replace(audit, blank_outcomes={name: table.people_in(found[name]) for name in found})
    lost = np.logical_or.reduce(list(found.values()))
    if data.missing_outcome == "zero":
        return replace(audit, outcomes_set_to_zero=table.people_in(lost))
    table.keys["lost"] = lost
    return audit


@dataclass(frozen=True)
class _Found:
    """What the rows that stay show beyond the census. It adds up over partitions."""

    # By the key of each category, the people who have each label.
    labels: dict[str, dict[str, float]]
    repeated_ids: int
    ids_in_two_arms: int
    # How many partitions have these optional columns. If one does, all get them.
    with_units: int
    with_propensities: int


def _follow(census: Census, data: DataSettings, number: int, table: CellTable) -> _Found:
    census.apply(number, table)
    keys = table.keys
    conflicts = repeats.count_conflicts(keys, "person", data)
    repeats.settle_units(keys)
    return _Found(
        {key: levels.labels_in_use(table, key) for key in table.labels},
        *conflicts,
        with_units=int("unit" in keys),
        with_propensities=int(PROPENSITY in keys and not np.isnan(keys[PROPENSITY]).all()),
    )


def _of_units(
    data: DataSettings, probabilities: Floats, _number: int, table: CellTable
) -> tuple[int, repeats.Returns]:
    conflicts = repeats.count_conflicts(table.keys, "unit", data)[1] if data.cluster else 0
    return conflicts, repeats.Returns.of(table.keys, data, probabilities)


def _with_faults(census: CellTable, data: DataSettings, found: _Found, audit: Audit) -> Audit:
    """Count what is wrong with the rows that stay, for validation to judge."""
    keys = census.keys
    if SOURCE in keys and (unlogged := census.people_in(keys[SOURCE] == Source.UNLOGGED)):
        files = tuple(census.notes.files_without_probabilities)
        audit = replace(
            audit, rows_without_probabilities=unlogged, files_without_probabilities=files
        )
    if data.eligible:
        blanks = [np.isnan(keys[CONTEXT + name]) for name in data.extra_columns.context]
        audit = replace(audit, rows_without_eligibility=census.people_in(np.any(blanks, axis=0)))
    return replace(audit, repeated_ids=found.repeated_ids, ids_in_two_arms=found.ids_in_two_arms)


def _cells(
    table: CellTable, schema: Schema, context: Schema, found: _Found
) -> tuple[Cells, Cells | None]:
    """The cells with an outcome, and those without."""
    keys = table.keys
    columns: Columns = {"features": _matrix(table, FEATURE, schema)}
    if context.features:
        columns["context"] = _matrix(table, CONTEXT, context)
    for name in ("arm", "stratum", "design", "bucket", "wave", "arrival"):
        columns |= {name: keys.pop(name)} if name in keys else {}
    if found.with_units:
        columns["unit"] = keys.pop("unit", np.zeros(len(table), dtype=np.uint64))
    if found.with_propensities:
        columns["logged_propensity"] = keys.pop(PROPENSITY, np.full(len(table), np.nan))
    cells = Cells.of(columns | table.moments.columns())
    if "lost" not in keys:
        return cells.merged(), None
    return cells.take(~keys["lost"]).merged(), cells.take(keys["lost"]).merged()


def _matrix(table: CellTable, role: str, schema: Schema) -> Features:
    matrix = np.empty((len(table), len(schema.features)), dtype=np.float32)
    columns = [levels.pop_values(table, role, column) for column in schema.features]

    def fill(rows: slice) -> None:
        # So few rows that the matrix's part stays in the processor's cache while it is filled.
        for block in blocks(rows, max(_VALUES_PER_BLOCK // max(len(columns), 1), 1024)):
            for place, column in enumerate(columns):
                matrix[block, place] = column[block]

    list(map_blocks(fill, len(table)))
    return matrix
