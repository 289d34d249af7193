"""Reading a snapshot in the user's terms."""

from pathlib import Path
from typing import Any

from liftgate.core.errors import DataError
from liftgate.core.workers import THIS_PROCESS, Workers
from liftgate.experiment import Experiment, read_experiment
from liftgate.project.snapshot import Snapshot
from liftgate.schema.settings import DataSettings


def read_snapshot(
    snapshot: Snapshot,
    data: DataSettings,
    cache: Path | None = None,
    workers: Workers = THIS_PROCESS,
    **options: Any,
) -> Experiment:
    """`options` are those of `read_experiment`, such as `carried` and `seen`."""
    hashes = {name: file["sha256"] for name, file in snapshot.files.items()}
    try:
        return read_experiment(
            snapshot.path, data, cache=cache, workers=workers, hashes=hashes, **options
        )
    except DataError as error:
        # The file to mend is the original.
        message = str(error).replace(str(snapshot.path), snapshot.origin)
        raise DataError(message, private=error.private) from None
