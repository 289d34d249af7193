"""From the table of all rows to an experiment's contents."""

from dataclasses import dataclass, replace

import numpy as np

from liftgate.compression.cell_table import BLANK, CONTEXT, FEATURE, CellTable, Columns
from liftgate.compression.collection import Compressed
from liftgate.compression.moments import Moments
from liftgate.compression.parsing import RowParser
from liftgate.compression.probabilities import SOURCE, Source
from liftgate.core.arrays import Features, Flags, Hashes, Integers, sum_by
from liftgate.core.errors import DataError
from liftgate.core.groups import blocks, hash_rows, map_blocks, take_rows
from liftgate.experiment import repeats
from liftgate.experiment.arms import choose_arms, settle_design
from liftgate.experiment.audit import Audit
from liftgate.experiment.cells import Cells
from liftgate.experiment.contents import Contents
from liftgate.experiment.design import Design
from liftgate.experiment.levels import relabel, settle_levels
from liftgate.experiment.row_sample import RowSample
from liftgate.experiment.waves import Strata, order_strata, settle_waves
from liftgate.schema.features import Feature, Schema
from liftgate.schema.labels import label_key, natural_order
from liftgate.schema.settings import PROPENSITY, DataSettings

_VALUES_PER_BLOCK = 1 << 16


@dataclass(frozen=True, eq=False)
class Assembly:
    contents: Contents
    # By these, more rows of the same log can be coded alike.
    strata: Strata
    designs: Hashes
    # Before any shares were counted.
    design: Design


def assemble(compressed: Compressed) -> Assembly:
    """Apply the settings that need all rows. The table is used up."""
    table, parser = compressed.table, compressed.compressor.parser
    data, notes = parser.data, table.notes
    if not len(table):
        raise DataError(
            f"None of the {notes.rows_read:,} rows has an arm in the column {data.treatment!r}. "
            "Check data.treatment."
        )
    every_arm = relabel(table, "arm", label_key, natural_order)
    in_doubt = compressed.arrivals.rows_in_doubt
    audit = Audit(notes.rows_read, notes.rows_without_arm, rows_in_doubt=in_doubt)
    if "due" in table.keys:
        audit = replace(audit, rows_too_young=table.keep(table.keys.pop("due") <= data.last_day))
    if "certain" in table.keys:
        audit = replace(audit, rows_with_certain_arm=table.keep(~table.keys.pop("certain")))
    _require_rows(table, audit, data)
    strata = order_strata(table, data)
    oldest = len(table.labels["stratum"]) - (data.recent_strata or len(table.labels["stratum"]))
    older = table.keep(table.keys["stratum"] >= max(oldest, 0))
    repeats.refuse_placeholder(table, data)
    repeats.refuse_dropping_by_arm(table, data)
    audit = replace(
        audit,
        rows_of_older_strata=older,
        rows_of_repeated_ids=table.keep(repeats.without_repeats(table.keys, data.repeated_ids)),
    )
    _require_rows(table, audit, data)
    arms, others = choose_arms(table, data, every_arm)
    audit = _settle_blanks(table, parser, replace(audit, rows_of_other_arms=others))
    _require_rows(table, audit, data)
    audit = _with_faults(table, data, audit)
    repeats.settle_units(table)
    moved = repeats.settle_arrivals(table.keys)
    stratum_names = relabel(table, "stratum", str, table.labels["stratum"].index)
    waves = settle_waves(table, strata)
    design, designs = settle_design(table, data, every_arm)
    parsers = {name: column.parser for name, column in parser.others.items()}
    schema = Schema(_with_levels(table, FEATURE, parser.features), data.spelling, parsers)
    context_schema = Schema(_with_levels(table, CONTEXT, parser.context), data.spelling)
    cells, lost = _cells(table, schema, context_schema)
    in_use = set(stratum_names)
    stratum_labels = [label for label, name in strata.names.items() if name in in_use]
    contents = Contents(
        settings=data,
        schema=schema,
        arms=tuple(arms),
        strata=tuple(stratum_names),
        design=design.fitted_to(cells),
        buckets=compressed.compressor.buckets,
        cells=cells,
        binary_outcomes=tuple(sorted(set(parser.outcomes) - set(notes.outcomes_not_binary))),
        waves=waves,
        log_waves=_people_by_wave(cells, lost, len(waves)),
        extra_columns=parser.extra_columns,
        context_schema=context_schema,
        lost=lost,
        audit=audit,
        new_rows=compressed.new_rows.without_files() if moved else compressed.new_rows,
        row_sample=None if data.count else RowSample.of(compressed, arms, stratum_labels),
    )
    return Assembly(contents, strata, designs, design)


def _require_rows(table: CellTable, audit: Audit, data: DataSettings) -> None:
    if len(table) and not ("lost" in table.keys and table.keys["lost"].all()):
        return
    reasons = {
        "have no arm": audit.rows_without_arm,
        f"are younger than data.outcome_window as of {data.as_of}": audit.rows_too_young,
        "got their arm with a probability of 1, so nothing was drawn": audit.rows_with_certain_arm,
        "are in older strata": audit.rows_of_older_strata,
        "have repeated ids": audit.rows_of_repeated_ids,
        "have other arms": audit.rows_of_other_arms,
    }
    for name, rows in audit.blank_outcomes.items():
        reasons[f"have no outcome in the column {name!r}"] = rows
    counts = ", ".join(f"{rows:,} {reason}" for reason, rows in reasons.items() if rows)
    raise DataError(f"No row is left of {audit.rows_read:,}: {counts}. Check the data settings.")


