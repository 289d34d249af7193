"""An experiment from a file or folder."""

from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from liftgate.core.storage import hash_content
from liftgate.experiment.assembly import assemble
from liftgate.experiment.experiment import Experiment
from liftgate.schema.settings import DataSettings


def read_experiment(
    path: str | Path, data: DataSettings, *, overflow: Path | None = None, **options: Any
) -> Experiment:
    """The experiment in a file or folder. `options` are those of `compress_files`.

    Cells that are too many for one partition go to the folder `overflow`. Without one, they all
    stay in memory, or are refused.
    """
    # Imported here so that scoring and frames do not load the readers.
    from liftgate.compression.files import compress_files

    if overflow is None:
        compressed = compress_files(path, data, scratch=options.get("cache"), **options)
        return Experiment(**vars(assemble(compressed)))
    # A second reading with other features must leave the partitions of the first alone.
    folder = overflow.absolute() / hash_content(data.features)[:8]
    folder.mkdir(parents=True, exist_ok=True)
    options.setdefault("partitions", None)
    with TemporaryDirectory(prefix="shuffle-", dir=folder) as scratch:
        compressed = compress_files(path, data, scratch=Path(scratch), **options)
        return Experiment(**vars(assemble(compressed, folder)))
