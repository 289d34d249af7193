"""An experiment in a folder: one description, and NumPy archives of its arrays."""

import os
import shutil
from dataclasses import asdict
from pathlib import Path
from typing import cast

import numpy as np

from liftgate.compression.buckets import Buckets
from liftgate.compression.seen import SeenRows
from liftgate.core.arrays import load_arrays, save_arrays
from liftgate.core.errors import StorageError
from liftgate.core.storage import read_json, with_tuples, write_json
from liftgate.experiment.audit import Audit
from liftgate.experiment.design import Design
from liftgate.experiment.log import CompressedLog
from liftgate.experiment.partitions import Partitions, load_partition, save_partition
from liftgate.schema.features import Schema
from liftgate.schema.roles import ExtraColumns
from liftgate.schema.settings import DataSettings

_FORMAT = 3
_DESCRIPTION, _CELLS, _NEW_ROWS = "experiment.json", "cells.npz", "seen"
_LISTS = ("arms", "strata", "binary_outcomes", "waves", "log_waves")


def save_experiment(experiment: CompressedLog, folder: Path) -> None:
    """Write the same bytes for the same experiment. Without its description a folder is void."""
    folder.mkdir(parents=True, exist_ok=True)
    for stale in (folder / _DESCRIPTION, *folder.glob("*.npz")):
        stale.unlink(missing_ok=True)
    shutil.rmtree(folder / _NEW_ROWS, ignore_errors=True)
    save_arrays(folder / "design.npz", vars(experiment.design))
    people, arms = (experiment.cells, experiment.lost), len(experiment.arms)
    # A partition stays where it was written, so only those of a whole log can be stored.
    assert not experiment.partitions or cast(Partitions, people[0]).read is load_partition
    files = experiment.partitions or dict([save_partition(folder / _CELLS, people, arms)])
    if experiment.new_rows is not None:
        experiment.new_rows.save(folder / _NEW_ROWS)
    description = {
        "format": _FORMAT,
        # A day on which no window closes must not look like new data.
        "settings": experiment.settings.model_dump(mode="json", exclude={"as_of"}),
        "schema": asdict(experiment.schema),
        "context_schema": asdict(experiment.context_schema),
        "carried": asdict(experiment.extra_columns),
        "buckets": asdict(experiment.buckets),
        "audit": asdict(experiment.audit),
        "partitions": [
            (Path(os.path.relpath(path, folder)).as_posix(), rows.tolist())
            for path, rows in files.items()
        ],
        **{name: getattr(experiment, name) for name in _LISTS},
    }
    write_json(folder / _DESCRIPTION, description)


def load_experiment(folder: Path) -> CompressedLog:
    stored = read_json(folder / _DESCRIPTION, _FORMAT)
    if stored["format"] < _FORMAT:
        raise StorageError(f"{folder} is from an earlier release. Run the pipeline to remake it.")
    files = {folder.absolute() / name: np.array(rows) for name, rows in stored["partitions"]}
    (cells, lost), new_rows = Partitions(files).as_cells(), folder / _NEW_ROWS
    return CompressedLog(
        settings=DataSettings.parse(stored["settings"], "data"),
        schema=Schema.from_json(stored["schema"]),
        context_schema=Schema.from_json(stored["context_schema"]),
        extra_columns=ExtraColumns(**stored["carried"]),
        buckets=Buckets(**with_tuples(stored["buckets"])),
        audit=Audit(**with_tuples(stored["audit"])),
        design=Design(**load_arrays(folder / "design.npz")),
        cells=cells,
        lost=lost,
        new_rows=SeenRows.load(new_rows) if new_rows.exists() else None,
        **with_tuples({name: stored[name] for name in _LISTS}),
    )
