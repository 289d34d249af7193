import numpy as np
import pandas as pd

from liftgate.experiment import CompressedLog
from liftgate.schema.settings import DataSettings

ROLES = {
    "treatment": "arm",
    "control": "No Mail",
    "outcome": "y",
    "features": ["age", "spend", "city", "joined", "member"],
}


def customers(rows=300, seed=0):
    """A clean log with a feature of every kind."""
    random = np.random.default_rng(seed)
    joined = pd.Timestamp("2024-01-01") + pd.to_timedelta(random.integers(0, 300, rows), "D")
    return pd.DataFrame(
        {
            "id": [f"{number:05d}" for number in range(rows)],
            "arm": random.choice(["No Mail", "Mail", "Coupon"], rows),
            "age": random.integers(18, 80, rows),
            "spend": np.where(
                random.random(rows) < 0.05, np.nan, random.uniform(0, 3000, rows)
            ).round(2),
            "city": random.choice(["Oslo", "New York", "東京", "None"], rows),
            "joined": joined,
            "member": random.random(rows) < 0.5,
            "y": random.integers(0, 2, rows),
        }
    )


def segments(rows, seed=0):
    """A log that compresses, with an outcome whose sums depend on the order of adding."""
    random = np.random.default_rng(seed)
    return pd.DataFrame(
        {
            "arm": random.choice(["No Mail", "Mail"], rows),
            "city": random.choice(["Oslo", "Rome", "Lima"], rows),
            "age": random.integers(1, 5, rows),
            "y": random.lognormal(size=rows),
        }
    )


def settings(**changes):
    return DataSettings.parse({**ROLES, **changes}, "data")


def from_frame(frame, **changes):
    return CompressedLog.from_frame(frame, **{**ROLES, **changes})


def assert_same(found, expected, tolerance=0.0):
    """The same cells in the same order; to the last bit, unless there is a `tolerance`."""
    assert (found.arms, found.strata, found.binary) == (
        expected.arms,
        expected.strata,
        expected.binary,
    )
    assert found.schema.features == expected.schema.features
    assert found.audit == expected.audit
    np.testing.assert_array_equal(found.design.probabilities, expected.design.probabilities)
    assert found.cells.columns().keys() == expected.cells.columns().keys()
    for name, column in expected.cells.columns().items():
        if tolerance and name.endswith(("mean", "means", "squares")):
            np.testing.assert_allclose(getattr(found.cells, name), column, tolerance, tolerance)
        else:
            np.testing.assert_array_equal(getattr(found.cells, name), column, name, strict=True)


def by_arm(experiment):
    """People and mean outcome per arm."""
    cells = experiment.cells
    totals = np.bincount(cells.arm, cells.count * cells.mean, len(experiment.arms))
    return dict(
        zip(
            experiment.arms,
            zip(experiment.arm_rows, totals / experiment.arm_rows, strict=True),
            strict=True,
        )
    )


def use_small_memory(monkeypatch, cells):
    """Make a log with more than so many cells go into partitions, and a sample take as many."""
    monkeypatch.setattr("liftgate.core.groups._PROBED_ROWS", 50)
    monkeypatch.setattr("liftgate.compression.collection._FEW_CELLS", 10)
    monkeypatch.setattr("liftgate.compression.shuffle._BYTES_IN_MEMORY", 0)
    monkeypatch.setattr("liftgate.compression.shuffle._FEWEST_CELLS_IN_MEMORY", cells)


def use_small_chunks(monkeypatch, rows=500):
    """Make a few thousand rows take the paths that millions do."""
    monkeypatch.setattr("liftgate.compression.parsing.Wanted.chunk_rows", rows)
    monkeypatch.setattr("liftgate.schema.inference.SURVEYED_ROWS", rows)
    monkeypatch.setattr("liftgate.compression.cell_table._FEWEST_CELLS_TO_MERGE", rows)
    monkeypatch.setattr("liftgate.sources.table._MOST_ROWS", rows)
