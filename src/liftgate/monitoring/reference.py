"""The two samples of people that are compared: the experiment's, and a batch's."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from liftgate.core.arrays import Features, mix
from liftgate.core.errors import StorageError
from liftgate.core.storage import read_json, replacing, write_json
from liftgate.decision import PricedModel
from liftgate.experiment import CompressedLog
from liftgate.schema.features import Encoded

_FORMAT = 1
_DESCRIPTION, _PEOPLE = "reference.json", "reference.npy"


def sample_size(features: int) -> int:
    """Enough people to see any shift that matters; fewer where each takes much room."""
    return int(np.clip(2_000_000 // max(features, 1), 5_000, 20_000))


@dataclass(frozen=True, eq=False)
class Reference:
    # A random sample of people, encoded by the policy's schema.
    features: Features
    names: tuple[str, ...]
    # How many rows share the average row's id or cluster: in the sample, and in a whole cluster.
    repeats: float = 1.0
    cluster_size: float = 1.0

    def save(self, folder: str | Path) -> None:
        with replacing(Path(folder, _PEOPLE)) as draft:
            np.save(draft, self.features, allow_pickle=False)
        described = {key: value for key, value in vars(self).items() if key != "features"}
        write_json(Path(folder, _DESCRIPTION), {"format": _FORMAT, **described})

    @classmethod
    def load(cls, folder: str | Path) -> "Reference":
        stored = read_json(Path(folder, _DESCRIPTION), _FORMAT)
        try:
            features = np.load(Path(folder, _PEOPLE), allow_pickle=False)
            return cls(features, tuple(stored["names"]), stored["repeats"], stored["cluster_size"])
        except (OSError, ValueError, EOFError, KeyError) as error:
            raise StorageError(
                f"The monitoring reference in {folder} is damaged ({error}). "
                "Restore it from a backup."
            ) from None


def build_reference(policy: PricedModel, experiment: CompressedLog) -> Reference:
    """A seeded sample of the experiment's people, without replacement."""
    cells, names = experiment.cells, tuple(policy.schema.names)
    random = np.random.default_rng(experiment.settings.seed)
    people = random.choice(
        experiment.rows, min(sample_size(len(names)), experiment.rows), replace=False
    )
    cell = np.searchsorted(np.cumsum(cells.count), np.sort(people), side="right")
    features = np.ascontiguousarray(policy.schema.recode(cells.features[cell], experiment.schema))
    if experiment.unit_of_cell is None:
        return Reference(features, names)
    drawn = np.bincount(cell, minlength=len(cells)).astype(np.float64)
    repeats = experiment.unit_squares(drawn, drawn) / len(cell)
    size = experiment.design_effect(cells.count, cells.count) if experiment.settings.cluster else 1
    return Reference(features, names, repeats, float(size))


@dataclass(frozen=True, eq=False)
class BatchSample:
    """Missing and unseen values are counted on all the `rows`."""

    rows: int
    features: Features
    missing: Counter[str]
    unseen: Counter[str]

    @classmethod
    def draw(cls, parts: Iterable[Encoded], size: int) -> "BatchSample":
        """The rows whose numbers have the smallest hashes, however the batch is cut into parts."""
        rows, missing, unseen = 0, Counter[str](), Counter[str]()
        keys, features = np.zeros(0, dtype=np.uint64), np.zeros((0, 0), dtype=np.float32)
        for part in parts:
            numbers = np.arange(rows, rows + len(part.features), dtype=np.uint64)
            keys = np.concatenate([keys, mix(numbers)])
            features = np.concatenate([features, part.features]) if rows else part.features
            if len(keys) > size:
                kept = np.sort(np.argpartition(keys, size)[:size])
                keys, features = keys[kept], features[kept]
            rows += len(numbers)
            missing.update(part.missing)
            unseen.update(part.unseen)
        return cls(rows, features, missing, unseen)
