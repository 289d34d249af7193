"""Each arm's average effect, as a difference in weighted means within the design's strata.

An arm is compared with control only among the people who could have got either, so one that
joined in a good wave gets no credit for the wave.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from liftgate.core.arrays import Flags, Floats, Integers, ratio, sum_by
from liftgate.core.estimate import Estimate
from liftgate.experiment import CompressedLog


def offered(experiment: CompressedLog) -> Flags:
    """Design rows × arms: whether both the arm and control were possible, as far as is known."""
    possible: Flags = experiment.design.probabilities != 0
    return possible & possible[:, :1]


@dataclass(frozen=True, eq=False)
class AverageEffects:
    """In a simple design these are plain differences in means, with Welch's standard error, or
    the same summed over clusters. Arrays have one entry per arm, and NaN where there is none."""

    experiment: CompressedLog
    # False to ignore the probabilities that another system logged.
    is_weighted: bool = True

    @cached_property
    def values(self) -> Floats:
        effects: Floats = self._side_means[0] - self._side_means[1]
        return effects

    @property
    def stabilised(self) -> Floats:
        """For choosing an arm, never for proof. A bandit's rare arms have huge weights, so one of
        them often leads by luck. Each effect is moved toward the unweighted one, by at most its
        standard error, which bounds the bias."""
        if self.experiment.cells.logged_propensity is None:
            return self.values
        errors = np.nan_to_num(np.sqrt(self._variances()))
        shift = replace(self, is_weighted=False).values - self.values
        return self.values + np.clip(shift, -errors, errors)

    @property
    def means(self) -> Floats:
        """Each arm's mean outcome, weighted so that the means differ by `values`."""
        cells, weight = self.experiment.cells, self._weight * (self.experiment.cells.arm == 0)
        people = cells.count @ weight
        return self.values + ((cells.count * weight) @ cells.mean / people if people else np.nan)

    @cached_property
    def estimates(self) -> list[Estimate | None]:
        """None for control, and where a side has under two units or no outcome varies."""
        errors = np.sqrt(self._variances())
        varies = np.abs(self.values) + errors > 1e-12 * self.experiment.outcome_spread
        return [
            Estimate.normal(value, error) if arm and varies[arm] else None
            for arm, (value, error) in enumerate(zip(self.values, errors, strict=True))
        ]

    @cached_property
    def _counted(self) -> tuple[Floats, Flags]:
        """The arms' shares in each design row, and the rows that hold every arm they offered."""
        design = self.experiment.design
        shares, _ = design.counted(self.experiment.cells)
        whole = ~np.isnan(design.probabilities) & ((shares > 0) | (design.probabilities == 0))
        return shares, np.asarray(whole.all(axis=1))

    @cached_property
    def _weight(self) -> Floats:
        # Counted shares stay right where declared ones are not.
        cells, (shares, whole) = self.experiment.cells, self._counted
        counted = shares.take(self._place)
        logged = self.experiment.propensity if self.is_weighted else 1.0
        return 1 / np.where(whole[cells.design], counted, logged)

    @cached_property
    def _place(self) -> Integers:
        cells = self.experiment.cells
        return cells.design.astype(np.int64) * len(self.experiment.arms) + cells.arm

    @cached_property
    def _centred(self) -> Floats:
        """Differences between strata cancel from every effect, so they add no error either."""
        cells, whole = self.experiment.cells, self._counted[1]
        own = cells.mean - self.experiment.outcome_mean
        people, totals = (sum_by(cells.design, cells.count * each, len(whole)) for each in (1, own))
        return own - (ratio(totals, people) * whole)[cells.design]

    def _sums(self, values: Floats) -> Floats:
        """Two rows: for each arm, the sum over its people and over the controls beside them."""
        both = offered(self.experiment)
        by_design = sum_by(self._place, values, both.size).reshape(both.shape)
        return np.stack([(both * side).sum(axis=0) for side in (by_design, by_design[:, :1])])

    @cached_property
    def _side_weights(self) -> Floats:
        totals = self._sums(self.experiment.cells.count * self._weight)
        return np.where(totals > 0, totals, np.nan)

    @cached_property
    def _side_means(self) -> Floats:
        totals = self._sums(self.experiment.cells.count * self._weight * self._centred)
        return totals / self._side_weights

    def _variances(self) -> Floats:
        experiment, centred, means = self.experiment, self._centred, self._side_means
        cells, squared = experiment.cells, self._weight**2
        if (unit := experiment.unit_of_cell) is not None:
            treatments = range(1, len(experiment.arms))
            return np.array([0.0, *(self._clustered(arm, unit) for arm in treatments)])
        variation = (
            self._sums(squared * (cells.count * centred**2 + cells.squares))
            - 2 * means * self._sums(squared * cells.count * centred)
            + means**2 * self._sums(squared * cells.count)
        )
        correction = _bessel(self._sums(cells.count))
        variances: Floats = (correction * variation.clip(min=0) / self._side_weights**2).sum(axis=0)
        return variances

    def _clustered(self, arm: int, unit: Integers) -> float:
        cells, per_person = self.experiment.cells, np.zeros((2, len(unit)))
        both = offered(self.experiment)[cells.design, arm]
        for side, (taken, sign) in enumerate(((arm, 1), (0, -1))):
            own = both & (cells.arm == taken)
            alone = own & cells.independent
            units = np.count_nonzero(np.bincount(unit[own & ~alone])) + cells.count[alone].sum()
            scale = sign * np.sqrt(_bessel(np.array(units))) / self._side_weights[side, arm]
            per_person[0, own] = scale * self._weight[own]
            per_person[1, own] = self._centred[own] - self._side_means[side, arm]
        weight, distance = per_person
        squares = weight**2 * (cells.count * distance**2 + cells.squares)
        return self.experiment.unit_squares(cells.count * weight * distance, squares)


def _bessel(units: Floats) -> Floats:
    return np.where(units > 1, units / np.maximum(units - 1, 1), np.nan)
