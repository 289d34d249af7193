"""Which arms an experiment has, and the probabilities with which they were given."""

from collections.abc import Iterable, Sequence

import numpy as np

from liftgate.compression.cell_table import CONTEXT, CellTable
from liftgate.compression.probabilities import CHANCE, SOURCE, Source
from liftgate.core.arrays import Flags, Floats, Integers
from liftgate.core.errors import DataError, SettingsError
from liftgate.core.groups import cross_sums, distinct, hash_rows
from liftgate.experiment.design import LUCK, Design, people_by_stratum
from liftgate.experiment.levels import labels_in_use
from liftgate.schema.labels import find_label, label_key, match_label, natural_order
from liftgate.schema.limits import require_few_arms
from liftgate.schema.offers import new_offers, require_listed
from liftgate.schema.settings import DataSettings

_FEWEST_ROWS_TO_NAME = 10


def drop_strata_without_control(census: CellTable, data: DataSettings) -> int:
    """Under observed shares, a stratum in which all were treated, and not by luck, has nobody to
    compare them with. Returns the people dropped."""
    control = match_label(data.control, census.labels["arm"])
    if data.shares != "observed" or control is None:
        return 0
    by_shares = census.get(SOURCE) == Source.SHARES
    people = people_by_stratum(census, by_shares)
    everywhere = np.ones(len(people), dtype=bool)
    design = Design(np.ones(people.shape), everywhere, ~everywhere).fitted_to(
        people, not data.cluster
    )
    share = design.probabilities[:, control]
    if not ((share > 0) & (share < 1)).any():
        # No stratum compares anything, which validation explains.
        return 0
    return census.keep(~(by_shares & (share == 0).take(census["stratum"])))


def choose_arms(census: CellTable, data: DataSettings, every_arm: list[str]) -> int:
    """Number the arms, control first, and drop those not asked for. Returns the people dropped."""
    present = set(labels_in_use(census, "arm"))
    if data.arms is not None:
        present = set(_named(data.arms, every_arm, data, "data.arms").values())
    is_unlogged = (census.get(SOURCE) == Source.UNLOGGED).any()
    if is_unlogged and match_label(data.control, every_arm) is None:
        # Such a log may well lack control. Validation names the real fault.
        control = data.control
    else:
        control = every_arm[find_label(data.control, every_arm, "data.control")]
    arms = [control, *sorted(present - {control}, key=natural_order)]
    require_few_arms(len(arms), data.treatment)
    require_listed(data.offers, arms)
    if len(arms) < 2 and not is_unlogged:
        raise DataError(
            f"The only arm is the control, {control!r}, so there is nothing to compare. "
            "Check data.treatment and data.arms."
        )
    lookup = np.array([arms.index(arm) if arm in arms else -1 for arm in every_arm], dtype=np.int16)
    census["arm"], census.labels["arm"] = lookup.take(census["arm"]), arms
    if (census.get(SOURCE)[census["arm"] < 0] == Source.TAKEN_ARM).any():
        raise SettingsError(
            "data.arms leaves out some arms, but only the probability of the arm that was given "
            "is logged, so the chances among the remaining arms are unknown. Unset data.arms."
        )
    return census.keep(census["arm"] >= 0)


def _named(
    names: Iterable[str], every_arm: list[str], data: DataSettings, setting: str
) -> dict[str, str]:
    """The log's label for each arm that a setting names. A new offer has none yet."""
    new = new_offers(data.offers, every_arm)
    known = (name for name in names if match_label(name, new) is None)
    return {name: every_arm[find_label(name, every_arm, setting)] for name in known}


def eligibility_columns(data: DataSettings, arms: Sequence[str]) -> dict[int, str]:
    """The column of `data.eligible` for each arm that has one, by the arm's position."""
    places = {match_label(arm, arms): column for arm, column in data.eligible.items()}
    return {place: column for place, column in places.items() if place is not None}


