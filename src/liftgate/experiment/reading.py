"""An experiment from a file or folder."""

from pathlib import Path
from typing import Any

from liftgate.experiment.assembly import assemble
from liftgate.experiment.experiment import Experiment
from liftgate.experiment.spilling import spill
from liftgate.schema.settings import DataSettings


def read_experiment(
    path: str | Path, data: DataSettings, *, overflow: Path | None = None, **options: Any
) -> Experiment:
    """The experiment in a file or folder. `options` are those of `compress_files`.

    Cells that are too many for memory go to the folder `overflow`, or else are refused.
    """
    # Imported here so that scoring and frames do not load the readers.
    from liftgate.compression.files import compress_files

    compressed = compress_files(path, data, may_sample=overflow is not None, **options)
    assembly = assemble(compressed)
    if overflow is None or compressed.compressor.thinning == 1:
        return Experiment(**vars(assembly.contents))
    return spill(compressed, assembly, overflow.absolute())
