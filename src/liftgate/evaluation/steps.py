"""Rows in steps, and for each step the policy that was trained on the steps before it.

Rows come in blocks: first by the run that first read them, then by their random slice. A step is
a run of blocks. Where steps begin depends only on the blocks up to there, so a log that grows
keeps its earlier steps, and their policies need not be fitted again.
"""

import shutil
from collections.abc import Callable, Iterator
from dataclasses import asdict, dataclass
from functools import cached_property, partial
from pathlib import Path

import numpy as np

from liftgate.core.arrays import Flags, Floats, Integers
from liftgate.core.errors import NotEstimableError
from liftgate.core.groups import cross_sums
from liftgate.core.progress import track
from liftgate.core.storage import read_json, write_json
from liftgate.core.workers import THIS_PROCESS, Workers
from liftgate.decision import PricedModel
from liftgate.estimation.fingerprint import Signature, signature_sums
from liftgate.experiment import CompressedLog

FORMAT = 1
_INDEX = "steps.json"
# From here on two steps are enough, and a step's policy learns from a sample of the cells.
PLENTIFUL_ROWS = 1_000_000
MOST_TRAINING_CELLS = 2_000_000
# How far the training rows must have grown for a new step: in the first experiment, at a later
# run's rows (whose policy that run has fitted already), and within such rows.
_FIRST_GROWTH, _GROWTH_BETWEEN_RUNS, _GROWTH_WITHIN_RUNS = 1.1, 1.2, 1.45
_FEWEST_ROWS_PER_ARM = 5


@dataclass(frozen=True, eq=False)
class Step:
    """A policy, and the rows that it was trained on."""

    trained_on: Signature
    policy: PricedModel


@dataclass(frozen=True, eq=False)
class StepPolicies:
    """What a version keeps: each step's policy, and last the one trained on all its rows."""

    # A hash of the settings and the code that trained them.
    recipe: str
    # The id or cluster that dealt people into buckets, if any.
    dealt_by: str | None
    steps: tuple[Step, ...]

    def save(self, folder: Path) -> None:
        shutil.rmtree(folder, ignore_errors=True)
        for number, step in enumerate(self.steps):
            step.policy.save(folder / str(number))
        signatures = [asdict(step.trained_on) for step in self.steps]
        content = {"recipe": self.recipe, "dealt_by": self.dealt_by, "steps": signatures}
        write_json(folder / _INDEX, {"format": FORMAT, **content})

    @classmethod
    def load(cls, folder: Path) -> "StepPolicies":
        stored = read_json(folder / _INDEX, FORMAT)
        steps = (
            Step(Signature.from_json(signature), PricedModel.load(folder / str(number)))
            for number, signature in enumerate(stored["steps"])
        )
        return cls(stored["recipe"], stored["dealt_by"], tuple(steps))


def block_of(experiment: CompressedLog) -> Integers:
    buckets, arrival = experiment.buckets, experiment.arrival.astype(np.int32)
    slices = buckets.slice_of(np.arange(buckets.size, dtype=np.int32))
    return arrival * len(buckets.edges) + slices.take(experiment.cells.bucket)


def _block_sums(partition: CompressedLog) -> dict[int, Floats]:
    """For each block that holds anybody: its people by arm, and then its `signature_sums`."""
    cells, arms, block = partition.cells, len(partition.arms), block_of(partition)
    blocks = int(block.max(initial=0)) + 1
    people = cross_sums(block, cells.arm, cells.count, (blocks, arms))
    sums = np.column_stack([people, signature_sums(partition, block, blocks)])
    return {int(place): sums[place] for place in np.flatnonzero(people.any(axis=1))}


def _in_blocks(blocks: Flags, partition: CompressedLog) -> Flags:
    return blocks.take(block_of(partition))


