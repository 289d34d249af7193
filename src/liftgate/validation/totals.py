"""The counts that the checks take from every row. They add up over partitions."""

from dataclasses import dataclass

import numpy as np

from liftgate.core.arrays import Flags, Floats, Integers, sum_by
from liftgate.core.groups import cross_sums, distinct, hash_rows
from liftgate.experiment import Cells, CompressedLog
from liftgate.validation.units import Units, wave_names


@dataclass(frozen=True, eq=False)
class LogTotals:
    # Waves × arms: the rows with an outcome.
    rows_by_wave: Floats
    # The sums of their inverse-propensity weights and of the squares, for each arm in each wave,
    # and in each row of the design.
    weights_by_wave: Floats
    weights_by_design: Floats
    # Waves × arms: the rows without an outcome.
    lost: Floats
    # For each outcome, two tables of waves × arms: bounds on the weights of the rows not 0.
    responses: dict[str, Floats]
    # By arm: the outcome's sum and weighted sum, and the rows that differ from the usual outcome.
    outcome: Floats
    weighted_outcome: Floats
    unusual: Floats
    # By arm, the rows that got it against `data.eligible`.
    forbidden: Floats
    # The rows whose arm had a probability of 0, above 1, or none.
    impossible: float
    # Waves × features.
    missing: Floats
    infinite: Floats
    # Rows of the design × arms: the independent draws.
    draws: Floats
    # By arm, the clusters that ever had it.
    clusters: Floats
    # Waves × arms, where the design declares the probabilities: the units, their expected number,
    # and its variance.
    found: Floats
    expected: Floats
    variance: Floats

    @property
    def rows(self) -> Floats:
        """By arm."""
        rows: Floats = self.rows_by_wave.sum(axis=0)
        return rows


def count(partition: CompressedLog, usual: float) -> LogTotals:
    """The totals of one partition. `usual` is the commonest outcome."""
    cells, lost, units = partition.cells, partition.lost, Units.of(partition)
    arms, waves = len(partition.arms), len(partition.waves)
    designs, propensity = len(partition.design.probabilities), partition.propensity
    weight = 1 / np.where(propensity > 0, propensity, np.inf)

    def by_wave(values: Floats, of: Cells = cells) -> Floats:
        return cross_sums(of.wave, of.arm, values, (waves, arms))

    def by_design(values: Floats) -> Floats:
        return cross_sums(cells.design, cells.arm, values, (designs, arms))

    def by_arm(values: Floats) -> Floats:
        return sum_by(cells.arm, values, arms)

    def responses(view: CompressedLog) -> Floats:
        least = _differing(view.cells, 0.0)
        most = least if view.binary else cells.count * (least > 0)
        return np.stack([by_wave(weight * least), by_wave(weight * most)])

    weights = cells.count * weight, cells.count * weight**2
    views = map(partition.of_outcome, (partition.settings.outcome, *partition.outcomes))
    barred = np.zeros(len(cells), dtype=bool)
    if (eligible := partition.eligible) is not None:
        barred = ~eligible[np.arange(len(cells)), cells.arm]
    drawn = units.over_waves() if partition.audit.arms_are_kept else units
    declared = is_declared(partition)[units.block_design, None]
    shares = np.where(declared, units.probabilities, 0)
    # Somebody in an impossible arm is for other checks to name.
    found = units.sizes * (shares > 0)
    expected = found.sum(axis=1, keepdims=True) * shares
    missing, infinite = _gaps(cells, waves)

    def of_blocks(table: Floats) -> Floats:
        return _sum_rows(units.block_wave, table, len(wave_names(partition)))

    return LogTotals(
        rows_by_wave=by_wave(cells.count),
        weights_by_wave=np.stack([by_wave(each) for each in weights]),
        weights_by_design=np.stack([by_design(each) for each in weights]),
        lost=np.zeros((waves, arms)) if lost is None else by_wave(lost.count, lost),
        responses={view.settings.outcome: responses(view) for view in views},
        outcome=by_arm(cells.count * cells.mean),
        weighted_outcome=by_arm(weights[0] * cells.mean),
        unusual=by_arm(_differing(cells, usual)),
        forbidden=by_arm(cells.count * barred),
        impossible=float(cells.count[~((propensity > 0) & (propensity <= 1) | barred)].sum()),
        missing=missing,
        infinite=infinite,
        draws=_sum_rows(drawn.block_design, drawn.sizes, designs),
        clusters=_clusters(units),
        found=of_blocks(found),
        expected=of_blocks(expected),
        variance=of_blocks(expected * (1 - shares)),
    )


def effective_rows(weights: Floats, squares: Floats) -> Floats:
    """The equally weighted rows that would be as precise (Kish)."""
    return weights**2 / np.maximum(squares, 1e-300)


def is_declared(experiment: CompressedLog) -> Flags:
    """The rows of the design that state every arm's probability."""
    design = experiment.design
    return np.asarray(~design.observed & ~np.isnan(design.probabilities).any(axis=1))


def _clusters(units: Units) -> Floats:
    arms = len(units.experiment.arms)
    if units.unit is None or not units.experiment.settings.cluster:
        return np.zeros(arms)
    first = distinct(hash_rows([units.unit, units.arm], len(units.arm)))[0]
    return sum_by(units.arm[first], units.count[first], arms)


def _sum_rows(group: Integers, table: Floats, groups: int) -> Floats:
    return np.column_stack([sum_by(group, column, groups) for column in table.T])


def _gaps(cells: Cells, waves: int) -> Floats:
    """Two tables of waves × features: the people whose value is missing, and infinite."""
    gaps = np.zeros((2, waves, cells.features.shape[1]))
    with np.errstate(all="ignore"):
        suspects = np.flatnonzero(~np.isfinite(np.einsum("cf->f", cells.features)))
    for place in suspects:
        values = cells.features[:, place]
        for table, which in zip(gaps, (np.isnan(values), np.isinf(values)), strict=True):
            table[:, place] = sum_by(cells.wave[which], cells.count[which], waves)
    return gaps


def _differing(cells: Cells, usual: float) -> Floats:
    """For each cell, the fewest people whose outcome must differ from `usual`, by Cauchy and
    Schwarz. That is their very number where they all have one outcome."""
    people: Floats = (cells.mean != usual) * cells.count
    mixed = np.flatnonzero(cells.squares)
    with np.errstate(invalid="ignore"):
        distance = cells.count[mixed] * (cells.mean[mixed] - usual) ** 2
        fewest = np.nan_to_num(cells.count[mixed] * distance / (distance + cells.squares[mixed]))
    people[mixed] = np.maximum(np.ceil(fewest - 1e-6), 1)
    return people
