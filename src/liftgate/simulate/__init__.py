"""Experiments with known truth."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.random import Generator

from liftgate.core.arrays import hash_columns
from liftgate.core.errors import DataError, SettingsError, suggest
from liftgate.schema.features import Feature
from liftgate.schema.rows import Rows, find_column
from liftgate.schema.settings import ASSIGNED_ARM
from liftgate.schema.spelling import Spelling
from liftgate.simulate.programme import PROGRAMME
from liftgate.simulate.retention import RETENTION
from liftgate.simulate.scenario import People, Scenario, Values, choose
from liftgate.simulate.showcase import CAMPAIGN, CRITEO, PLAYLISTS
from liftgate.simulate.trials import TRIALS
from liftgate.sources.table import Table

__all__ = ["SCENARIOS", "Scenario", "respond", "simulate", "stream"]

SCENARIOS = {
    "campaign": CAMPAIGN,
    "retention": RETENTION,
    "programme": PROGRAMME,
    "playlists": PLAYLISTS,
    "criteo": CRITEO,
    **TRIALS,
}

_BATCH_ROWS = 2**17
_CUSTOMERS_A_WEEK = 10**10
# Of returning people, seed 0 is the first experiment, and seed 1 the first weekly list.
_FIRST_DAY, _WEEKS_TO_FIRST_LIST = np.datetime64("2025-01-06"), 4


def simulate(name: str, rows: int, seed: int = 0, truth: bool = False) -> pd.DataFrame:
    """One row per person: the features, `arm` and `y`, and with `truth` each `mean_<arm>`."""
    frame: pd.DataFrame = pa.Table.from_batches(stream(name, rows, seed, truth)).to_pandas()
    return frame


def stream(
    name: str, rows: int, seed: int = 0, truth: bool = False, people_only: bool = False
) -> Iterator[pa.RecordBatch]:
    """The rows of `simulate`, a batch at a time. `people_only` leaves out arms and outcomes."""
    scenario = find_scenario(name, seed)
    if rows < 1:
        raise SettingsError(f"Cannot simulate {rows} rows. Ask for 1 or more.")
    return (
        _batch(scenario, range(start, min(start + _BATCH_ROWS, rows)), seed, truth, people_only)
        for start in range(0, rows, _BATCH_ROWS)
    )


def respond(name: str, scored: Table, seed: int = 0, truth: bool = False) -> Iterator[pa.Table]:
    """A scored list of the scenario's people, with their outcomes under their assigned arms."""
    scenario = find_scenario(name, seed)
    kinds = scenario.people(np.random.default_rng(0), 1)
    for outcome in scenario.outcomes:
        if find_column(outcome, scored.columns) is not None:
            raise DataError(f"The list already has the outcome {outcome!r}.")

    def read(rows: Rows, column: str, levels: tuple[str, ...] | None) -> Values:
        found = rows.column(column, f"of the scenario {name}", Spelling())
        if levels is None:
            return found.numbers()
        codes = Feature(column, "category", levels).encode(found)[0]
        found.refuse(np.isnan(codes), f"is not one of {', '.join(levels)}.")
        return codes.astype(np.int8)

    for rows in scored.chunks():
        people = {column: read(rows, column, scenario.levels.get(column)) for column in kinds}
        arm, table = read(rows, ASSIGNED_ARM, scenario.arms), scored.aligned(rows)
        # The arms are part of the seed, so that one seed gives each list its own luck.
        content = hash_columns([arm, *people.values()], len(arm)).sum(dtype=np.uint64)
        random = np.random.default_rng([seed, int(content)])
        outcomes, means = _outcomes(scenario, random, people, arm)
        for column, values in (outcomes | means if truth else outcomes).items():
            table = table.append_column(column, pa.array(values))
        yield table


def find_scenario(name: str, seed: int = 0) -> Scenario:
    if name not in SCENARIOS:
        raise SettingsError(f"There is no scenario {name!r}. {suggest(name, SCENARIOS, most=20)}")
    if seed < 0:
        raise SettingsError(f"The seed is {seed}. Use 0 or more.")
    return SCENARIOS[name]


def _batch(
    scenario: Scenario, numbers: range, seed: int, truth: bool, people_only: bool
) -> pa.RecordBatch:
    random, rows = np.random.default_rng([seed, numbers.start]), len(numbers)
    people = _people(scenario, random, numbers)
    arm = _arms(scenario, random, people, rows)
    outcomes, means = _outcomes(scenario, random, people, arm)
    hidden = () if people_only else scenario.only_in_lists
    columns = _calendar(scenario, numbers, seed)
    columns |= {name: column for name, column in people.items() if name not in hidden}
    columns |= {} if people_only else {"arm": arm, **outcomes}
    columns |= means if truth else {}
    levels = {**scenario.levels, "arm": scenario.arms}
    return pa.record_batch(
        {
            name: pa.DictionaryArray.from_arrays(column, list(levels[name]))
            if name in levels
            else pa.array(column, from_pandas=True)
            for name, column in columns.items()
        }
    )


def _people(scenario: Scenario, random: Generator, numbers: range) -> People:
    if scenario.calendar != "returning":
        return scenario.people(random, len(numbers))
    # A customer is the same whatever the seed, and however many others are asked for.
    same = np.random.default_rng(np.random.SeedSequence(numbers.start).spawn(1)[0])
    return {name: each[: len(numbers)] for name, each in scenario.people(same, _BATCH_ROWS).items()}


def _calendar(scenario: Scenario, numbers: range, seed: int) -> dict[str, Values]:
    customer = np.arange(numbers.start, numbers.stop)
    if scenario.calendar == "new":
        week = np.full(len(numbers), seed + 1)
        return {"customer": customer + week * _CUSTOMERS_A_WEEK, "week": week}
    if scenario.calendar == "returning":
        weeks = _WEEKS_TO_FIRST_LIST + seed - 1 if seed else 0
        return {"customer": customer + 1, "sent": np.full(len(numbers), _FIRST_DAY + 7 * weeks)}
    return {}


def _arms(scenario: Scenario, random: Generator, people: People, rows: int) -> Values:
    arm = choose(random, rows, scenario.shares)
    while True:
        barred = np.zeros(rows, dtype=bool)
        for name, column in scenario.eligible.items():
            barred |= (arm == scenario.arms.index(name)) & ~people[column]
        if not barred.any():
            return arm
        arm[barred] = choose(random, int(barred.sum()), scenario.shares)


def _outcomes(
    scenario: Scenario, random: Generator, people: People, arm: Values
) -> tuple[dict[str, Values], dict[str, Values]]:
    """Each outcome under `arm`, and the true mean of each under every arm."""
    outcomes: dict[str, Values] = {}
    truths: dict[str, Values] = {}
    for name, response in scenario.outcomes.items():
        means, prefix = np.array(response.means(people)), "mean" if name == "y" else f"mean_{name}"
        outcomes[name] = response.outcome(random, means[arm, np.arange(len(arm))], people)
        truths |= {f"{prefix}_{a}": mean for a, mean in zip(scenario.arms, means, strict=True)}
    return outcomes, truths
