"""The units that were randomized: people, or clusters. Tests count these, never rows."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from liftgate.core.arrays import Floats, Hashes, Integers, sum_by
from liftgate.core.groups import cross_sums, distinct, hash_rows
from liftgate.experiment import CompressedLog
from liftgate.validation.tables import numbered

# A name that fewer people share could point to one of them.
FEWEST_NAMED = 10
# A block this large shows its own shares, so that a wrong declaration fails one check only.
_FEWEST_COUNTED = 100


@dataclass(frozen=True, eq=False)
class Units:
    """Everybody who was given an arm, with or without an outcome.

    An entry is a unit in one wave, or a cell of independent people. A block is a wave's entries
    with the same probabilities. In a log of one wave, the strata stand in for waves.
    """

    experiment: CompressedLog
    arm: Integers
    block: Integers
    count: Floats
    propensity: Floats
    # 0 for independent people, and None if all are.
    unit: Hashes | None
    block_design: Integers
    block_wave: Integers
    # The entry of each cell and its people, where entries join several cells or people.
    members: tuple[Integers, Floats] | None = None

    @classmethod
    def of(cls, experiment: CompressedLog) -> "Units":
        arm, count, design = (joined(experiment, name) for name in ("arm", "count", "design"))
        wave = joined(experiment, "stratum" if _strata_stand_in(experiment) else "wave")
        propensity = experiment.propensity
        if (lost := experiment.lost) is not None:
            propensity = np.append(propensity, replace(experiment, cells=lost).propensity)
        designs = len(experiment.design.probabilities)
        keys, block = numbered(wave.astype(np.int64) * designs + design if wave.any() else design)
        block_wave, block_design = np.divmod(keys, designs)
        # Within a matched pair, people were randomized one by one.
        alone = experiment.cells.unit is None or experiment.audit.strata_are_blocks
        unit = None if alone else joined(experiment, "unit")
        cells = cls(experiment, arm, block, count, propensity, unit, block_design, block_wave)
        return cells if unit is None else cells._merged(hash_rows([unit, block, arm], len(arm)))

    def over_waves(self) -> "Units":
        """Each unit as one entry, with the arm and the probabilities of its first wave."""
        merged = self if self.unit is None else self._merged(self.unit)
        return replace(merged, block_wave=np.zeros_like(self.block_wave))

    def _merged(self, keys: Hashes) -> "Units":
        """The entries of a unit that have equal keys as one, which is like the earliest of them."""
        assert self.unit is not None
        known, alone = np.flatnonzero(self.unit), np.flatnonzero(self.unit == 0)
        known = known[np.argsort(self.block[known], kind="stable")]
        first, group = distinct(keys[known])
        if len(first) == self.count[known].sum():
            return self
        kept, entry = np.append(known[first], alone), np.empty(len(keys), dtype=np.intp)
        entry[known], entry[alone] = group, np.arange(len(first), len(kept))
        cell_entry, people = self.members or (slice(None), self.count)
        return replace(
            self,
            arm=self.arm[kept],
            block=self.block[kept],
            count=np.append(np.ones(len(first)), self.count[alone]),
            propensity=self.propensity[kept],
            unit=self.unit[kept],
            members=(entry[cell_entry], people),
        )

    @cached_property
    def sizes(self) -> Floats:
        """Blocks × arms."""
        shape = (len(self.block_design), len(self.experiment.arms))
        return cross_sums(self.block, self.arm, self.count, shape)

    @cached_property
    def probabilities(self) -> Floats:
        """Blocks × arms, by the design. NaN where only the taken arm's probability was logged."""
        return self.experiment.design.probabilities[self.block_design]

    @cached_property
    def shares(self) -> Floats:
        """Blocks × arms: the counted shares where they can be trusted, and else the design's."""
        people = self.sizes.sum(axis=1, keepdims=True)
        observed = self.experiment.design.observed[self.block_design, None]
        counted = self.sizes / np.maximum(people, 1)
        return np.where(observed | (people >= _FEWEST_COUNTED), counted, self.probabilities)

    @property
    def noun(self) -> str:
        return "clusters" if self.experiment.settings.cluster else "people"

    @property
    def rows_each(self) -> Floats | None:
        """The rows of each unit, unless all have one."""
        return None if self.members is None else sum_by(*self.members) / self.count

    def average(self, values: NDArray[Any]) -> NDArray[np.float32]:
        """Each entry's mean of the known `values` of its cells, which are in `joined` order."""
        if self.members is None:
            return values.astype(np.float32, copy=False)
        entry, people = self.members
        known = np.isfinite(values)
        totals = sum_by(entry, np.where(known, values, 0) * people)
        with np.errstate(invalid="ignore"):
            # Single precision ties the means that differ only in the order of their terms.
            return (totals / sum_by(entry, known * people)).astype(np.float32)


def wave_names(experiment: CompressedLog) -> tuple[str, ...]:
    """The names of what `Units` takes for waves."""
    return experiment.strata if _strata_stand_in(experiment) else experiment.waves


def _strata_stand_in(experiment: CompressedLog) -> bool:
    return len(experiment.waves) == 1 and not experiment.audit.strata_are_blocks


def in_wave(experiment: CompressedLog, wave: int, people: float) -> str:
    """Words that name a wave of this many people, if there are several."""
    names = wave_names(experiment)
    if len(names) < 2:
        return ""
    kind = "stratum" if names == experiment.strata else "period"
    return f" in {kind} {names[wave]!r}" if people >= FEWEST_NAMED else f" in a small {kind}"


def joined(experiment: CompressedLog, name: str, *place: int) -> NDArray[Any]:
    """A column of the cells with an outcome, followed by those without."""
    parts = [part for part in (experiment.cells, experiment.lost) if part is not None]
    columns = [getattr(part, name)[:, *place] for part in parts]
    return np.concatenate(columns) if len(columns) > 1 else np.asarray(columns[0])
