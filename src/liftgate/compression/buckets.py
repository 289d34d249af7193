"""Random buckets. Steps, the holdout, folds and learning-curve samples are sets of them."""

import math
from dataclasses import dataclass

import numpy as np

from liftgate.core.arrays import Flags, Floats, Hashes, Integers, mix, uniform
from liftgate.core.groups import blocks
from liftgate.schema.settings import DataSettings

# The holdout of `CompressedLog.split` where `data.holdout` is unset.
USUAL_HOLDOUT = 0.3
# With the usual holdout, these make five slices of 25, 25, 20, 15 and 15%.
_STEP_CUTS = (0.75, 0.5, 0.15)
# Well above the size from which validation takes two steps, since the rows are only estimated.
_ROWS_FOR_TWO_SLICES = 8_000_000


@dataclass(frozen=True)
class Buckets:
    """How people are dealt into buckets; a bucket is (sample, slice, fold).

    Each person has a position from 0 to 1. `holdout` and `cuts` divide the positions into slices,
    numbered from the top, so the holdout comes last. `samples` are shares of all people, largest
    first, each nested in the one before. Every bucket multiplies the number of cells, so a command
    asks only for those it needs.
    """

    seed: int = 0
    holdout: float = USUAL_HOLDOUT
    folds: int = 5
    samples: tuple[float, ...] = (1.0,)
    cuts: tuple[float, ...] = ()

    @classmethod
    def for_data(cls, data: DataSettings, expected_rows: float) -> "Buckets":
        if data.holdout is not None:
            return cls(data.seed, data.holdout)
        return cls(data.seed, cuts=_STEP_CUTS if expected_rows < _ROWS_FOR_TWO_SLICES else ())

    @property
    def edges(self) -> list[float]:
        """The position at which each slice begins, and below which the later ones lie."""
        return [1.0, *sorted({self.holdout, *self.cuts}, reverse=True)]

    @property
    def size(self) -> int:
        return len(self.samples) * len(self.edges) * self.folds

    def deal(self, keys: Hashes) -> Integers:
        """The bucket of each key: a row number, or the hash of an id or cluster."""
        hashes = mix(keys ^ mix(np.array([self.seed], dtype=np.uint64)))
        # Separate bits decide each part, so the holdout is the same whatever folds are asked for.
        low = hashes.astype(np.uint32) & np.uint32(0xFFFFFF)
        wide = np.uint32 if self.folds <= 256 else np.uint64
        dealt = ((low * wide(self.folds)) >> wide(24)).astype(np.int16)
        for edge in self.edges[1:]:
            # The same as uniform(hashes) < edge, without the floats.
            dealt += np.int16(self.folds) * (hashes < np.uint64(math.ceil(edge * 2**53) << 11))
        if len(self.samples) > 1:
            position = uniform(mix(hashes))
            for share in self.samples[1:]:
                dealt += np.int16(len(self.edges) * self.folds) * (position < share)
        return dealt

    @property
    def shares(self) -> Floats:
        """The share of people that each bucket gets."""
        samples, slices = (-np.diff([*each, 0]) for each in (self.samples, self.edges))
        shares: Floats = np.outer(samples, slices).repeat(self.folds)
        return shares / (self.folds * self.samples[0])

    def deal_counts(self, counts: Floats, key: int) -> tuple[Integers, Integers, Floats]:
        """Deal the people of rows that stand for several, since a bucket that got a whole row
        would be no random sample. Returns the row, the bucket and the people of each part."""
        random, parts = np.random.default_rng([self.seed, key]), []
        for block in blocks(len(counts)):
            people = random.multinomial(counts[block].astype(np.int64), self.shares)
            row, bucket = people.nonzero()
            parts.append((block.start + row, bucket.astype(np.int16), 1.0 * people[row, bucket]))
        rows, buckets, sizes = map(np.concatenate, zip(*parts, strict=True))
        return rows, buckets, sizes

    def fold(self, bucket: Integers) -> Integers:
        return bucket % self.folds

    def slice_of(self, bucket: Integers) -> Integers:
        return bucket // self.folds % len(self.edges)

    def is_holdout(self, bucket: Integers) -> Flags:
        return self.slice_of(bucket) >= self.edges.index(self.holdout)

    def in_sample(self, bucket: Integers, sample: int) -> Flags:
        return bucket // (len(self.edges) * self.folds) >= sample