@dataclass(frozen=True, eq=False)
class Blocks:
    """An experiment's cells by arrival and slice. A set of blocks is a flag for each."""

    experiment: CompressedLog
    workers: Workers = THIS_PROCESS

    @cached_property
    def sample(self) -> CompressedLog:
        return self.experiment.sample()

    @cached_property
    def _table(self) -> Floats:
        sums = self.experiment.sum(_block_sums, self.workers)
        slices, last = len(self.experiment.buckets.edges), max(sums)
        table = np.zeros(((last // slices + 1) * slices, len(sums[last])))
        table[list(sums)] = list(sums.values())
        return table

    @property
    def shape(self) -> tuple[int, int]:
        slices = len(self.experiment.buckets.edges)
        return len(self._table) // slices, slices

    @property
    def people(self) -> Floats:
        """Blocks × arms."""
        return self._table[:, : len(self.experiment.arms)]

    @property
    def _sums(self) -> Floats:
        return self._table[:, len(self.experiment.arms) :]

    def is_vast(self, blocks: Flags) -> bool:
        """Whether these hold very many people, who hardly pool."""
        hardly_pools = self.sample.rows < 2 * len(self.sample.cells)
        return bool(hardly_pools and self.people[blocks].sum() > MOST_TRAINING_CELLS)

    def rows_of(self, blocks: Flags) -> CompressedLog:
        return self.experiment.filter(partial(_in_blocks, blocks))

    def signature(self, blocks: Flags) -> Signature:
        return Signature.of(self.experiment, self._sums[blocks].sum(axis=0))

    def before(self, block: int) -> Flags:
        return np.arange(len(self.people)) < block

    @property
    def training(self) -> Flags:
        """The blocks behind the final policy: all, or all but a locked holdout."""
        holdout = self.experiment.settings.holdout
        edges = np.tile(self.experiment.buckets.edges, self.shape[0])
        return edges > (holdout or 0.0)

    def possible_training_sets(self) -> Iterator[Flags]:
        """Each set that an earlier run may have trained on, with or without a locked holdout."""
        arrival, place = np.divmod(np.arange(len(self.people)), self.shape[1])
        for block in np.flatnonzero(self.people.any(axis=1)):
            yield self.before(int(block) + 1)
            if arrival[block] and place[block] < self.shape[1] - 1:
                yield (arrival <= arrival[block]) & (place <= place[block])

    def step_starts(self) -> list[int]:
        """The first block of each step but the very first, which only trains."""
        buckets, sizes = self.experiment.buckets, self.people.sum(axis=1)
        before = np.cumsum(self.people, axis=0) - self.people
        through = np.cumsum(sizes.reshape(self.shape).sum(axis=1))
        filled = np.flatnonzero(sizes)
        arrivals = filled // self.shape[1]
        # A step waits for a few rows of each arm that was open from the start.
        needed = (
            self.people.reshape(*self.shape, -1)[arrivals[0]].sum(axis=0) >= _FEWEST_ROWS_PER_ARM
        )
        needed[0] = True
        starts, trained = [], 0.0
        for block, arrival, previous in zip(filled[1:], arrivals[1:], arrivals, strict=False):
            if arrival > previous:
                # The latest rows, and any large lot, are judged by the policy of the run before.
                is_large = through[arrival] >= _GROWTH_WITHIN_RUNS * through[previous]
                growth = 1.0 if is_large or arrival == arrivals[-1] else _GROWTH_BETWEEN_RUNS
            elif (
                through[arrival] < PLENTIFUL_ROWS
                or buckets.edges[block % self.shape[1]] == buckets.holdout
            ):
                growth = _FIRST_GROWTH if arrival == arrivals[0] else _GROWTH_WITHIN_RUNS
            else:
                continue
            people = before[block]
            if people.sum() >= growth * trained and people[needed].min() >= _FEWEST_ROWS_PER_ARM:
                starts.append(int(block))
                trained = people.sum()
        return starts


@dataclass(frozen=True, eq=False)
class Steps:
    """Which policy may judge each block of an experiment."""

    policies: StepPolicies
    # Each block's place in `policies.steps`, or -1 where it only trains.
    of_block: Integers

    @property
    def trained(self) -> PricedModel:
        return self.policies.steps[-1].policy

    @property
    def judged(self) -> Flags:
        """The blocks that some step's policy never saw."""
        return self.of_block >= 0

    @property
    def judges(self) -> list[tuple[PricedModel, Flags]]:
        """Each policy that judges anybody, with its blocks."""
        places = np.unique(self.of_block[self.judged])
        return [(self.policies.steps[place].policy, self.of_block == place) for place in places]


def training_rows(experiment: CompressedLog) -> CompressedLog:
    """What the final policy learns from."""
    return experiment if experiment.settings.holdout is None else experiment.split()[0]


def fit_steps(
    blocks: Blocks,
    final: PricedModel,
    fit: Callable[[CompressedLog], PricedModel],
    recipe: str,
    earlier: StepPolicies | None = None,
) -> Steps:
    """`final` was fitted on `training_rows`. Policies in `earlier` are used again if they fit."""
    experiment, settings = blocks.experiment, blocks.experiment.settings
    known = earlier.steps if earlier is not None and earlier.recipe == recipe else ()
    of_block = np.full(len(blocks.people), -1, dtype=np.int16)
    steps: list[Step] = []
    if settings.holdout is not None:
        of_block[~blocks.training] = 0
    starts = blocks.step_starts() if settings.holdout is None else []
    for start in track(starts, "Steps fitted", len(starts)):
        earlier_rows = blocks.before(start)
        signature = blocks.signature(earlier_rows)
        step = next((step for step in known if step.trained_on.same_rows(signature)), None)
        try:
            step = step or Step(
                signature, fit(blocks.rows_of(earlier_rows).sample(MOST_TRAINING_CELLS))
            )
        except NotEstimableError:
            # Too few rows so far: the step before goes on, or these rows only train.
            continue
        of_block[start:] = len(steps)
        steps.append(step)
    if (of_block[blocks.people.any(axis=1)] < 0).all():
        raise NotEstimableError(
            f"Not estimable: {experiment.rows:,} rows are too few to train on some and judge the "
            "policy on others. Collect more rows, or keep fewer arms with data.arms."
        )
    steps.append(Step(blocks.signature(blocks.training), final))
    return Steps(StepPolicies(recipe, settings.unit_name, tuple(steps)), of_block)


def fair_steps(policies: StepPolicies, blocks: Blocks) -> Steps:
    """Another run's policies on today's rows: each block gets the last one that never saw it.

    A policy counts only if its very training rows are found, in the buckets that they had then.
    """
    settings = blocks.experiment.settings
    dealt_by = settings.unit_name
    by_id = dealt_by is not None and dealt_by == policies.dealt_by
    sets = [(rows, blocks.signature(rows)) for rows in blocks.possible_training_sets()]
    of_block = np.full(len(blocks.people), -1, dtype=np.int16)
    for place, step in enumerate(policies.steps):
        found = [rows for rows, today in sets if step.trained_on.same_people(today, by_id)]
        if found:
            of_block[~np.any(found, axis=0)] = place
    return Steps(policies, of_block)
