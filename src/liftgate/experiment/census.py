"""Rows counted by how they were assigned. Every rule that needs all rows reads this table.

Each partition is counted apart, and its rows are given the column "entry", which points to their
count. The rules then drop entries and change their keys, and each partition follows. The row
sample follows too, as a partition that counts nobody.
"""

from dataclasses import dataclass, replace

import numpy as np

from liftgate.compression.cell_table import BLANK, CONTEXT, CellTable
from liftgate.compression.collection import Pass
from liftgate.compression.probabilities import CHANCE, SOURCE, Source
from liftgate.core.errors import DataError
from liftgate.core.groups import group_rows, hash_rows, members
from liftgate.experiment import blocks, repeats
from liftgate.experiment.arms import choose_arms, drop_strata_without_control, settle_design
from liftgate.experiment.audit import Audit
from liftgate.experiment.design import Design
from liftgate.experiment.levels import relabel
from liftgate.experiment.waves import order_strata, settle_waves
from liftgate.schema.labels import label_key, natural_order
from liftgate.schema.settings import DataSettings

# The number of the row sample among the partitions.
SAMPLE = -1
# A partition hands these keys over to the census, and gets the settled ones back.
_OWN = ("arm", "stratum", "young", "certain", "copies", "later")
_SETTLED = ("arm", "stratum", "design", "wave", "lost")


def count_rows(data: DataSettings, table: CellTable) -> CellTable:
    """The entries of one partition."""
    if "due" in table:
        table["young"] = table.columns.pop("due") > data.last_day
    repeats.mark_repeats(table, data)
    own = [name for name in table.columns if name in _OWN or name.startswith((CHANCE, BLANK))]
    shared = ["day", SOURCE, *(CONTEXT + name for name in data.extra_columns.context)]
    keys = {name: table[name] for name in shared if name in table}
    keys |= {name: table.columns.pop(name) for name in own}
    entry, size = group_rows(list(keys.values()), len(table)) or (np.arange(len(table)), len(table))
    table["entry"] = entry.astype(np.min_scalar_type(size))
    entries = CellTable(
        keys, {name: table.labels.pop(name) for name in own if name in table.labels}
    )
    entries.select(members(entry, size))
    entries["count"] = table.people(entry, size) * (table.partition != SAMPLE)
    entries["partition"], entries["entry"] = np.full(size, table.partition), np.arange(size)
    return entries


@dataclass(frozen=True, eq=False)
class Census:
    """The entries that the settings keep, and what they show."""

    table: CellTable
    waves: tuple[str, ...]
    # Its observed shares are not yet counted.
    design: Design
    audit: Audit

    @classmethod
    def settled(cls, table: CellTable, reading: Pass) -> "Census":
        """Apply the settings to the entries of all partitions."""
        parser, notes = reading.compressor.parser, reading.notes
        data, every_arm = parser.data, relabel(table, "arm", label_key, natural_order)
        audit = Audit(
            rows_read=notes["rows_read"],
            rows_without_arm=notes["rows_without_arm"],
            rows_too_young=table.keep(~table.get("young")),
            rows_with_certain_arm=table.keep(~table.get("certain")),
            rows_in_doubt=reading.recorder.rows_in_doubt,
        )
        _require_rows(table, audit, data)
        are_waves, strata = order_strata(table, data), len(table.labels["stratum"])
        oldest = max(strata - (data.recent_strata or strata), 0)
        audit = replace(
            audit,
            rows_of_older_strata=table.keep(table["stratum"] >= oldest),
            rows_of_repeated_ids=_drop_repeats(table, data),
            rows_without_control=drop_strata_without_control(table, data),
        )
        _require_rows(table, audit, data)
        audit = replace(audit, rows_of_other_arms=choose_arms(table, data, every_arm))
        audit = _settle_blanks(table, data, parser.outcomes, audit)
        _require_rows(table, audit, data)
        relabel(table, "stratum", str, table.labels["stratum"].index)
        # Strata whose labels put them in order of time are waves, however evenly they are filled.
        by_labels = are_waves and ("day" not in table or data.strata_are_waves)
        if are_blocks := not (by_labels or data.cluster) and blocks.are_blocks(table):
            blocks.give_one_day(table)
        unlogged = table.people_in(table.get(SOURCE) == Source.UNLOGGED)
        files = tuple(sorted(reading.files_without_probabilities))
        blanks = [np.isnan(table[CONTEXT + name]) for name in data.extra_columns.context]
        audit = replace(
            audit,
            strata_are_blocks=are_blocks,
            rows_without_probabilities=unlogged,
            files_without_probabilities=files if unlogged else (),
            rows_without_eligibility=table.people_in(np.any(blanks, axis=0)) if blanks else 0,
        )
        waves = settle_waves(table, are_waves and not are_blocks)
        return cls(table, waves, settle_design(table, data, every_arm), audit)

    def apply(self, table: CellTable) -> None:
        """Drop a partition's rows whose entries are gone, and give the others their keys."""
        census = self.table
        left = np.arange(*census["partition"].searchsorted([table.partition, table.partition + 1]))
        place = np.full(int(table["entry"].max(initial=0)) + 1, -1, dtype=np.int32)
        place[census["entry"][left]] = left
        if len(left) < len(place):
            table.keep((place >= 0).take(table["entry"]))
        entry = table.columns.pop("entry")
        for name in _SETTLED:
            # A key that is absent is 0, and takes no memory.
            if name == "arm" or (name in census and census[name][left].any()):
                table[name] = census[name].take(place).take(entry)


def _drop_repeats(census: CellTable, data: DataSettings) -> int:
    if "copies" not in census:
        return 0
    dropped = repeats.drop_repeats(census, data)
    # The row sample may hold a repeat without its first row. That must not make a wave of its own.
    ignored = ("count", "partition", "entry", "copies", "later")
    keys = hash_rows([census[name] for name in census.columns if name not in ignored], len(census))
    census.keep(np.isin(keys, keys[census["count"] > 0]))
    return dropped


def _require_rows(census: CellTable, audit: Audit, data: DataSettings) -> None:
    if census.people_in(~census.get("lost")):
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
    census: CellTable, data: DataSettings, outcomes: tuple[str, ...], audit: Audit
) -> Audit:
    """A blank is stored as 0. Unless it means that, a row with any blank outcome is "lost"."""
    blanks = {name: census.get(BLANK + name) for name in outcomes}
    found = {name: census.people_in(blank) for name, blank in blanks.items() if blank.any()}
    lost = np.any(list(blanks.values()), axis=0)
    if data.missing_outcome == "zero":
        return replace(audit, blank_outcomes=found, outcomes_set_to_zero=census.people_in(lost))
    census["lost"] = lost
    return replace(audit, blank_outcomes=found)
