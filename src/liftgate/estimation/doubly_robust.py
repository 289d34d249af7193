"""The doubly robust (AIPW) score of each arm for each cell, by which every policy is judged."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

import numpy as np

from liftgate.core.arrays import Flags, Floats, sum_by
from liftgate.core.errors import NotEstimableError
from liftgate.core.estimate import Estimate
from liftgate.estimation.baseline import Baseline
from liftgate.estimation.carry_over import next_wave_surplus
from liftgate.experiment import Experiment

# An outcome counts as an amount, such as revenue, while fewer people than this are below zero.
_REFUNDS = 0.01
# An arm's large amounts may be twice the others' by chance. The excess counts five times, since a
# hundred lognormal amounts with σ = 2 show only a fraction of their true skew.
_ALIKE, _UNSEEN_TAIL = 2.0, 5.0


@dataclass(frozen=True, eq=False)
class Noise:
    """What all the rows say about the outcome's noise. It backs up errors that rest on few."""

    # Of a residual.
    variance: float
    # People for each one on the rarer side of a binary outcome; 1 for any other.
    rarity: float
    # By arm, the third cumulant over the second: how the variance of a mean grows with that mean.
    skew: Floats
    # By arm, what a heavy tail that its rows barely show may add to that.
    tail: Floats

    @classmethod
    def of(cls, experiment: Experiment, residual: Floats, squares: Floats) -> "Noise":
        cells, arms = experiment.cells, len(experiment.arms)
        variance = float(cells.count @ residual**2 + squares.sum()) / experiment.rows
        people = np.maximum(experiment.arm_rows, 1)
        mean = sum_by(cells.arm, cells.count * cells.mean, arms) / people
        none = np.zeros(arms)
        if experiment.binary:
            rarer = min(experiment.outcome_mean, 1 - experiment.outcome_mean)
            return cls(variance, 1 / max(rarer, 1 / experiment.rows), 1 - 2 * mean, none)
        if cells.count[cells.mean < 0].sum() > _REFUNDS * experiment.rows:
            return cls(variance, 1.0, none, none)
        # Cells hold two moments. An amount that is 0 or else one size has the least skew for them.
        spread = cells.count * (cells.mean - mean[cells.arm]) ** 2 + cells.squares
        size = sum_by(cells.arm, spread, arms) / people / np.where(mean > 0, mean, np.inf)
        return cls(variance, 1.0, np.maximum(size - mean, 0) * (mean > 0), _tails(experiment))


def _tails(experiment: Experiment) -> Floats:
    """Where one arm's amounts run far larger than all others', the others say nothing of its tail.
    A sample that missed its rarest amounts then understates both its mean and its variance."""
    cells, arms = experiment.cells, len(experiment.arms)
    totals = cells.count * cells.mean
    squares = totals * cells.mean + cells.squares
    # The least sum of cubes that a cell's two moments allow, if no refund offsets its amounts.
    cubes = squares * np.minimum(squares / np.where(totals > 0, totals, np.inf), np.sqrt(squares))
    cubes, squares = (sum_by(cells.arm, each, arms) for each in (cubes, squares))
    own, others = (
        top / np.where(bottom > 0, bottom, np.inf)
        for top, bottom in ((cubes, squares), (cubes.sum() - cubes, squares.sum() - squares))
    )
    tails: Floats = _UNSEEN_TAIL * np.maximum(own - _ALIKE * others, 0)
    return tails


