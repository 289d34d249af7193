"""Which arms an experiment has, and the probabilities with which they were given."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from liftgate.compression.cell_table import CONTEXT, CellTable
from liftgate.compression.probabilities import CHANCE, SOURCE, Source
from liftgate.core.arrays import Flags, Floats, Hashes, Integers
from liftgate.core.errors import DataError, SettingsError
from liftgate.core.groups import distinct, hash_rows, members
from liftgate.experiment.design import Design
from liftgate.schema.labels import find_label, label_key, match_label, natural_order
from liftgate.schema.limits import require_few_arms
from liftgate.schema.offers import require_listed
from liftgate.schema.settings import DataSettings

_FEWEST_ROWS_TO_NAME = 10


def choose_arms(
    table: CellTable, data: DataSettings, every_arm: list[str]
) -> tuple[list[str], int]:
    """Number the arms, control first, and drop those not asked for. Returns the people dropped."""
    found = table.labels["arm"]
    present = [
        arm for arm, people in zip(found, table.people(table.keys["arm"]), strict=False) if people
    ]
    if data.arms is not None:
        present = [every_arm[find_label(arm, every_arm, "data.arms")] for arm in data.arms]
    if table.notes.files_without_probabilities and match_label(data.control, every_arm) is None:
        # Such a log may well lack control. Validation names the real fault.
        control = data.control
    else:
        control = every_arm[find_label(data.control, every_arm, "data.control")]
    arms = [control, *sorted(set(present) - {control}, key=natural_order)]
    require_few_arms(len(arms), data.treatment)
    require_listed(data.offers, arms)
    if len(arms) < 2 and not table.notes.files_without_probabilities:
        raise DataError(
            f"The only arm is the control, {control!r}, so there is nothing to compare. "
            "Check data.treatment and data.arms."
        )
    lookup = np.array([arms.index(arm) if arm in arms else -1 for arm in found], dtype=np.int16)
    table.keys["arm"], table.labels["arm"] = lookup.take(table.keys["arm"]), arms
    kept = table.keys["arm"] >= 0
    if SOURCE in table.keys and (table.keys[SOURCE][~kept] == Source.TAKEN_ARM).any():
        raise SettingsError(
            "data.arms leaves out some arms, but only the probability of the arm that was given "
            "is logged, so the chances among the remaining arms are unknown. Unset data.arms."
        )
    return arms, table.keep(kept)


def eligibility_columns(data: DataSettings, arms: Sequence[str]) -> dict[int, str]:
    """The column of `data.eligible` for each arm that has one, by the arm's position."""
    places = {match_label(arm, arms): column for arm, column in data.eligible.items()}
    return {place: column for place, column in places.items() if place is not None}


@dataclass(frozen=True, eq=False)
class ArmChances:
    """For each cell, what decided the chances of its arms within its stratum."""

    source: Integers
    # By the arm's position: its logged probability, and whether it was allowed.
    chances: dict[int, Floats]
    allowed: dict[int, Flags]

    def hashes(self) -> Hashes:
        """0 for all, where all were assigned by `data.shares` alike."""
        if not (self.source.any() or self.allowed):
            return np.zeros(len(self.source), dtype=np.uint64)
        hashes = hash_rows([self.source], len(self.source)) * (self.source != Source.SHARES)
        for arm, chance in self.chances.items():
            hashes += hash_rows([chance], len(chance)) * (chance > 0) * np.uint64(2 * arm + 3)
        return hash_rows([hashes, *self.allowed.values()], len(hashes)) if self.allowed else hashes


def assignment_keys(table: CellTable, data: DataSettings) -> ArmChances:
    """Take the keys of logged probabilities out of a table whose arms are numbered."""
    keys, arms = table.keys, table.labels["arm"]
    source = keys.pop(SOURCE, np.zeros(len(table), dtype=np.int8))
    logged = {name: keys.pop(name) for name in list(keys) if name.startswith(CHANCE)}
    names = dict(enumerate(CHANCE + label_key(arm) for arm in arms))
    return ArmChances(
        source,
        {place: logged[name] for place, name in names.items() if name in logged},
        {arm: keys[CONTEXT + name] == 1 for arm, name in eligibility_columns(data, arms).items()},
    )


