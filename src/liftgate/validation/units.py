"""The units that were randomized: people, or clusters. Tests count these, never rows."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from liftgate.core.arrays import Flags, Floats, Hashes, Integers, sum_by
from liftgate.core.groups import distinct, hash_rows
from liftgate.experiment import Cells, Experiment
from liftgate.validation.cross_tables import cross_sums, numbered

# A name that fewer people share could point to one of them.
FEWEST_NAMED = 10
# Of a category, clusters are compared on their share of this many of the commonest levels.
_CLUSTER_LEVELS = 6
# Standard errors by which returning units keep their arm more often than a new draw would.
_KEPT_BEYOND_CHANCE = 3.0


@dataclass(frozen=True, eq=False)
class Covariate:
    """One value per entry of `Units`. NaN is missing; with `levels`, values are positions."""

    label: str
    values: NDArray[np.floating[Any]]
    levels: tuple[str, ...] | None = None


@dataclass(frozen=True, eq=False)
class Units:
    """Everybody who was given an arm, with or without an outcome. An entry is a unit in one wave,
    or a cell of independent people. A block is a wave's entries with the same probabilities."""

    experiment: Experiment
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
    # Each unit is one entry, in the block of its first wave.
    over_waves: bool = False

    @classmethod
    def of(cls, experiment: Experiment) -> "Units":
        arm, count = _joined(experiment, "arm"), _joined(experiment, "count")
        # Where there is no order of time, strata are tested one by one as waves would be.
        wave = _joined(experiment, "wave" if len(experiment.waves) > 1 else "stratum")
        design = _joined(experiment, "design")
        propensity = experiment.propensity
        if (lost := experiment.lost) is not None:
            propensity = np.append(propensity, replace(experiment, cells=lost).propensity)
        designs = len(experiment.design.probabilities)
        keys, block = numbered(wave.astype(np.int64) * designs + design if wave.any() else design)
        block_wave, block_design = np.divmod(keys, designs)
        unit = None if experiment.cells.unit is None else _joined(experiment, "unit")
        cells = cls(experiment, arm, block, count, propensity, unit, block_design, block_wave)
        return cells if unit is None else cells._merged(hash_rows([unit, block, arm], len(arm)))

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
    def keep_their_arm(self) -> bool:
        """Whether some units were randomized once for several waves, as a standing holdout is."""
        if self.unit is None:
            return False
        known = np.flatnonzero(self.unit)
        order = known[np.lexsort((self.block[known], self.unit[known]))]
        returns = self.unit[order[1:]] == self.unit[order[:-1]]
        earlier, later = order[:-1][returns], order[1:][returns]
        same = self.arm[earlier] == self.arm[later]
        if same.all():
            return bool(len(same))
        # Under a new draw, each term has a mean of 0.
        excess = same / np.nan_to_num(self.propensity[later], nan=1).clip(min=1e-3) - 1
        return bool(excess.sum() > _KEPT_BEYOND_CHANCE * np.sqrt(excess @ excess))

    @cached_property
    def independent(self) -> "Units":
        """These units so that no two entries share a draw, and all waves can be added up."""
        if self.unit is None or not self.keep_their_arm:
            return self
        return replace(self._merged(self.unit), over_waves=True)

    @cached_property
    def sizes(self) -> Floats:
        """Blocks × arms."""
        shape = (len(self.block_design), len(self.experiment.arms))
        return cross_sums(self.block, self.arm, self.count, shape)

    @property
    def noun(self) -> str:
        return "clusters" if self.experiment.settings.cluster else "people"

    @cached_property
    def probabilities(self) -> Floats:
        """Blocks × arms; NaN where only the taken arm's probability was logged."""
        return self.experiment.design.probabilities[self.block_design]

    @property
    def observed(self) -> Flags:
        """Blocks whose shares were counted rather than declared."""
        return self.experiment.design.observed[self.block_design]

    def place(self, block: int) -> str:
        """Words that say where a block is, if there are several."""
        wave = self.block_wave[block]
        words = self.in_wave(int(wave))
        if (self.block_wave == wave).sum() > 1:
            words += " among rows with the same probabilities"
        return words

    def in_wave(self, wave: int) -> str:
        return in_wave(self.experiment, wave, self.sizes[self.block_wave == wave].sum())

    def covariates(self, place: int) -> Iterator[Covariate]:
        """What arms are compared on, for one feature."""
        feature = self.experiment.schema.features[place]
        columns = [part.features[:, place] for part in _parts(self.experiment)]
        values = np.concatenate(columns) if len(columns) > 1 else columns[0]
        label = repr(feature.name)
        if self.members is None:
            yield Covariate(label, values, feature.levels if feature.kind == "category" else None)
            return
        missing = np.isnan(values)
        if missing.any():
            yield Covariate(f"the missing share of {label}", self._average(missing))
        if feature.kind != "category":
            yield Covariate(label, self._average(values))
            return
        entry, people = self.members
        last_level = np.full(len(self.arm), np.nan, dtype=values.dtype)
        np.fmax.at(last_level, entry, values)
        yield Covariate(label, last_level, feature.levels)
        sizes = sum_by(values[~missing].astype(np.intp), people[~missing])
        for level in np.argsort(-sizes, kind="stable")[:_CLUSTER_LEVELS]:
            yield Covariate(f"the share of one level of {label}", self._average(values == level))

    def share_lost(self) -> Covariate:
        """The share of each entry that has no outcome."""
        cells = sum(len(part) for part in _parts(self.experiment))
        lost = np.arange(cells) >= len(self.experiment.cells)
        shares = lost.astype(np.float32) if self.members is None else self._average(lost)
        return Covariate("missing outcomes", shares)

    @property
    def rows_each(self) -> Floats | None:
        """The rows of each unit, unless all have one."""
        return None if self.members is None else sum_by(*self.members) / self.count

    def _average(self, values: NDArray[Any]) -> NDArray[np.float32]:
        assert self.members is not None
        entry, people = self.members
        known = np.isfinite(values)
        totals = sum_by(entry, np.where(known, values, 0) * people)
        with np.errstate(invalid="ignore"):
            # Single precision ties the means that differ only in the order of their terms.
            return (totals / sum_by(entry, known * people)).astype(np.float32)


def in_wave(experiment: Experiment, wave: int, people: float) -> str:
    """Words that name a wave of this many people, if there are several."""
    names = experiment.waves if len(experiment.waves) > 1 else experiment.strata
    if len(names) < 2:
        return ""
    kind = "stratum" if names == experiment.strata else "period"
    return f" in {kind} {names[wave]!r}" if people >= FEWEST_NAMED else f" in a small {kind}"


def _parts(experiment: Experiment) -> list[Cells]:
    return [part for part in (experiment.cells, experiment.lost) if part is not None]


def _joined(experiment: Experiment, name: str) -> NDArray[Any]:
    columns = [getattr(part, name) for part in _parts(experiment)]
    return np.concatenate(columns) if len(columns) > 1 else np.asarray(columns[0])
