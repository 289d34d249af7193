"""A batch of any size as a fixed sample of its people, with gaps counted on every row."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from liftgate.core.arrays import Features, mix
from liftgate.schema.features import Encoded


@dataclass(frozen=True, eq=False)
class BatchSample:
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