@dataclass(frozen=True, eq=False)
class DoublyRobustScores:
    """A person's score for an arm is `baseline + arm_offsets[arm]`, plus `residual / propensity`
    for the arm they got. Its expectation is their outcome under that arm."""

    experiment: Experiment
    baseline: Floats
    arm_offsets: Floats
    # Each cell's mean residual, and the centred sum of squares of its people's residuals.
    residual: Floats
    squares: Floats
    noise: Noise
    model: Baseline | None = None
    # The scores of guardrails' outcomes, where those are fitted already.
    side_outcomes: Mapping[str, "DoublyRobustScores"] = field(default_factory=dict)
    # See `next_wave_surplus`.
    next_wave: Floats | None = None

    @classmethod
    def doubly_robust(cls, experiment: Experiment) -> "DoublyRobustScores":
        """Scores around a cross-fitted model of the outcome."""
        _require_two_sides(experiment)
        model, *residuals = Baseline.fit(experiment)
        scores = cls.from_residuals(experiment, *residuals)
        return replace(
            scores, model=model, next_wave=next_wave_surplus(experiment, scores.baseline)
        )

    @classmethod
    def unadjusted(cls, experiment: Experiment) -> "DoublyRobustScores":
        """Scores around each arm's weighted mean: contrasts are plain differences in means."""
        _require_two_sides(experiment)
        cells = experiment.cells
        return cls.from_residuals(experiment, cells.mean - experiment.outcome_mean, cells.squares)

    @classmethod
    def inverse_propensity(
        cls, experiment: Experiment, origin: float = 0.0
    ) -> "DoublyRobustScores":
        """Scores with no outcome model at all, for the outcome minus `origin`."""
        cells = experiment.cells
        no_offsets = np.zeros(len(experiment.arms))
        noise = Noise.of(experiment, cells.mean - experiment.outcome_mean, cells.squares)
        baseline, residual = np.zeros(len(cells)), cells.mean - origin
        return cls(experiment, baseline, no_offsets, residual, cells.squares, noise)

    @classmethod
    def from_residuals(
        cls, experiment: Experiment, residual: Floats, squares: Floats
    ) -> "DoublyRobustScores":
        """Scores from the moments of outcome minus any baseline that ignores the arm."""
        cells, arms = experiment.cells, len(experiment.arms)
        weight = cells.count / experiment.propensity
        totals = np.maximum(sum_by(cells.arm, weight, arms), 1)
        offsets = sum_by(cells.arm, weight * residual, arms) / totals
        centred = residual - offsets[cells.arm]
        noise = Noise.of(experiment, centred, squares)
        return cls(experiment, cells.mean - residual, offsets, centred, squares, noise)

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

    def of_others(self, others: Experiment) -> "DoublyRobustScores":
        """For any partition of the same log, on which nothing need be fitted."""
        assert self.model is not None
        cells, baseline = others.cells, self.model.predict(others)
        return replace(
            self,
            experiment=others,
            baseline=baseline,
            residual=cells.mean - baseline - self.arm_offsets[cells.arm],
            squares=cells.squares,
            side_outcomes={
                name: scores.of_others(others.of_outcome(name))
                for name, scores in self.side_outcomes.items()
            },
            next_wave=next_wave_surplus(others, baseline),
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
        taken = experiment.cells.arm
        cells = replace(experiment.cells, arm=np.where(taken == arm, 1, 2 * (taken > 0)))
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

    def matrix(self) -> Floats:
        """Mean scores, cells × arms, without the baseline that all arms share."""
        cells = self.experiment.cells
        matrix = np.tile(self.arm_offsets, (len(cells), 1))
        matrix[np.arange(len(cells)), cells.arm] += self.residual / self.experiment.propensity
        return matrix

    def moments(self, weights: Floats) -> tuple[Floats, Floats]:
        """Per cell, the mean and centred sum of squares of the scores summed with `weights`.

        `weights` is cells × arms, or one row for all cells. A policy's shares give its value, and
        the difference between two policies' shares gives their paired gain.
        """
        cells = self.experiment.cells
        weights = np.broadcast_to(weights, (len(cells), len(self.arm_offsets)))
        self.require_possible(weights)
        slope, total = self.slopes(weights), row_totals(weights)
        modelled = total * self.baseline + np.einsum("ca,a->c", weights, self.arm_offsets)
        # Within a cell, outcome and residual are linear in each other, so their spreads add.
        spread = total * np.sqrt(cells.squares) + (slope - total) * np.sqrt(self.squares)
        return modelled + slope * self.residual, spread**2

    def slopes(self, weights: Floats) -> Floats:
        """Per cell, what a unit of residual adds to the scores summed with `weights`."""
        arm = self.experiment.cells.arm
        slopes: Floats = weights[np.arange(len(arm)), arm] / self.experiment.propensity
        return slopes

    def estimate(self, weights: Floats) -> Estimate:
        return self.experiment.average(*self.moments(weights))

    def overlap(self, weights: Floats) -> Flags:
        """The cells that can judge `weights`. Where the design gave somebody no chance of an arm
        that is weighted for them, it leaves out everybody with the same chances: a whole wave, say.
        Leaving out only those people would leave a list that is unlike any real one."""
        cells, impossible = self.experiment.cells, self.experiment.design.probabilities == 0
        closed = np.zeros(len(impossible), dtype=bool)
        for arm in np.flatnonzero(impossible.any(axis=0)):
            closed[cells.design[impossible[cells.design, arm] & (weights[..., arm] != 0)]] = True
        return ~closed.take(cells.design)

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


def row_totals(weights: Floats) -> Floats:
    """The rounding error in a contrast's sum must not let a huge baseline through."""
    totals: Floats = np.einsum("ca->c", weights).round(12)
    return totals


def _require_two_sides(experiment: Experiment) -> None:
    """Any one arm but control may be absent, as it is from the waves after it closed."""
    experiment.require_probabilities()
    control, *others = experiment.arm_rows
    if not (control and any(others)):
        raise NotEstimableError(
            f"Not estimable: none of these {experiment.rows:,} rows got the arm "
            f"{experiment.arms[1 if control else 0]!r}. Collect more rows."
        )
