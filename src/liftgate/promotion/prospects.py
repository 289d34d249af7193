"""What the gate would see in a test that has not been run, going by the people of the log."""

from dataclasses import dataclass
from functools import cached_property, partial
from math import sqrt

import numpy as np

from liftgate.core.arrays import Floats, ratio
from liftgate.core.errors import SettingsError
from liftgate.decision import Allocation, Economics, Prices
from liftgate.decision.averages import untargeted_problem
from liftgate.estimation.doubly_robust import DoublyRobustScores
from liftgate.estimation.intervals import Contrast, Increment
from liftgate.evaluation.evidence import Evidence
from liftgate.evaluation.partitions import Partition
from liftgate.evaluation.value import part_of
from liftgate.experiment import CompressedLog
from liftgate.promotion.rivals import Rival

# An arm is the one in use if the rival already gives it to this share of those who could get it.
_IN_USE = 0.5
_ROUNDING = 1e-9


@dataclass(frozen=True, eq=False)
class Outlook:
    """Each fixed arm against the rival, on the people of the log. Tables are cells × arms."""

    dr_scores: DoublyRobustScores
    economics: Economics
    rival: Allocation

    @classmethod
    def of(cls, partition: Partition, rival: Rival) -> "Outlook":
        """On cells that are fair to the rival. Among its training rows a champion has picked the
        lucky ones, which overstates both its gain and the noise, so those are a last resort."""
        dr_scores, economics = partition.dr_scores, partition.trained.economics
        if not (cells := rival.fair.take(partition.block)).any():
            return cls(dr_scores, economics, rival.allocator(dr_scores.experiment))
        return cls(dr_scores.filter(cells), economics, part_of(rival.allocate(partition), cells))

    @property
    def experiment(self) -> CompressedLog:
        return self.dr_scores.experiment

    def _mean(self, table: Floats) -> Floats:
        count = self.experiment.cells.count
        means: Floats = count @ table / self.experiment.rows if len(table) > 1 else table[0]
        return means

    @cached_property
    def _prices(self) -> Prices:
        return self.economics.prices(self.experiment)

    @cached_property
    def _outcomes(self) -> Floats:
        return self.dr_scores.baseline[:, None] + self.dr_scores.matrix()

    @cached_property
    def _treated(self) -> Floats:
        """The share of each cell that each fixed arm takes out of control, within the limits."""
        problem = untargeted_problem(self.economics, self.experiment)
        reach = problem.reach()
        treated: Floats = problem.allowed * reach * (np.arange(len(reach)) > 0)
        return treated

    def likeliest_arm(self) -> int:
        """The treatment that has earned most, of those not in use. Failing that, control."""
        money = self._prices.worth * self._outcomes - self._prices.cost
        gains = self._mean(self._treated * (money - money[:, :1]))
        shared = self._mean(np.minimum(self._treated, self.rival.shares))
        is_new = shared < _IN_USE * self._mean(self._treated)
        if not self._treated.any():
            raise SettingsError("The limits give every arm but control to nobody. Loosen them.")
        return int(np.argmax(np.where(is_new, gains, -np.inf)))

    @cached_property
    def test_shares(self) -> Floats:
        """Square-root allocation, which minimises the sum of the comparisons' variances. An arm
        that k others are compared with gets √k times the share of each."""
        treated, rival = self._treated, self.rival.shares
        parts = np.tile(self._mean(rival**2), (len(self.experiment.arms), 1))
        np.fill_diagonal(parts, self._mean((treated - rival) ** 2))
        parts[:, 0] = self._mean((1 - treated - rival[:, :1]) ** 2)
        # An arm that nobody may get is no comparison, and nor is the rival against itself.
        is_open = treated.any(axis=0) | (np.arange(len(parts)) == 0)
        parts = parts[is_open & (parts.sum(axis=1) > _ROUNDING)]
        roots: Floats = np.sqrt((parts / parts.sum(axis=1, keepdims=True)).sum(axis=0))
        return roots / float(roots.sum())

    @cached_property
    def _chances(self) -> Floats:
        """Of each arm in the test. It has one row, unless some people may not get some arms."""
        eligible = self.experiment.eligible
        chances = np.atleast_2d(self.test_shares * (1.0 if eligible is None else eligible))
        return np.asarray(chances / chances.sum(axis=1, keepdims=True))

    def _weights(self, arm: int) -> Floats:
        """How far each cell's share of each arm moves, from the rival to this fixed arm."""
        shape = len(self.experiment.cells), len(self.experiment.arms)
        control, given = np.eye(shape[1])[[0, arm]]
        shares = control + self._treated[:, [arm]] * (given - control)
        return np.broadcast_to(shares - self.rival.shares, shape)

    @cached_property
    def _variation(self) -> Floats:
        """The sum of each cell's squared residuals."""
        return self.experiment.cells.count * self.dr_scores.residual**2 + self.dr_scores.squares

    def noise_of(self, arm: int) -> Floats:
        """The squared errors of this arm's gain, summed by unit and summed by person."""
        experiment, cells = self.experiment, self.experiment.cells
        worth = self._weights(arm) * self._prices.worth
        own = worth[np.arange(len(cells)), cells.arm] / experiment.propensity
        totals, squares = own * cells.count * self.dr_scores.residual, own**2 * self._variation
        return np.array([experiment.unit_squares(totals, squares), squares.sum()])

    def prospect(self, arm: int, gain: float, design_effect: float) -> Increment:
        """A test of one person. Every outcome stays as in the log, but for that of the people who
        would newly get `arm`. Theirs moves as far as `gain` takes."""
        experiment, dr_scores, prices = self.experiment, self.dr_scores, self._prices
        cells, chances, shape = experiment.cells, self._chances, self._outcomes.shape
        weights = self._weights(arm)
        worth, cost = weights * prices.worth, (weights * prices.cost).sum(axis=1)
        newly = weights[:, arm] > _ROUNDING
        if not newly.any():
            raise SettingsError(
                f"Within the limits, {experiment.arms[arm]!r} would go to nobody who does not get "
                "it already, so it cannot gain. Name another arm, or loosen the limits."
            )
        if not (slope := self._mean(worth[:, arm] * newly)):
            raise SettingsError(
                f"Under {experiment.arms[arm]!r} a unit of the outcome is worth nothing after its "
                "costs, so that arm cannot gain. Name another arm, or check policy.costs."
            )
        shift = float((gain - self._mean((worth * self._outcomes).sum(axis=1) - cost)) / slope)
        growth, skew = self._noise_after(shift, arm, cells.count * weights[:, arm] * newly)

        # By arm, what each cell's people add to the mean squared residual under that arm.
        taken = (cells.arm[:, None] == np.arange(shape[1])) / experiment.propensity[:, None]
        noise = taken * self._variation[:, None] / np.maximum(cells.count @ taken, 1)
        noise[:, arm] += growth * newly * cells.count / experiment.rows
        inverse = ratio(1, chances)
        leverage = worth**2 * inverse
        variance = (leverage * noise).sum(axis=0).clip(min=0).sum()
        pooled = self._mean(leverage.sum(axis=1)) * (noise * chances).sum().clip(min=0)
        third = (leverage * worth * inverse * noise).sum(axis=0) @ skew

        # People differ in what they are expected to gain, by their prices and by the rival's arm.
        expected = worth @ dr_scores.arm_offsets + worth.sum(axis=1) * dr_scores.baseline - cost
        expected += worth[:, arm] * newly * shift
        variance += self._mean((expected - self._mean(expected)) ** 2)

        of_one = Contrast(
            gain,
            sqrt(design_effect * variance),
            sqrt(design_effect * pooled),
            float(self._mean(worth.sum(axis=1) * experiment.outcome_mean - cost)),
            skew=float(third / variance) if variance else 0.0,
        )
        return Increment(of_one, 1 / float(self._mean(inverse).sum()), rows=1, reach=1)

    def _noise_after(self, shift: float, arm: int, people: Floats) -> tuple[float, Floats]:
        """If these people's outcome under `arm` moves by `shift`: how much their variance grows,
        and each arm's skew."""
        experiment, skew = self.experiment, self.dr_scores.noise.skew.copy()
        mean = shift + float(np.average(self._outcomes[:, arm], weights=people))
        if mean < 0 <= experiment.cells.mean.min() or (experiment.binary and mean > 1):
            needed = f"rate of {mean:.0%}" if experiment.binary else f"of {mean:.3g} on average"
            raise SettingsError(
                f"That gain would take an outcome {needed} under {experiment.arms[arm]!r}. Plan "
                "for less: the gain is per person on the whole list, not per 1,000."
            )
        if not experiment.binary:
            # More buyers also mean more variance. An arm without any takes the others' amounts.
            return shift * (skew[arm] or skew.max()), skew
        skew[arm] = 1 - 2 * mean
        return shift * (skew[arm] + shift), skew


def design_effect_of(evidence: Evidence, rival: Rival, arm: int) -> float:
    """How much units raise the variance of this arm's gain over the rival."""
    noise = partial(_noise, rival, arm)
    # Thinned clusters would give only a rough figure.
    is_thinned = evidence.blocks.sample.thinned_to < 1
    by_unit, by_person = evidence.sum(noise) if is_thinned else noise(evidence.partition)
    return float(by_unit / by_person) if by_person else 1.0


def _noise(rival: Rival, arm: int, partition: Partition) -> Floats:
    return Outlook.of(partition, rival).noise_of(arm)
