"""Experiments with known truth."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
import pyarrow as pa

from liftgate.errors import SettingsError, suggest
from liftgate.simulate.scenario import Scenario, choose
from liftgate.simulate.showcase import CAMPAIGN, CRITEO, PLAYLISTS
from liftgate.simulate.trials import TRIALS

__all__ = ["SCENARIOS", "Scenario", "simulate", "stream"]

SCENARIOS = {"campaign": CAMPAIGN, "playlists": PLAYLISTS, "criteo": CRITEO, **TRIALS}

_BATCH_ROWS = 2**17


def simulate(name: str, rows: int, seed: int = 0, truth: bool = False) -> pd.DataFrame:
    """One row per person: the features, `arm` and `y`, and with `truth` each `mean_<arm>`."""
    frame: pd.DataFrame = pa.Table.from_batches(stream(name, rows, seed, truth)).to_pandas()
    return frame


def stream(name: str, rows: int, seed: int = 0, truth: bool = False) -> Iterator[pa.RecordBatch]:
    """The rows of `simulate`, a batch at a time."""
    if name not in SCENARIOS:
        raise SettingsError(f"There is no scenario {name!r}. {suggest(name, SCENARIOS, most=20)}")
    if rows < 1:
        raise SettingsError(f"Cannot simulate {rows} rows. Ask for 1 or more.")
    if seed < 0:
        raise SettingsError(f"The seed is {seed}. Use 0 or more.")
    return (
        _batch(SCENARIOS[name], min(_BATCH_ROWS, rows - start), [seed, start], truth)
        for start in range(0, rows, _BATCH_ROWS)
    )


def _batch(scenario: Scenario, rows: int, seed: list[int], truth: bool) -> pa.RecordBatch:
    random = np.random.default_rng(seed)
    people = scenario.people(random, rows)
    arm = choose(random, rows, scenario.shares)
    means = np.array(scenario.means(people))
    columns = {**people, "arm": arm, "y": scenario.outcome(random, means[arm, np.arange(rows)])}
    if truth:
        columns |= {f"mean_{name}": mean for name, mean in zip(scenario.arms, means, strict=True)}
    levels = {**scenario.levels, "arm": scenario.arms}
    return pa.record_batch(
        {
            name: pa.DictionaryArray.from_arrays(column, list(levels[name]))
            if name in levels
            else pa.array(column, from_pandas=True)
            for name, column in columns.items()
        }
    )
