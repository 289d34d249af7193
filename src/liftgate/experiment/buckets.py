"""Random buckets. The holdout, folds and learning-curve samples are sets of them."""

from dataclasses import dataclass

import numpy as np

from liftgate.arrays import Flags, Hashes, Integers, mix, uniform


@dataclass(frozen=True)
class Buckets:
    """How people are dealt into buckets; a bucket is (sample, side, fold).

    `samples` are shares of all people, largest first, each nested in the one before. Every
    bucket multiplies the number of cells, so a command asks only for those it needs.
    """

    seed: int = 0
    holdout: float = 0.3
    folds: int = 5
    samples: tuple[float, ...] = (1.0,)

    @property
    def size(self) -> int:
        return len(self.samples) * 2 * self.folds

    def deal(self, keys: Hashes) -> Integers:
        """The bucket of each key: a row number, or the hash of an id or cluster."""
        hashes = mix(keys ^ mix(np.array([self.seed], dtype=np.uint64)))
        # Separate bits decide each part, so the holdout is the same whatever folds are asked for.
        bucket = ((hashes & np.uint64(0xFFFFFF)) * np.uint64(self.folds)) >> np.uint64(24)
        dealt = bucket.astype(np.int16) + np.int16(self.folds) * (uniform(hashes) < self.holdout)
        if len(self.samples) > 1:
            position = uniform(mix(hashes))
            for share in self.samples[1:]:
                dealt += np.int16(2 * self.folds) * (position < share)
        return dealt

    def fold(self, bucket: Integers) -> Integers:
        return bucket % self.folds

    def is_holdout(self, bucket: Integers) -> Flags:
        held_out: Flags = bucket // self.folds % 2 == 1
        return held_out

    def in_sample(self, bucket: Integers, sample: int) -> Flags:
        return bucket // (2 * self.folds) >= sample