def settle_design(
    table: CellTable, data: DataSettings, every_arm: list[str]
) -> tuple[Design, Hashes]:
    """Replace the keys that describe assignment with "design", a row of the result. Also returns
    each row's hash of its stratum and `ArmChances`."""
    arms, arm, stratum = table.labels["arm"], table.keys["arm"], table.keys["stratum"]
    for name in data.eligible:
        if every_arm[find_label(name, every_arm, "data.eligible")] == arms[0]:
            raise SettingsError("data.eligible: everybody can get control. Remove it from there.")
    assignment = assignment_keys(table, data)
    source, hashes = assignment.source, assignment.hashes()
    first, table.keys["design"] = _rows(stratum, hashes)
    sources, probabilities = source[first], np.zeros((len(first), len(arms)))
    for place, chance in assignment.chances.items():
        probabilities[:, place] = np.nan_to_num(chance[first])
    if (sources == Source.SHARES).any():
        # An arm that only a policy gave was no part of the declared design.
        offered = np.bincount(arm[source != Source.SHARES], minlength=len(arms)) == 0
        if not offered.all():
            offered |= np.bincount(arm[source == Source.SHARES], minlength=len(arms)) > 0
        probabilities[sources == Source.SHARES] = _shares(data, table, offered, every_arm)
    probabilities[sources == Source.UNLOGGED] = 1.0
    probabilities[sources == Source.TAKEN_ARM] = np.nan
    for place, flags in assignment.allowed.items():
        # Where every arm's probability was logged, that is how the arm was really drawn.
        probabilities[~flags[first] & (sources != Source.EVERY_ARM), place] = 0.0
    # Given that a person is in one of the arms kept and allowed, these are their chances.
    totals = probabilities.sum(axis=1, keepdims=True)
    np.divide(probabilities, totals, out=probabilities, where=totals > 0)
    observed = (sources == Source.SHARES) & (data.shares == "observed")
    observed |= sources == Source.UNLOGGED
    design = Design(probabilities, observed, logged=sources != Source.SHARES)
    return design, hash_rows([stratum[first], hashes[first]], len(first))


def _rows(stratum: Integers, assignment: Hashes) -> tuple[Integers, Integers]:
    """A cell of each distinct way of assigning arms, in the order of strata; and each cell's."""
    if not assignment.any():
        return members(stratum, int(stratum.max()) + 1), stratum
    first, row = distinct(hash_rows([stratum, assignment], len(stratum)))
    order = np.argsort(stratum[first], kind="stable")
    return first[order], np.argsort(order).astype(np.int32)[row]


def _shares(data: DataSettings, table: CellTable, offered: Flags, every_arm: list[str]) -> Floats:
    if not isinstance(data.shares, dict):
        return offered.astype(np.float64)
    arms = table.labels["arm"]
    people = table.people(table.keys["arm"], len(arms))
    declared: dict[str, float] = {}
    for name, share in data.shares.items():
        arm = every_arm[find_label(name, every_arm, "data.shares")]
        if arm in declared:
            raise SettingsError(f"data.shares gives the arm {arm!r} two shares. Remove one.")
        declared[arm] = share
    for arm, needed, rows in zip(arms, offered, people, strict=True):
        if needed and arm not in declared:
            # The label of a few rows may be somebody's data, shifted from another column.
            which = f"the arm {arm!r}" if rows >= _FEWEST_ROWS_TO_NAME else "a rare arm"
            raise SettingsError(
                f"data.shares has no share for {which} of the column {data.treatment!r}, in "
                f"{rows:,.0f} rows. Add one, or leave the arm out with data.arms.",
                private=None if rows >= _FEWEST_ROWS_TO_NAME else f"The arm is {arm!r}.",
            )
    total, slack = sum(declared.values()), 0.0051 * len(declared)
    ratio = all(float(share).is_integer() for share in declared.values())
    partial = total < 1 and any(arm not in declared for arm in every_arm if arm not in arms)
    if not (ratio or partial or abs(total - 1) <= slack or abs(total / 100 - 1) <= slack):
        raise SettingsError(
            f"data.shares add up to {total:g}. Make them add up to 1 or to 100, or give a ratio "
            "of whole numbers."
        )
    return np.array([declared.get(arm, 0.0) for arm in arms])
