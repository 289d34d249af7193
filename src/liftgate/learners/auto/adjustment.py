"""From people's outcomes to the members' target, in the sample and in any other block of rows."""

from dataclasses import dataclass, replace

import numpy as np

from liftgate.core.arrays import Floats, Integers, sum_by
from liftgate.estimation.effects import offered
from liftgate.estimation.outliers import without_outliers
from liftgate.experiment import Experiment
from liftgate.learners.auto.contrasts import Contrasts
from liftgate.learners.auto.eligibility import propensities
from liftgate.learners.auto.groups import Groups, Target, predict_rows
from liftgate.learners.auto.hurdle import Part
from liftgate.learners.auto.outcome import (
    Levels,
    Residuals,
    design_effect,
    fit_baseline,
    relative_variance,
)
from liftgate.learners.auto.problem import MemberTask
from liftgate.learners.auto.scale import USUAL_POWER, choose_power
from liftgate.learners.auto.sums import Layout, Sums
from liftgate.learners.auto.terms import Terms, with_baseline
from liftgate.models import Predictor
from liftgate.models.binned import Bins, code_numbers, with_column


@dataclass(frozen=True, eq=False)
class Corrections:
    """What rows say against the sample's average effects. They add up, however rows are sorted."""

    totals: Floats
    # For each arm, the people who could have got both it and control.
    people: Floats

    @classmethod
    def of(cls, rows: Experiment, residual: Floats | float) -> "Corrections":
        cells, both = rows.cells, offered(rows)
        place = cells.design.astype(np.int64) * len(rows.arms) + cells.arm
        totals = sum_by(place, cells.count * residual / rows.propensity, both.size)
        by_design = totals.reshape(both.shape)
        people = sum_by(cells.design, cells.count, len(both)) @ both
        return cls((both * (by_design - by_design[:, :1])).sum(axis=0), people)

    def __add__(self, other: "Corrections") -> "Corrections":
        return Corrections(self.totals + other.totals, self.people + other.people)


@dataclass(frozen=True, eq=False)
class Adjustment:
    """All that is fitted before the members. Effects are in units of `scale`."""

    origin: float
    scale: float
    baseline: Predictor
    # Of the baseline's codes, and the outcome's relative variance at each.
    edges: Floats
    variances: Floats
    levels: Levels
    # Residuals are clipped here.
    limit: float
    eligibility: dict[int, Predictor]
    contrasts: Contrasts
    design_effect: float = 1.0
    # Members learn effects over the variance to this power.
    power: float = USUAL_POWER

    @classmethod
    def fit(
        cls,
        sample: Experiment,
        groups: Groups,
        terms: Terms,
        eligibility: dict[int, Predictor],
        is_whole: bool,
    ) -> tuple["Adjustment", MemberTask]:
        """Also the sample's problem, whose groups have the baseline as their last feature."""
        origin, scale = sample.outcome_mean, sample.outcome_spread
        left = (sample.cells.mean - origin) / scale
        outcome = Levels.of(sample, left).residuals(sample, left, scale)
        baseline, predicted, smooth = fit_baseline(sample, groups, terms, outcome)
        left -= predicted[groups.of_cell]
        levels = Levels.of(sample, left)
        residuals = levels.residuals(sample, left, scale)
        propensity = propensities(sample, eligibility, groups.codes, groups.of_cell)
        # The sample stands for any other rows, which get the refitted baseline and not a fold's.
        index = predicted if is_whole else predict_rows(baseline, groups.codes)[:, 0]
        groups, edges = groups.with_index(index)
        variances = relative_variance(groups, residuals, sample.cells.count)
        contrasts = Contrasts.of(sample, propensity)
        limit = residuals.limit(sample.cells.count)
        fitted = cls(
            origin, scale, baseline, edges, variances, levels, limit, eligibility, contrasts
        )
        target = fitted._target(sample, propensity, residuals, groups.codes[groups.of_cell, -1])
        inflation = design_effect(sample, contrasts.target(sample, propensity, residuals))
        target = groups.pooled(replace(target, squares=inflation * target.squares))
        layout = Layout.choose(groups, with_baseline(terms, groups), target, with_pairs=True)
        shape = contrasts.shape(np.ones(target.total.shape[1]))
        main = smooth.main_effects(layout)
        problem = MemberTask(groups, layout, target, shape, np.ones(len(groups)), main=main)
        variance = variances[groups.codes[:, -1]]
        if (power := choose_power(problem, variance)) != USUAL_POWER:
            problem = replace(problem, target=target.over(variance ** (power - USUAL_POWER)))
        return replace(fitted, design_effect=inflation, power=power), problem

    def add_up(
        self, part: Part, bins: Bins, layout: Layout, block: Experiment
    ) -> tuple[Sums, Corrections] | None:
        """For rows outside the sample; None if there are none."""
        if not len(block.cells):
            return None
        block = part.of(without_outliers(block))
        codes = predict_rows(bins, block.cells.features)
        predicted = predict_rows(self.baseline, codes)[:, 0]
        left = (block.cells.mean - self.origin) / self.scale - predicted
        residuals = self.levels.residuals(block, left, self.scale)
        propensity = propensities(block, self.eligibility, codes, np.arange(len(codes)))
        index = code_numbers(predicted, self.edges)
        target = self._target(block, propensity, residuals, index)
        sums = layout.add_up(with_column(codes, index), target, block.rows)
        return sums, Corrections.of(block, residuals.mean)

    def _target(
        self, rows: Experiment, propensity: Floats, residuals: Residuals, index: Integers
    ) -> Target:
        """Each cell's contrasts, weighted by their precision, on the members' scale."""
        residuals = replace(residuals, mean=residuals.mean.clip(-self.limit, self.limit))
        target = self.contrasts.target(rows, propensity, residuals)
        # An effect in proportion to something needs its level back.
        total = target.minus(-self.contrasts.of_arms(self.levels.arms)).total
        variance, squares = self.variances[index], self.design_effect * target.squares
        precise = Target(target.weight / variance, total / variance[:, None], squares / variance**2)
        return precise.over((self.variances**self.power)[index])