def settle_design(census: CellTable, data: DataSettings, every_arm: list[str]) -> Design:
    """Give the census the key "design": a row of the result, in the order of strata. Observed
    shares are not yet counted."""
    keys, arms = census.columns, census.labels["arm"]
    if arms[0] in _named(data.eligible, every_arm, data, "data.eligible").values():
        raise SettingsError("data.eligible: everybody can get control. Remove it from there.")
    source = census.get(SOURCE, np.int8)
    names = dict(enumerate(CHANCE + label_key(arm) for arm in arms))
    chances = {arm: np.nan_to_num(keys[name]) for arm, name in names.items() if name in keys}
    barred = {
        arm: keys[CONTEXT + name] != 1 for arm, name in eligibility_columns(data, arms).items()
    }
    for arm, closed in _closed_arms(census, source == Source.TAKEN_ARM).items():
        barred[arm] = barred.get(arm, False) | closed
    assignment = [keys["stratum"], source, *chances.values(), *barred.values()]
    first, row = distinct(hash_rows(assignment, len(census)))
    order = np.argsort(keys["stratum"][first], kind="stable")
    first, keys["design"] = first[order], np.argsort(order).astype(np.int32)[row]

    sources, probabilities = source[first], np.zeros((len(first), len(arms)))
    for arm, chance in chances.items():
        probabilities[:, arm] = chance[first]
    if (by_shares := source == Source.SHARES).any():
        # An arm that only a policy gave was no part of the declared design.
        every = np.arange(len(arms))
        offered = np.isin(every, keys["arm"][by_shares]) | ~np.isin(every, keys["arm"])
        probabilities[sources == Source.SHARES] = _shares(data, census, offered, every_arm)
    probabilities[sources == Source.UNLOGGED] = 1.0
    probabilities[sources == Source.TAKEN_ARM] = np.nan
    for arm, flags in barred.items():
        # Where every arm's probability was logged, that is how the arm was really drawn.
        probabilities[flags[first] & (sources != Source.EVERY_ARM), arm] = 0.0
    # Given that a person is in one of the arms kept and allowed, these are their chances.
    totals = probabilities.sum(axis=1, keepdims=True)
    np.divide(probabilities, totals, out=probabilities, where=totals > 0)
    observed = (sources == Source.SHARES) & (data.shares == "observed")
    observed |= sources == Source.UNLOGGED
    return Design(probabilities, observed, logged=sources != Source.SHARES)


def _closed_arms(census: CellTable, among: Flags) -> dict[int, Flags]:
    """By arm, the entries in whose time it was closed. Where only the taken arm's probability
    is logged, that shows in a run of strata or days that lack the arm, too long to be luck."""
    if not among.any():
        return {}
    when = np.column_stack([census["stratum"], census.get("day")])
    occasions, occasion = np.unique(when, axis=0, return_inverse=True)
    shape = len(occasions), len(census.labels["arm"])
    people = cross_sums(occasion, census["arm"], census["count"] * among, shape)
    sizes, closed = people.sum(axis=1), {}
    for arm, given in enumerate(people.T):
        # An arm that these rows never have was one of the other rows' only.
        share = given.sum() / sizes[given > 0].sum() if given.any() else 1.0
        run: Integers = np.cumsum(given > 0)
        chance = (1 - share) ** np.bincount(run, sizes * (given == 0))
        closed[arm] = among & ((given == 0) & (chance[run] * people.size < LUCK))[occasion]
    return closed


def _shares(data: DataSettings, census: CellTable, offered: Flags, every_arm: list[str]) -> Floats:
    if not isinstance(data.shares, dict):
        return offered.astype(np.float64)
    arms = census.labels["arm"]
    people = census.people(census["arm"], len(arms))
    declared: dict[str, float] = {}
    for name, arm in _named(data.shares, every_arm, data, "data.shares").items():
        if arm in declared:
            raise SettingsError(f"data.shares gives the arm {arm!r} two shares. Remove one.")
        declared[arm] = data.shares[name]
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