def _people(table: CellTable, which: Flags) -> int:
    return int(table.people(which, 2)[1])


def _settle_blanks(table: CellTable, parser: RowParser, audit: Audit) -> Audit:
    """A blank is stored as 0. Unless it means that, a row with any blank outcome is "lost"."""
    blanks = {name: table.keys.pop(BLANK + name, None) for name in parser.outcomes}
    found = {name: blank for name, blank in blanks.items() if blank is not None and blank.any()}
    if not found:
        return audit
    audit = replace(audit, blank_outcomes={name: _people(table, found[name]) for name in found})
    lost = np.logical_or.reduce(list(found.values()))
    if parser.data.missing_outcome == "zero":
        return replace(audit, outcomes_set_to_zero=_people(table, lost))
    table.keys["lost"] = lost
    return audit


def _with_faults(table: CellTable, data: DataSettings, audit: Audit) -> Audit:
    """Count what is wrong with the rows that stay, for validation to judge."""
    keys = table.keys
    if SOURCE in keys and (unlogged := _people(table, keys[SOURCE] == Source.UNLOGGED)):
        files = tuple(table.notes.files_without_probabilities)
        audit = replace(
            audit, rows_without_probabilities=unlogged, files_without_probabilities=files
        )
    if data.eligible:
        blanks = [np.isnan(keys[CONTEXT + name]) for name in data.extra_columns.context]
        audit = replace(audit, rows_without_eligibility=_people(table, np.any(blanks, axis=0)))
    repeated_ids, ids_in_two_arms = repeats.count_conflicts(keys, "person", data)
    return replace(
        audit,
        repeated_ids=repeated_ids,
        ids_in_two_arms=ids_in_two_arms,
        clusters_in_two_arms=repeats.count_conflicts(keys, "unit", data)[1],
    )


def _with_levels(table: CellTable, role: str, columns: tuple[Feature, ...]) -> tuple[Feature, ...]:
    return tuple(
        replace(column, levels=settle_levels(table, role + column.name))
        if column.kind == "category"
        else column
        for column in columns
    )


def _people_by_wave(cells: Cells, lost: Cells | None, waves: int) -> tuple[int, ...]:
    people = sum_by(cells.wave, cells.count, waves)
    if lost is not None:
        people += sum_by(lost.wave, lost.count, waves)
    return tuple(map(int, people))


def _cells(table: CellTable, schema: Schema, context: Schema) -> tuple[Cells, Cells | None]:
    """The cells with an outcome and those without, each in the order of a hash of their keys."""
    keys = table.keys
    hashes = hash_rows([keys[name] for name in sorted(keys) if name != "lost"], len(table))
    # The top bit sorts the people without an outcome to the end.
    hashes >>= np.uint64(1)
    if "lost" in keys:
        hashes[keys["lost"]] |= np.uint64(1 << 63)
    member, moments = table.moments.pooled_by_hash(hashes)
    del hashes
    known = len(member) - int(keys["lost"][member].sum()) if "lost" in keys else len(member)
    cells = cells_of(table, schema, context, (member, moments))
    return cells.take(slice(known)), cells.take(slice(known, None)) if known < len(cells) else None


def cells_of(
    table: CellTable,
    schema: Schema,
    context: Schema,
    pooled: tuple[Integers, Moments] | None = None,
) -> Cells:
    """The cells of a table whose keys are all numbers; or else its `pooled` members and moments."""
    columns: Columns = {"features": _matrix(table, FEATURE, schema)}
    if context.features:
        columns["context"] = _matrix(table, CONTEXT, context)
    for name in ("arm", "stratum", "design", "bucket", "wave", "arrival", "unit"):
        columns |= {name: table.keys.pop(name)} if name in table.keys else {}
    if PROPENSITY in table.keys and not np.isnan(table.keys[PROPENSITY]).all():
        columns["logged_propensity"] = table.keys[PROPENSITY]
    if pooled is None:
        return Cells.of(columns | table.moments.columns())
    for name in columns:
        columns[name] = take_rows(columns[name], pooled[0])
    return Cells.of(columns | pooled[1].columns())


def _matrix(table: CellTable, role: str, schema: Schema) -> Features:
    matrix = np.empty((len(table), len(schema.features)), dtype=np.float32)
    columns = [table.keys.pop(role + name) for name in schema.names]

    def fill(rows: slice) -> None:
        # So few rows that the matrix's part stays in the processor's cache while it is filled.
        for block in blocks(rows, max(_VALUES_PER_BLOCK // max(len(columns), 1), 1024)):
            for place, column in enumerate(columns):
                matrix[block, place] = column[block]

    list(map_blocks(fill, len(table)))
    return matrix
