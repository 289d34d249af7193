"""The doubly robust (AIPW) score of each arm for each cell, by which every policy is judged."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

import numpy as np

from liftgate.core.arrays import Flags, Floats, Integers, sum_by, taken
from liftgate.core.errors import NotEstimableError
from liftgate.core.estimate import Estimate
from liftgate.estimation.baseline import Baseline
from liftgate.estimation.carry_over import NextWave
from liftgate.estimation.noise import Noise
from liftgate.experiment import CompressedLog


@dataclass(frozen=True, eq=False)
class DoublyRobustScores:
    """A person's score for an arm is `baseline + arm_offsets[arm]`, plus `residual / propensity`
    for the arm they got. Its expectation is their outcome under that arm."""

    experiment: CompressedLog
    baseline: Floats
    arm_offsets: Floats
    # Each cell's mean residual, and the centred sum of squares of its people's residuals.
    residual: Floats
    squares: Floats
    noise: Noise
    model: Baseline
    # The scores of guardrails' outcomes, where those are fitted already.
    side_outcomes: Mapping[str, "DoublyRobustScores"] = field(default_factory=dict)
    # Where arms are drawn again: the model, and each cell's `surplus`.
    next_wave_model: NextWave | None = None
    next_wave: Floats | None = None

    @classmethod
    def doubly_robust(cls, experiment: CompressedLog) -> "DoublyRobustScores":
        """Scores around a cross-fitted model of the outcome."""
        _require_two_sides(experiment)
        scores = cls._centred(experiment, *Baseline.fit(experiment))
        model = NextWave.fit(experiment, scores.baseline)
        surplus = model.surplus(experiment.cells, scores.baseline) if model else None
        return replace(scores, next_wave_model=model, next_wave=surplus)

    @classmethod
    def unadjusted(cls, experiment: CompressedLog) -> "DoublyRobustScores":
        """Scores around each arm's weighted mean: contrasts are plain differences in means."""
        _require_two_sides(experiment)
        cells, mean = experiment.cells, experiment.outcome_mean
        return cls._centred(experiment, Baseline(mean, 1.0), cells.mean - mean, cells.squares)

    @classmethod
    def _centred(
        cls, experiment: CompressedLog, model: Baseline, residual: Floats, squares: Floats
    ) -> "DoublyRobustScores":
        cells, arms = experiment.cells, len(experiment.arms)
        weight = cells.count / experiment.propensity
        totals = np.maximum(sum_by(cells.arm, weight, arms), 1)
        offsets = sum_by(cells.arm, weight * residual, arms) / totals
        centred = residual - offsets[cells.arm]
        noise = Noise.of(experiment, centred, squares)
        return cls(experiment, cells.mean - residual, offsets, centred, squares, noise, model)

    def inverse_propensity(self, origin: float) -> "DoublyRobustScores":
        """Scores with no outcome model at all, for the outcome minus `origin`."""
        cells = self.experiment.cells
        return replace(
            self,
            baseline=np.zeros(len(cells)),
            arm_offsets=0 * self.arm_offsets,
            residual=cells.mean - origin,
            squares=cells.squares,
        )

    def of_outcome(self, name: str) -> "DoublyRobustScores":
        """The scores of another outcome on the same cells."""
        if name == self.experiment.settings.outcome:
            return self
        return self.side_outcomes.get(name) or self.doubly_robust(self.experiment.of_outcome(name))

    def without_rows(self) -> "DoublyRobustScores":
        """What `of_others` needs, which is little enough to send to a worker."""
        nobody = self.filter(slice(0))
        bare = replace(nobody.experiment, origin=None, new_rows=None)
        sides = {name: scores.without_rows() for name, scores in self.side_outcomes.items()}
        return replace(nobody, experiment=bare, side_outcomes=sides)

    def of_others(self, others: CompressedLog) -> "DoublyRobustScores":
        """For any partition of the same log, on which nothing need be fitted."""
        residual, squares = self.model.residuals(others)
        baseline, later = others.cells.mean - residual, self.next_wave_model
        return replace(
            self,
            experiment=others,
            baseline=baseline,
            residual=residual - self.arm_offsets[others.cells.arm],
            squares=squares,
            side_outcomes={
                name: scores.of_others(others.of_outcome(name))
                for name, scores in self.side_outcomes.items()
            },
            next_wave=later.surplus(others.cells, baseline) if later else None,
        )

    def filter(self, keep: Flags | slice) -> "DoublyRobustScores":
        """The scores of some cells, which keep the design and the baseline of them all."""
        size = len(self.baseline)
        if keep.indices(size) == (0, size, 1) if isinstance(keep, slice) else keep.all():
            return self
        return replace(
            self,
            experiment=self.experiment.filter(keep, recount=False),
            baseline=self.baseline[keep],
            residual=self.residual[keep],
            squares=self.squares[keep],
            side_outcomes={name: each.filter(keep) for name, each in self.side_outcomes.items()},
            next_wave=None if self.next_wave is None else self.next_wave[keep],
        )

    def pair(self, arm: int) -> "DoublyRobustScores":
        """These scores with three arms: control, `arm`, and all others as one. Contrasts of the
        first two then cost the same however many arms there are."""
        experiment, kept = self.experiment, [0, arm, arm]
        if len(experiment.arms) == 2:
            return self
        given = experiment.cells.arm
        cells = replace(experiment.cells, arm=np.where(given == arm, 1, 2 * (given > 0)))
        probabilities = experiment.design.probabilities[:, kept]
        probabilities[:, 2] = 1.0
        narrow = replace(
            experiment,
            arms=(experiment.arms[0], experiment.arms[arm], "other arms"),
            cells=cells,
            design=replace(experiment.design, probabilities=probabilities),
        )
        noise = replace(self.noise, skew=self.noise.skew[kept], tail=self.noise.tail[kept])
        offsets = self.arm_offsets[kept]
        return replace(self, experiment=narrow, arm_offsets=offsets, noise=noise, side_outcomes={})

    def pooled(self, group: Integers) -> tuple["DoublyRobustScores", Integers]:
        """The same scores on as few cells as keep `group` apart, and the group of each.

        Curves take many estimates with weights that are constant within a few hundred groups.
        """
        zeros = np.zeros_like(self.experiment.cells.wave)
        residuals = replace(self.experiment.cells, mean=self.residual, squares=self.squares)
        bare = replace(residuals, wave=zeros, arrival=zeros, other_means=None, other_squares=None)
        cells, group = bare.pooled_by(group)
        # Contrasts at one price cancel the baseline, so it need not be carried along.
        few, baseline = replace(self.experiment, cells=cells), np.zeros(len(cells))
        scores = few, baseline, self.arm_offsets, cells.mean, cells.squares
        return DoublyRobustScores(*scores, self.noise, self.model), group

    def matrix(self) -> Floats:
        """Mean scores, cells × arms, without the baseline that all arms share."""
        cells = self.experiment.cells
        matrix = np.tile(self.arm_offsets, (len(cells), 1))
        matrix[np.arange(len(cells)), cells.arm] += self.residual / self.experiment.propensity
        return matrix

    def moments(self, weights: Floats) -> tuple[Floats, Floats, Floats, Floats]:
        """Per cell, of the scores summed with `weights`: the mean, the centred sum of squares, and
        what a unit of residual and a unit of baseline each add.

        `weights` is cells × arms, or one row for all cells. A policy's shares give its value, and
        the difference between two policies' shares gives their paired gain.
        """
        cells = self.experiment.cells
        weights = np.broadcast_to(weights, (len(cells), len(self.arm_offsets)))
        # The rounding error in a contrast's sum must not let a huge baseline through.
        slope, level = self.slopes(weights), np.einsum("ca->c", weights).round(12)
        modelled = level * self.baseline + np.einsum("ca,a->c", weights, self.arm_offsets)
        # Within a cell, outcome and residual are linear in each other, so their spreads add.
        spread = level * np.sqrt(cells.squares) + (slope - level) * np.sqrt(self.squares)
        return modelled + slope * self.residual, spread**2, slope, level

    def slopes(self, weights: Floats) -> Floats:
        """Per cell, the weight of the arm that it got, over that arm's chance."""
        return taken(np.atleast_2d(weights), self.experiment.cells.arm) / self.experiment.propensity

    def estimate(self, weights: Floats) -> Estimate:
        """The mean of the scores summed with `weights`, on the cells that can judge them."""
        overlap, (mean, squares, _, _) = self.required_overlap(weights), self.moments(weights)
        return self.filter(overlap).experiment.average(mean[overlap], squares[overlap])

    def overlap(self, weights: Floats) -> Flags:
        """The cells that can judge `weights`. Where the design gave somebody no chance of an arm
        that is weighted for them, it leaves out everybody with the same chances: a whole wave, say.
        Leaving out only those people would leave a list that is unlike any real one."""
        cells, impossible = self.experiment.cells, self.experiment.design.probabilities == 0
        closed = np.zeros(len(impossible), dtype=bool)
        for arm in np.flatnonzero(impossible.any(axis=0)):
            closed[cells.design[impossible[cells.design, arm] & (weights[..., arm] != 0)]] = True
        return ~closed.take(cells.design)

    def required_overlap(self, weights: Floats) -> Flags:
        """`overlap`, which must hold somebody."""
        if not (overlap := self.overlap(weights)).any():
            self.require_possible(weights)
        return overlap

    def require_possible(self, weights: Floats) -> None:
        """Refuse weights on an arm for people who could not have got it."""
        experiment = self.experiment
        impossible = experiment.design.probabilities == 0
        for arm in np.flatnonzero(impossible.any(axis=0)):
            unsupported = impossible[experiment.cells.design, arm] & (weights[..., arm] != 0)
            if unsupported.any():
                raise NotEstimableError(
                    f"Not estimable: it needs the outcome under {experiment.arms[arm]!r} of "
                    f"{experiment.cells.count[unsupported].sum():,.0f} of {experiment.rows:,} "
                    "people who had no chance of that arm. Keep the arms that everybody could "
                    "get with data.arms, or the latest waves with data.recent_strata."
                )


def _require_two_sides(experiment: CompressedLog) -> None:
    """Any one arm but control may be absent, as it is from the waves after it closed."""
    experiment.require_probabilities()
    control, *others = experiment.arm_rows
    if not (control and any(others)):
        raise NotEstimableError(
            f"Not estimable: none of these {experiment.rows:,} rows got the arm "
            f"{experiment.arms[1 if control else 0]!r}. Collect more rows."
        )
