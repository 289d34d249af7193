"""Recognising the rows that a policy was trained on, from a few sums and hashes."""

from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from liftgate.core.arrays import Floats, Hashes, Integers, sum_by
from liftgate.core.groups import distinct, hash_rows, map_blocks
from liftgate.experiment import CompressedLog

_SKETCHED_ROWS = 64
_SKETCHED_FEATURES = 4
# Fewer control people than this could agree by chance.
_FEWEST_PEOPLE = 30


@dataclass(frozen=True)
class Signature:
    """Sums over a set of rows. Other rows, or the same ones dealt into other buckets, differ."""

    outcome: str
    # By fold: control's people, and their outcomes. Arms may come and go, but control stays.
    people: tuple[float, ...]
    outcomes: tuple[float, ...]
    # Rows, outcomes and features over all arms, whatever their order.
    content: tuple[float, ...]

    @classmethod
    def of(cls, experiment: CompressedLog, sums: Floats) -> "Signature":
        """`sums` is a row of `signature_sums`, or a sum of such rows."""
        folds = experiment.buckets.folds
        parts = (tuple(part.tolist()) for part in np.split(sums, [folds, 2 * folds]))
        return cls(experiment.settings.outcome, *parts)

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> "Signature":
        sums = (tuple(stored[name]) for name in ("people", "outcomes", "content"))
        return cls(stored["outcome"], *sums)

    @property
    def rows(self) -> float:
        return self.content[0]

    def same_people(self, other: "Signature", by_id: bool) -> bool:
        """Ids keep people in their buckets while their outcomes come in. Row numbers do not."""
        if self.people != other.people or sum(self.people) < _FEWEST_PEOPLE:
            return False
        return by_id or self.outcome != other.outcome or agree(self.outcomes, other.outcomes)

    def same_rows(self, other: "Signature") -> bool:
        return self.people == other.people and agree(
            self.outcomes + self.content, other.outcomes + other.content
        )


def agree(first: tuple[float, ...], second: tuple[float, ...]) -> bool:
    """Whether two lists of sums differ only as the order of adding makes them."""
    return len(first) == len(second) and np.allclose(first, second, rtol=1e-10, atol=1e-9)


def signature_sums(experiment: CompressedLog, group: Integers, groups: int) -> Floats:
    """A row per group. A cluster, or a person who returns, counts once in a group."""
    cells, folds = experiment.cells, experiment.buckets.folds
    control = np.flatnonzero(cells.arm == 0)
    place = group[control].astype(np.int64) * folds + experiment.fold[control]
    people = cells.count[control]
    outcomes = sum_by(place, people * cells.mean[control], groups * folds)
    if (unit := experiment.unit_of_cell) is not None:
        first, _ = distinct(hash_rows([unit[control], place], len(place)))
        alone = cells.independent[control][first]
        place, people = place[first], np.where(alone, people[first], 1.0)

    def content(block: slice) -> Floats:
        some, own = cells.take(block), group[block].astype(np.intp)
        features = some.features.astype(np.float64)
        features[np.isnan(features)] = 0
        values = (1.0, some.mean, some.mean * some.arm, np.einsum("cf->c", features))
        return np.column_stack([sum_by(own, some.count * each, groups) for each in values])

    return np.column_stack(
        [
            sum_by(place, people, groups * folds).reshape(groups, folds),
            outcomes.reshape(groups, folds),
            sum(map_blocks(content, len(cells)), np.zeros((groups, 4))),
        ]
    )


def rows_fingerprint(experiment: CompressedLog) -> dict[str, Any]:
    """What a policy keeps of its training rows: sums by slice, and a few rows' hashes."""
    hashes = _row_hashes(experiment)
    lowest = np.partition(hashes, min(_SKETCHED_ROWS, len(hashes)) - 1) if len(hashes) else hashes
    return {
        "slices": [asdict(signature) for signature in _slices(experiment)],
        "sketch": np.unique(lowest[:_SKETCHED_ROWS]).tolist(),
    }


def was_trained_on(fingerprint: dict[str, Any], experiment: CompressedLog) -> bool:
    """Whether a sizeable part of the rows behind `fingerprint` is among these."""
    then = [Signature.from_json(stored) for stored in fingerprint["slices"]]
    now = _slices(experiment)
    if any(old.same_people(new, by_id=False) for old in then for new in now):
        return True
    if agree(*(tuple(np.sum([s.content for s in side], axis=0)) for side in (then, now))):
        return True
    hashes, sketch = _row_hashes(experiment), np.array(fingerprint["sketch"], dtype=np.uint64)
    if len(sketch) < _SKETCHED_ROWS or (found := np.isin(sketch, hashes).mean()) < 0.1:
        return False
    # Where different people have equal rows, so do people of two different samples.
    repeated = 1 - len(np.unique(hashes)) / experiment.rows
    return bool(found > 0.1 + 4 * repeated)


def _slices(experiment: CompressedLog) -> list[Signature]:
    buckets = experiment.buckets
    sums = signature_sums(experiment, buckets.slice_of(experiment.cells.bucket), len(buckets.edges))
    return [Signature.of(experiment, row) for row in sums if row.any()]


def _row_hashes(experiment: CompressedLog) -> Hashes:
    """Of the rows that are cells of their own. A level's code depends on the other levels, so
    categories are left out."""
    cells, categories = experiment.cells, experiment.schema.categorical
    numbers = [place for place in range(cells.features.shape[1]) if place not in categories]
    columns = [cells.features[:, place] for place in numbers[:_SKETCHED_FEATURES]]
    hashes: Hashes = hash_rows([cells.mean, *columns], len(cells))[cells.count == 1]
    hashes >>= np.uint64(24)
    return hashes
